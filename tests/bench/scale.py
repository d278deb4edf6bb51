"""Whether ten times the load costs much more than ten times as much, on the CPU device."""

import re
import statistics
import subprocess
from pathlib import Path

from support.tree import children

# With a tenth of each, which for threads is rounded down.
LOADS = {"objects": 1_000_000, "threads": 64, "copy": 2 << 30}
MOST = 15


def peak_mb(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1000


def cost(tree, server, kind, count):
    """The seconds, and the most memory that the client and its worker have had."""
    program = [tree.root / "bench/scale_cost", kind, str(count)]
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    earlier = set(server.workers())
    with subprocess.Popen([*tree.through(server, "--transport", "tcp"), *program], **pipes) as rgpu:
        seconds = float(rgpu.stdout.readline())
        return seconds, sum(map(peak_mb, {*children(rgpu.pid), *server.workers()} - earlier))


def measure_scale(tree, _rounds):
    yield "\nten times the load, on the CPU device (medians of 3)"
    with tree.serve("--device", "cpu") as server:
        for kind, count in LOADS.items():
            rounds = [[cost(tree, server, kind, n) for n in (count // 10, count)] for _ in range(3)]
            for index, unit in enumerate(("s", "MB")):
                ratio = statistics.median(full[index] / tenth[index] for tenth, full in rounds)
                figure = statistics.median(full[index] for _, full in rounds)
                verdict = "ok" if ratio <= MOST else "MISSED"
                line = f"{kind:10}{count:11}{figure:9.4g} {unit:3}{ratio:7.1f}"
                yield f"{line}  at most {MOST}: {verdict}"
