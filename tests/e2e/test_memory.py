"""Pools, mappings, peers and shared handles: what the portable cases cannot show."""

import json
import os

import pytest
from support.tree import children, run, without_device_lines


@pytest.fixture
def remote(tree, serve):
    server = serve("--device", "cpu:2")

    def run_case(*arguments, flags=(), env=None):
        command = [*tree.through(server, *flags), tree.program("remote_cases"), *arguments]
        result = run(command, env)
        assert result.returncode == 0 and result.stdout.endswith("passed\n"), result
        return result

    return run_case


@pytest.mark.parametrize(
    "case",
    [
        "reaches_a_peer",
        "grants_access_to_a_peer",
        "uses_stale_memory_handles",
        "hears_of_its_budget",
    ],
)
def test_case(remote, case, mode):
    assert without_device_lines(remote(case, env=mode).stderr) == ""


def test_what_is_withheld_is_refused_by_name(remote):
    lines = remote("asks_for_what_a_server_withholds").stderr.splitlines()
    assert [line.split()[1] for line in lines] == [
        "cuMemCreate",
        "cuMemGetDefaultMemPool",
        "cuCoredumpSetAttributeGlobal",
    ]
    assert "POSIX file descriptor" in lines[0] and "cuMemHostAlloc" in lines[1]


def test_a_late_import_says_why_it_fails(remote):
    [line] = remote("outlives_an_exporter").stderr.splitlines()
    assert "cuMemImportFromShareableHandle" in line and "exporter has exited" in line


def test_the_server_closes_what_the_program_has_closed(tree, server, launch):
    program = launch(
        [*tree.through(server), tree.program("remote_cases"), "closes_exported_descriptors"]
    )
    [worker] = children(server.process.pid)
    files = [os.readlink(entry) for entry in os.scandir(f"/proc/{worker}/fd")]
    assert not [name for name in files if "rgpu-cpu-device" in name]
    assert program.communicate("\n") == ("passed\n", "")


@pytest.mark.parametrize("case", ["pooled_steps", "mapped_steps"])
def test_a_step_on_pooled_or_mapped_memory_does_not_wait(remote, tmp_path, case):
    def total(steps):
        path = tmp_path / "stats.json"
        remote(case, str(steps), flags=("--transport", "tcp", "--stats", path))
        return json.loads(path.read_text())["round_trips"]

    assert total(22) == total(2)
