"""The round trips that real programs take, beside the waits that they ask for themselves.

Each program in programs/ marks its steps in time, and the trips of --trace between the marks count.
"""

import collections
import contextlib
import json
import os
import re
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from support.tensorrt import Bindings, lay_out_double
from support.tree import TOP, Listener, Tree, run

# Where `tests/outside/run pytorch` installs PyTorch with transformers.
MODELS = TOP / "build/outside/pytorch/models/bin/python3"
PACKAGES = TOP / "build/packages"

# What a steady row may be over its limit, for the odd trip in many steps.
STEADY_SLACK = 0.1


@dataclass(frozen=True)
class Row:
    name: str  # of its function in the program
    title: str
    limit: float  # with `share`, what is allowed beyond that share of the needed waits
    is_steady: bool = True
    share: float = 0

    def limit_for(self, needed: float | None) -> float:
        return self.limit + self.share * (needed or 0)


@dataclass(frozen=True)
class Program:
    """One process, with a server of its own."""

    module: str
    rows: Sequence[Row]
    allocator: str = ""  # PyTorch's settings
    is_restarted: bool = False  # each row is another start, of the first row's function


PROGRAMS = [
    Program(
        "language",
        [
            Row("llama_token", "Llama token at a new length, eager", 1),
            Row("two_gpu_token", "Token with device_map='auto' on two GPUs, 8 layers", 1),
            Row("embedding_request", "Embedding request of a new length", 6),
            Row("fine_tuning_step", "Fine-tuning step of a new length", 3),
            Row("graph_capture", "Capture of a graph, 3 layers", 2, is_steady=False),
            Row("layer_bytes", "Command bytes for a layer of a token, in kB", 8, is_steady=False),
        ],
    ),
    Program(
        "language",
        [
            Row("first_generate", "First generate() of a process", 150, is_steady=False),
            Row("later_generate", "The same at a later start", 60, is_steady=False),
        ],
        is_restarted=True,
    ),
    Program(
        "tensors",
        [
            Row("pinned_loader_step", "Step with a pinned DataLoader", 1),
            Row("record_stream_step", "Step with record_stream", 0),
            Row("to_cpu", ".cpu()", 1),
            Row("event_timings", "Ten event timings after one wait", 1),
        ],
    ),
    Program(
        "tensors",
        [Row("malloc_async_step", "Step under cudaMallocAsync", 1)],
        "backend:cudaMallocAsync",
    ),
    Program(
        "tensors",
        [Row("expandable_growth", "Growing by 1 GiB, expandable segments", 4, is_steady=False)],
        "expandable_segments:True",
    ),
    Program(
        "driver",
        [
            Row("triton_launch", "Launch as Triton's, on pooled and mapped memory", 0),
            Row("idle_wait", "Wait on an idle stream and device", 0),
            Row("event_query", "Query of an event", 0),
            Row("small_upload", "Small blocking upload from pageable memory", 0),
            Row("new_block_shape", "Launch with a new block shape", 0),
            Row("graph_token", "Capture, update and launch for each token", 2),
        ],
    ),
    Program(
        "planning",
        [Row("convolution_plan", "A new convolution's plan, on cuDNN", 20, is_steady=False)],
    ),
    Program("engine", [Row("tensorrt_step", "TensorRT step with a new shape", 2)]),
    Program(
        "untuned",
        [
            Row("translator", "Not tuned to: a translator", 1, is_steady=False, share=1.1),
            Row("classifier", "Not tuned to: a classifier", 0, is_steady=False, share=1.1),
            Row("recommender", "Not tuned to: a recommender", 1, is_steady=False, share=1.1),
        ],
    ),
]


class NotRun(Exception):
    """Says why a program gave no figures."""


@dataclass(frozen=True)
class Count:
    row: Row
    failure: str = ""
    needed: float | None = None
    taken: float = 0
    calls: Sequence[tuple[str, float]] = ()  # those that waited, with their trips in a step
    step_ms: Sequence[float] = ()

    @property
    def limit(self) -> float:
        return self.row.limit_for(self.needed)

    @property
    def holds(self) -> bool:
        slack = STEADY_SLACK if self.row.is_steady else 0
        return not self.failure and round(self.taken - self.limit, 6) <= slack

    @property
    def causes(self) -> list[str]:
        return [self.failure] if self.failure else [f"{n:.3g} {call}" for call, n in self.calls]


def installed(path: Path, remedy: str) -> Path:
    if not path.exists():
        raise NotRun(f"{path} is not installed; run {remedy}")
    return path


def setting(tree: Tree, program: Program, folder: Path) -> tuple[Path, list[Path], list[Path]]:
    """The program's Python, the folders of its packages, and those of its server's libraries."""
    own_python = Path(sys.executable)
    if program.module == "driver":
        return own_python, [], []
    if program.module == "planning":
        cudnn = installed(PACKAGES / "cudnn/nvidia", "deploy/setup --tests")
        frontend = installed(PACKAGES / "cudnn-frontend-1.18", "deploy/setup --tests")
        return own_python, [frontend], [cudnn / "cudnn/lib", cudnn / "cu13/lib"]
    if program.module == "engine":
        bindings = Bindings.chosen()
        installed(bindings.folder, "deploy/setup --tests")
        double = lay_out_double(tree, bindings.release, folder / "double", plugins=False)
        return own_python, list(map(Path, bindings.env["PYTHONPATH"].split(":"))), [double]
    python = Path(os.environ.get("RGPU_TEST_PYTORCH", MODELS))
    return installed(python, "tests/outside/run pytorch -k conda::trips"), [], []


