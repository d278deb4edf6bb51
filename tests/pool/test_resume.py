"""Links that break while a program runs."""

import contextlib
import os
import re
import signal
import socket
import time

import pytest
from support.cutter import Cutter
from support.pool import resident_mb
from support.tree import Listener, eventually, run

STARTS = re.compile(r"rgpu: the link to \S+ broke: .+\. CUDA calls wait for it, for up to \d+ s")
ENDS = re.compile(r"rgpu: the link to \S+ is back after \d+ ms, by tcp")


@pytest.fixture
def cutter():
    with contextlib.ExitStack() as relays:
        yield lambda server: relays.enter_context(Cutter(server.port))


@pytest.fixture
def case(tree, launch, tmp_path):
    """Starts a remote case through a relay. Its stderr goes to a file, as it may say much."""

    def start(relay, *words, flags=(), token=None, prefix=(), ready=True):
        rgpu = tree.through(relay, "--transport", "tcp", *flags)
        to_file = ["sh", "-c", 'exec "$@" 2>"$0"', tmp_path / "said"]
        env = os.environ | ({"RGPU_TOKEN": token} if token else {})
        return launch(
            [*prefix, *to_file, *rgpu, tree.program("remote_cases"), *words], ready, env=env
        )

    return start


@pytest.fixture
def finish(tmp_path):
    def lines_of(program):
        stdout, _ = program.communicate("\n", timeout=100)
        said = (tmp_path / "said").read_text()
        assert (program.returncode, stdout) == (0, "passed\n"), said[-2000:]
        return said.splitlines()

    return lines_of


def are_pairs(lines):
    return all(map(STARTS.fullmatch, lines[::2])) and all(map(ENDS.fullmatch, lines[1::2]))


@pytest.mark.parametrize(
    ("secure", "cuts"),
    [pytest.param(False, 1000, marks=pytest.mark.plain_only), (False, 100), (True, 100)],
)
def test_cuts_at_random_bytes(station, cutter, case, finish, secure, cuts):
    server = station()
    relay = cutter(server)
    token = server.token("vision") if secure else None
    program = case(relay, "checks_itself", flags=["-m", "100"], token=token)
    relay.cuts_at_random = True
    relay.cut_all()
    assert eventually(lambda: relay.cuts >= cuts or program.poll() is not None, 150)
    lines = finish(program)
    assert relay.cuts >= cuts and are_pairs(lines) and len(lines) > cuts / 5
    assert server.log().count(" started for lease") == 1


@pytest.mark.parametrize("passed", [0, 20, 48, 70, 80, 102, 182])
def test_a_cut_in_the_first_bytes(server, cutter, case, finish, passed):
    relay = cutter(server)
    relay.first_bytes = passed
    assert are_pairs(finish(case(relay, "checks_itself", "1", ready=False)))
    assert relay.cuts == 1 and eventually(lambda: not server.workers(), 5)


@pytest.mark.plain_only
def test_a_partition_of_20_s_with_a_token_and_a_share(station, case, finish, isolated, devices):
    server = station(prefix=isolated)
    inside = ["nsenter", "--net", "--target", str(server.server.process.pid)]
    program = case(
        server, "checks_itself", flags=["-p", "0.25"], token=server.token("a"), prefix=inside
    )
    run([*inside, "ip", "link", "set", "lo", "down"], check=True)
    time.sleep(20)
    run([*inside, "ip", "link", "set", "lo", "up"], check=True)
    assert eventually(lambda: "the client is back" in server.log(), 8)
    [lease] = server.leases()
    assert (lease["tenant"], lease["workers"], lease["devices"][0]["reserved_mib"]) == (
        "a",
        1,
        1024,
    )
    lines = finish(program)
    assert len(lines) == 2 and are_pairs(lines)
    assert eventually(lambda: not server.leases(), 2)


@pytest.mark.parametrize("manner", ["silence", "resets", "one reset"])
def test_a_pause_that_is_longer_than_a_closed_socket_gets(serve, cutter, case, finish, manner):
    server = serve("--device", "cpu", "--grace", "8")
    relay = cutter(server)
    program = case(relay, "checks_itself")
    if manner == "silence":
        relay.hold()
    elif manner == "resets":
        relay.refuses = True
        relay.cut_all()
    else:
        relay.refuses = True
        relay.forget_one()
    time.sleep(5)
    relay.refuses = False
    relay.release()
    lines = finish(program)
    assert len(lines) == 2 and are_pairs(lines)
    assert eventually(lambda: "lease 1 ended" in server.log(), 5)


