"""What a program and its user see when something goes wrong after the start."""

import os
import re
import signal
import time
from pathlib import Path

import pytest
from support.tree import Listener, cpu_seconds_in, eventually, run


@pytest.fixture
def case(tree):
    def command(server, *words, flags=()):
        return [*tree.through(server, *flags), tree.program("remote_cases"), *words]

    return command


def finish(process):
    """Lets a paused case go on, and returns its stderr lines."""
    stdout, stderr = process.communicate("\n", timeout=60)
    assert (process.returncode, stdout) == (0, "passed\n"), stderr
    return stderr.splitlines()


@pytest.mark.parametrize("victim", ["worker", "rgpud"])
def test_a_dead_server_is_one_line_and_errors(server, case, launch, victim, transport, mode):
    program = launch(case(server, "loses_the_server", flags=transport), env=os.environ | mode)
    [worker] = server.workers()
    os.kill(worker if victim == "worker" else server.process.pid, signal.SIGKILL)
    assert eventually(lambda: worker not in server.workers(), 5)
    [line] = finish(program)
    assert f"lost the server at {server.address}" in line
    if victim == "worker":
        assert "killed by signal 9" in server.log()
        assert run(case(server, "inference", "1")).returncode == 0


def test_a_silent_server_is_given_up_after_the_time_out(serve, case, launch, transport):
    server = serve("--device", "cpu", "--grace", "0")
    program = launch(case(server, "loses_the_server", flags=transport))
    [worker] = server.workers()
    os.kill(worker, signal.SIGSTOP)
    began = time.monotonic()
    [line] = finish(program)
    assert 9 < time.monotonic() - began < 13
    assert re.search("lost the server.*silent for 10 s", line)
    assert eventually(lambda: not server.workers(), 5)


def test_neither_a_long_kernel_nor_a_stopped_client_is_silence(
    server, case, launch, command_of, transport
):
    waiting = launch(case(server, "holds_the_device", "13000", flags=transport))
    stopped = launch(case(server, "holds_the_device", "0", flags=transport))
    os.kill(command_of(stopped), signal.SIGSTOP)
    began = time.monotonic()
    assert finish(waiting) == []
    assert time.monotonic() - began > 11
    os.kill(command_of(stopped), signal.SIGCONT)
    assert finish(stopped) == []


@pytest.mark.parametrize("victim", ["program", "rgpu run"])
def test_a_killed_client_leaves_no_worker(server, case, launch, command_of, victim, transport):
    rgpu = launch(case(server, "holds_the_device", "60000", flags=transport))
    assert len(server.workers()) == 1
    if victim == "program":
        # With `rgpu run` stopped the lease stays, so the worker must notice by itself.
        os.kill(rgpu.pid, signal.SIGSTOP)
        os.kill(command_of(rgpu), signal.SIGKILL)
    else:
        rgpu.kill()
    assert eventually(lambda: not server.workers(), 5)


def test_a_network_that_goes_dark_ends_both_sides(tree, case, launch, isolated):
    with Listener([*isolated, tree.rgpud, "--device", "cpu", "--grace", "0"]) as server:
        inside = ["nsenter", "--net", "--target", str(server.process.pid)]
        program = launch([*inside, *case(server, "loses_the_server", flags=["--transport", "tcp"])])
        run([*inside, "ip", "link", "set", "lo", "down"], check=True)
        assert not eventually(lambda: not server.workers(), 5)
        assert eventually(lambda: not server.workers() and "lease 1 ended" in server.log(), 10)
        [line] = finish(program)
        assert "lost the server" in line


def test_init_fails_at_once_when_the_server_has_gone(server, case, launch):
    program = launch(case(server, "cannot_initialise", "46"))
    server.process.terminate()
    server.process.wait()
    began = time.monotonic()
    [line] = finish(program)
    assert time.monotonic() - began < 3
    assert f"cannot reach the server at {server.address}" in line


def test_the_shim_outside_rgpu_run_says_how_to_start(tree):
    command = [tree.program("remote_cases"), "cannot_initialise", "100"]
    result = run(command, {"LD_LIBRARY_PATH": str(tree.shim.parent)})
    assert result.returncode == 0
    [line] = result.stderr.splitlines()
    assert "rgpu run" in line


def test_an_unserved_call_names_itself_once(server, case):
    result = run(case(server, "calls_what_is_not_served"))
    assert result.stdout == "passed\n"
    assert re.findall(r"rgpu: (\w+) is not supported: ", result.stderr) == [
        "cuImportExternalMemory",
        "cuGraphicsUnregisterResource",
    ]


def test_pinned_memory_that_was_never_mapped_faults_and_is_not_read_stale(server, case):
    result = run(case(server, "points_a_kernel_at_pinned_memory"))
    assert result.stdout == "passed\n"


def test_an_old_driver_serves_what_it_has(tree, serve, case):
    result = run(case(serve("--driver", tree.program("libold_driver.so")), "meets_an_old_driver"))
    assert result.stdout == "passed\n", result.stderr
    ptx, launch, limit = result.stderr.splitlines()
    assert "PTX 9.0" in ptx and "CUDA 12.0" in ptx
    assert "CUDA 12.4 or later" in launch and "cuCtxGetLimit" in limit


def test_staging_is_bounded(plain, launch):
    with plain.serve("--device", "cpu") as server:
        program = launch(
            [
                *plain.through(server, "--transport", "tcp"),
                plain.program("remote_cases"),
                "outruns_the_device",
                "64",
            ]
        )
        [worker] = server.workers()
        peak_kib = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{worker}/status").read_text())[1])
        assert finish(program) == []
    assert peak_kib < 400 << 10  # 1 GiB went each way; the budget is 256 MiB, the window 32


def test_an_idle_connection_costs_next_to_nothing(server, case, launch, command_of, transport):
    program = launch(case(server, "holds_the_device", "0", flags=transport))
    processes = [command_of(program), server.process.pid, *server.workers()]
    time.sleep(0.5)
    assert cpu_seconds_in(2, processes) <= 0.05
    assert finish(program) == []
