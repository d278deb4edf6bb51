"""Random programs leave the same memory and error codes through rgpu as on the driver itself, and
each call that the driver fails is heard of by the thread that made it.

RGPU_RANDOM_SEEDS is how many programs run on each link and in each mode.
"""

import os
import re

import pytest
from support.tree import run

LATE_FAILURE = r"rgpu: \w+ failed on the server with CUDA_ERROR_OUT_OF_MEMORY after it had.*\n"


def test_random_programs(tree, plain, failing_server, mode, transport):
    failing = {
        "LD_LIBRARY_PATH": str(plain.cpu_device.parent),
        "LD_PRELOAD": str(plain.program("libspy_driver.so")),
        "SPY": "fail-doomed",
    }
    for seed in range(1, 1 + int(os.environ.get("RGPU_RANDOM_SEEDS", "2"))):
        case = ("random_programs_match_their_model", str(seed))
        native = run([plain.program("portable_cases"), *case], failing)
        assert native.returncode == 0 and native.stdout.endswith("passed\n"), native
        counts = re.findall(r"(\d+) of (\d+) doomed", native.stdout)
        doomed = sum(int(made) for _, made in counts)
        assert sum(int(failed) for failed, _ in counts) == doomed > 0

        through = tree.through(failing_server, *transport)
        remote = run([*through, tree.program("portable_cases"), *case], mode)
        others, late = re.subn(LATE_FAILURE, "", remote.stderr)
        assert (remote.returncode, others, remote.stdout) == (0, "", native.stdout), seed
        assert late == 0 if mode["RGPU_SYNC"] == "1" else 0 < late <= doomed


@pytest.mark.parametrize("off", ["", "shape,idle,pool", "event,upload,capture,prefetch"])
def test_random_shortcuts(tree, plain, server, transport, off):
    for seed in range(1, 1 + int(os.environ.get("RGPU_RANDOM_SEEDS", "2"))):
        case = ("random_shortcuts_change_no_result", str(seed))
        on_device = {"LD_LIBRARY_PATH": str(plain.cpu_device.parent)}
        native = run([plain.program("portable_cases"), *case], on_device, check=True)
        through = [*tree.through(server, *transport), tree.program("portable_cases"), *case]
        remote = run(through, {"RGPU_NO_SHORTCUT": off})
        assert (remote.returncode, remote.stderr, remote.stdout) == (0, "", native.stdout), seed