@pytest.mark.parametrize("flags", [[], ["--lazy"]])
@pytest.mark.parametrize("is_back", [True, False])
def test_a_command_that_ends_before_its_lease_is_back(
    station, cutter, case, finish, flags, is_back
):
    server = station()
    relay = cutter(server)
    program = case(relay, "checks_itself", flags=[*flags, "-p", "0.25"], token=server.token("a"))
    connections = len(relay.preambles)
    relay.ignores = True
    relay.cut_all(of=["lease"])
    assert eventually(lambda: len(relay.preambles) > connections and "waits" in server.log(), 5)
    relay.ignores = not is_back
    began = time.monotonic()
    assert finish(program) == [] and time.monotonic() - began < 5
    assert eventually(lambda: len(server.leases()) == (0 if is_back else 1), 2)


def test_a_link_that_breaks_while_rgpud_restarts(station, cutter, case, finish):
    server = station()
    relay = cutter(server)
    program = case(relay, "checks_itself", token=server.token("vision"))
    server.stop(signal.SIGKILL)
    relay.cut_all()
    server.start()
    lines = finish(program)
    assert len(lines) == 2 and are_pairs(lines)


def test_pinned_memory_is_kept_until_the_worker_has_its_bytes(server, cutter, case, finish):
    relay = cutter(server)
    program = case(relay, "frees_the_source_of_an_upload")
    relay.hold()
    program.stdin.write("\n")
    program.stdin.flush()
    time.sleep(0.3)
    relay.cut_all()
    relay.release()
    assert are_pairs(finish(program))


@pytest.mark.plain_only
def test_a_program_that_outruns_the_link_is_slowed(server, cutter, case, finish, command_of):
    relay = cutter(server)
    program = case(relay, "outruns_the_link", "300")
    relay.hold()
    program.stdin.write("\n")
    program.stdin.flush()
    time.sleep(1.5)
    assert resident_mb(command_of(program)) < 80
    relay.release()
    assert finish(program) == []


def test_a_server_that_stays_away(tree, case, finish, isolated):
    with Listener([*isolated, tree.rgpud, "--device", "cpu", "--grace", "3"]) as server:
        inside = ["nsenter", "--net", "--target", str(server.process.pid)]
        program = case(server, "loses_the_server", prefix=inside)
        run([*inside, "ip", "link", "set", "lo", "down"], check=True)
        began = time.monotonic()
        start, end = finish(program)
        assert 2 < time.monotonic() - began < 5
        assert STARTS.fullmatch(start) and re.search("lost the server.*silent for 3 s", end)
        assert eventually(lambda: not server.workers() and "lease 1 ended" in server.log(), 3)


def test_without_a_grace_period_a_cut_is_the_end(serve, cutter, case, finish):
    server = serve("--device", "cpu", "--grace", "0")
    relay = cutter(server)
    program = case(relay, "loses_the_server")
    relay.cut_all()
    [line] = finish(program)
    assert "lost the server" in line and eventually(lambda: not server.workers(), 1)
    assert all(preamble[7] == 0 for preamble in relay.preambles)


def test_only_the_holder_of_the_key_can_resume(server, cutter, case, finish):
    relay = cutter(server)
    program = case(relay, "checks_itself")
    seen = relay.preambles[-1]
    sockets = [socket.create_connection(("127.0.0.1", server.port), timeout=10) for _ in "12"]
    for purpose, end in zip((2, 3), sockets, strict=True):
        end.sendall(seen[:4] + bytes([1, 0, purpose, 2]) + seen[8:47] + bytes([seen[47] ^ 1]))
    for end in sockets:
        with end:
            assert b"this process's worker has ended" in end.recv(1000)
    assert finish(program) == []


@pytest.mark.parametrize("ending", ["exit", "kill -9"])
def test_a_process_that_ends_frees_its_worker_at_once(tree, server, launch, ending):
    script = f"""coproc "$0"; echo work 1 0 >&${{COPROC[1]}}; read -r <&${{COPROC[0]}}
        [ "{ending}" = exit ] && exec {{COPROC[1]}}>&- || kill -9 $COPROC_PID
        wait; echo ready; read -r"""
    launch(
        [*tree.through(server, "--transport", "tcp"), "bash", "-c", script, tree.program("tenant")]
    )
    assert eventually(lambda: not server.workers(), 1) and "lease 1 ended" not in server.log()


@pytest.mark.plain_only
def test_nvml_goes_on_after_a_cut(tree, server, cutter, launch):
    relay = cutter(server)
    watch = ["nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader", "-lms", "20"]
    program = launch([*tree.through(relay), *watch], ready=False)
    first = program.stdout.readline()
    relay.cut_all()
    assert {program.stdout.readline() for _ in range(20)} == {first} == {"4096 MiB\n"}


def test_a_bad_grace_period(tree):
    result = run([tree.rgpud, "--device", "cpu", "--grace", "soon"])
    assert result.returncode == 1 and "--grace" in result.stderr
