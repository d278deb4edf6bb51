"""Programs give the same results and error codes through rgpu as on the driver itself."""

import functools
import re
import sys

import pytest
from support.tree import TOP, run, without_device_lines


@functools.cache
def natively(tree, *command):
    result = run(command, {"LD_LIBRARY_PATH": str(tree.cpu_device.parent)})
    assert result.returncode == 0 and "FAILED" not in result.stdout, result
    return result.stdout


def test_c_program(tree, server, portable_case, mode, transport):
    command = (tree.program("portable_cases"), portable_case)
    result = run([*tree.through(server, *transport), *command], mode)
    assert (result.returncode, without_device_lines(result.stderr)) == (0, "")
    assert result.stdout == natively(tree, *command)
    assert "passed\n" in result.stdout


@pytest.mark.parametrize("script", ["docs/examples/infer.py", "tests/programs/pycuda_program.py"])
def test_python_program(plain, server, script, mode, transport):
    command = (sys.executable, TOP / script)
    result = run([*plain.through(server, *transport), *command], mode)
    assert (result.returncode, result.stderr) == (0, "")
    untimed = functools.partial(re.sub, r"time per step:.*", "")
    assert untimed(result.stdout) == untimed(natively(plain, *command))


@pytest.mark.parametrize(
    "case",
    [
        "uses_two_devices",
        "initialises_again_in_a_child",
        "forks_during_copies",
        "forked_children_keep_the_bytes_of_their_fork",
        "replaces_pinned_memory",
        "remaps_registered_memory",
        "destroys_a_context_with_regions",
    ],
)
def test_remote_program(tree, serve, case, mode, transport):
    server = serve("--device", "cpu:2")
    result = run([*tree.through(server, *transport), tree.program("remote_cases"), case], mode)
    assert (result.returncode, result.stdout, result.stderr) == (0, "passed\n", "")


def test_order_holds_on_a_slow_link(tree, server):
    cases = [case for case in tree.portable_cases() if re.search("upload|download|holds_no", case)]
    with tree.relay(server, 2) as relay:
        for case in cases:
            result = run(
                [*tree.through(relay, "--transport", "tcp"), tree.program("portable_cases"), case]
            )
            assert (result.returncode, result.stderr) == (0, ""), case


def test_nothing_survives_into_the_next_client(tree, serve):
    server = serve("--device", "cpu:3")
    command = [*tree.through(server), tree.program("remote_cases"), "prints_free_memory"]
    first, second = run(command).stdout, run(command).stdout
    available, total = map(int, re.match(r"3 devices, 0 active, (\d+) of (\d+)", first).groups())
    assert available <= total == 4 << 30
    assert second == first


def test_an_address_space_limit_is_no_obstacle(plain, server):
    script = f"ulimit -v 2000000; exec '{plain.program('portable_cases')}' copies_by_address"
    result = run([*plain.through(server), "sh", "-c", script])
    assert (result.returncode, result.stderr) == (0, "")