def count_in(row: Row, report: dict[str, Any], trace: dict[str, Any]) -> Count:
    if "figure" in report:
        return Count(row, taken=report["figure"])
    times = [(time - trace["otherData"]["monotonic_start_ns"]) / 1000 for time in report["times"]]
    calls = collections.Counter(
        f"{event['name']}: {event['args']['why']}"
        for event in trace["traceEvents"]
        if event["cat"] == "round trip" and times[0] <= event["ts"] < times[-1]
    )
    steps = len(times) - 1
    return Count(
        row,
        needed=report["needed"],
        taken=calls.total() / steps,
        calls=[(call, trips / steps) for call, trips in calls.most_common()],
        step_ms=[(end - start) / 1000 for start, end in pairwise(times)],
    )


def count_rows(tree: Tree, program: Program, rows: Sequence[Row], trip_ms: float) -> list[Count]:
    """Nothing is cached from an earlier run. A relay adds `trip_ms` to the round trip."""
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as running:
        folder = Path(name)
        python, packages, libraries = setting(tree, program, folder)
        flags = ["--device", "cpu:2", "--cache", folder / "cache", "--store", folder / "store"]
        flags += [word for path in libraries for word in ("--library-path", path)]
        server: Listener = running.enter_context(tree.serve(*flags))
        if trip_ms:
            server = running.enter_context(tree.relay(server, trip_ms / 2))
        rgpu = tree.through(server, "--transport", "tcp", "--trace", folder / "trace")
        env = {
            "PYTHONPATH": ":".join(map(str, [*packages, TOP / "tests"])),
            "PYTORCH_CUDA_ALLOC_CONF": program.allocator,
            "XDG_CACHE_HOME": str(folder / "client"),
            "HF_HUB_OFFLINE": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
        }

        def start(functions: Sequence[str], reported: Sequence[Row]) -> list[Count]:
            command = [*rgpu, python, "-m", "bench.programs", program.module, *functions]
            result = run(command, env, timeout=3600)
            if result.returncode != 0:
                sys.stderr.write(result.stderr)
                raise NotRun(f"its program ended with {result.returncode}; see its output above")
            trace = json.loads((folder / "trace").read_text())
            reports = map(json.loads, result.stdout.splitlines())
            return [count_in(*pair, trace) for pair in zip(reported, reports, strict=True)]

        if not program.is_restarted:
            return start([row.name for row in rows], rows)
        starts = program.rows[: program.rows.index(rows[-1]) + 1]
        counts = [count for row in starts for count in start([starts[0].name], [row])]
        return [count for count in counts if count.row in rows]


def counts_of(tree: Tree, program: Program, rows: Sequence[Row], trip_ms: float = 0) -> list[Count]:
    print("counting", *(row.name for row in rows), file=sys.stderr, flush=True)
    try:
        return count_rows(tree, program, rows, trip_ms)
    except NotRun as reason:
        return [Count(row, str(reason)) for row in rows]


def chosen(pattern: str, only_steady: bool = False) -> Iterator[tuple[Program, list[Row]]]:
    for program in PROGRAMS:
        rows = [row for row in program.rows if re.search(pattern, row.name)]
        if rows := [row for row in rows if row.is_steady or not only_steady]:
            yield program, rows


def count_trips(tree: Tree, pattern: str) -> Iterator[Count]:
    """For the rows whose names match."""
    for program, rows in chosen(pattern):
        yield from counts_of(tree, program, rows)


def table_line(row: Row, figures: Sequence[float | None], holds: bool) -> str:
    cells = "".join(f"{'' if figure is None else f'{figure:.4g}':>8}" for figure in figures)
    return f"{row.name:20}{row.title:52}{cells}  {'ok' if holds else 'MISSED'}"


def measure_programs(tree: Tree, pattern: str) -> Iterator[str]:
    yield f"\n{'round trips':72}  needed   taken   limit"
    for count in count_trips(tree, pattern):
        taken = None if count.failure else count.taken
        yield table_line(count.row, [count.needed, taken, count.limit], count.holds)
        yield from (f"    {cause}" for cause in count.causes[:10] if not count.holds)


def measure_slowdown(tree: Tree, pattern: str) -> Iterator[str]:
    """Both runs go through the relay, so that its own cost cancels out.

    A PyTorch step on the CPU device varies by more than 1 ms, so it gets 20, and the growth is
    divided by that. A longer delay can hide behind less work, so this errs on the high side.
    """
    yield f"\n{'ms that a step is slower for each ms added to the round trip':72}   taken   limit"
    for program, rows in chosen(pattern, only_steady=True):
        added = 1 if program.module in ("driver", "engine") else 20
        runs = [counts_of(tree, program, rows, trip_ms) for trip_ms in (1, 1 + added)]
        for near, far in zip(*runs, strict=True):
            limit = max(1.1 * near.limit, STEADY_SLACK)
            if failure := near.failure or far.failure:
                yield from (table_line(near.row, [None, limit], False), f"    {failure}")
                continue
            growth = statistics.median(map(float.__sub__, far.step_ms, near.step_ms)) / added
            yield table_line(near.row, [round(growth, 2), limit], growth <= limit)
