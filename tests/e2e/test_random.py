"""Random programs leave the same memory and error codes through rgpu as on the driver itself.

RGPU_RANDOM_SEEDS is how many programs run on each link and in each mode.
"""

import os

from support.tree import run


def test_random_programs(tree, server, mode, transport):
    for seed in range(1, 1 + int(os.environ.get("RGPU_RANDOM_SEEDS", "2"))):
        command = (tree.program("portable_cases"), "random_programs_match_their_model", str(seed))
        native = run(command, {"LD_LIBRARY_PATH": str(tree.cpu_device.parent)})
        assert native.returncode == 0 and native.stdout.endswith("passed\n"), native
        remote = run([*tree.through(server, *transport), *command], mode)
        assert (remote.returncode, remote.stderr, remote.stdout) == (0, "", native.stdout), seed
