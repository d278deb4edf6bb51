"""The shim shares its process with an MPI library. tests/outside/run mpi has the genuine one."""

import resource

import pytest
from support.tree import run

NO_PERSONALITY = "int personality(unsigned long persona) { return -1; }"


def assert_passes(tree, server, case):
    result = run([*tree.through(server), tree.program("remote_cases"), case])
    assert (result.returncode, result.stdout, result.stderr) == (0, "passed\n", "")


def test_the_allocators_can_be_hooked(tree, server):
    assert_passes(tree, server, "hooks_the_allocators")


@pytest.mark.parametrize("layout", ["legacy", "unlimited stack"])
def test_a_launchers_addresses_stay_free(plain, tmp_path, layout):
    """rgpud takes the second layout where seccomp forbids the first."""
    env = {}
    if layout == "unlimited stack":
        if resource.getrlimit(resource.RLIMIT_STACK)[1] != resource.RLIM_INFINITY:
            pytest.skip("the stack has a hard limit")
        env["LD_PRELOAD"] = str(tmp_path / "forbid.so")
        run(
            ["cc", "-xc", "-", "-shared", "-o", env["LD_PRELOAD"]], input=NO_PERSONALITY, check=True
        )
    with plain.serve("--device", "cpu", env=env) as server:
        assert_passes(plain, server, "maps_a_launchers_segments")
