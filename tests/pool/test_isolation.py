"""A tenant's temporary folders, the processes that its workers start, and its IPC tickets."""

import os
import re
import select
import signal
import tempfile
from pathlib import Path

import pytest
from support.tree import eventually, run

FOLDERS = ["/tmp", "/var/tmp", "/dev/shm"]


class Inside:
    """A running program, and commands that see what its worker sees."""

    def __init__(self, server, tenant, name):
        before = set(server.server.workers())
        self.program = tenant(server, token=server.token(name))
        assert self.program.take("plain", 1)
        [self.worker] = set(server.server.workers()) - before
        self.status = Path(f"/proc/{self.worker}/status").read_text()
        self.user = re.search(r"Uid:\t(\d+)", self.status)[1]

    def run(self, script):
        enter = ["nsenter", "--target", str(self.worker), "--mount"]
        return run([*enter, "--setuid", self.user, "--setgid", self.user, "sh", "-ec", script])

    def sees(self, path):
        return self.run(f"test -e {path}").returncode == 0


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_tenant_has_its_own_temporary_folder(station, tenant, root, isolated, folder):
    server = station()
    first, second, stranger = (Inside(server, tenant, name) for name in "aab")
    with tempfile.NamedTemporaryFile(dir=folder) as hosts:
        assert not first.sees(hosts.name)
    assert first.run(f"touch {hosts.name}").returncode == 0
    assert second.sees(hosts.name)
    assert not stranger.sees(hosts.name) and not Path(hosts.name).exists()


def test_the_folders_outlast_a_restart_but_not_the_last_lease(
    station, tenant, root, isolated, tmp_path
):
    server = station()
    first = Inside(server, tenant, "a")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as hosts:
        os.chmod(hosts, 0o777)
        Path(hosts, "kept").touch()
        litter = f"touch /dev/shm/x; mkdir -p /tmp/a/b; ln -s {hosts} /tmp/a/l; chmod 0 /tmp/a"
        assert first.run(litter).returncode == 0
        folders = server.tenant_folders()
        server.stop(signal.SIGKILL)
        server.start()
        second = Inside(server, tenant, "a")
        assert first.program.end() == ""
        assert eventually(lambda: len(server.leases()) == 1, 20)
        assert second.sees("/dev/shm/x") and second.sees("/tmp/a") and len(folders) == 2
        assert second.program.end() == ""
        assert eventually(lambda: not any(map(Path.exists, folders)), 20)
        assert Path(hosts, "kept").exists()


def test_what_workers_need_under_tmp_stays_in_sight(station, tenant, root, isolated):
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as libraries,
        tempfile.TemporaryDirectory(dir="/tmp") as pipes,
        tempfile.NamedTemporaryFile(dir="/dev/shm") as of_mps,
    ):
        for folder, name in ((libraries, "libcublas.so.13"), (pipes, "control")):
            os.chmod(folder, 0o755)
            Path(folder, name).touch()
        server = station("--library-path", libraries, env={"CUDA_MPS_PIPE_DIRECTORY": pipes})
        inside = Inside(server, tenant, "a")
        assert inside.sees(f"{libraries}/libcublas.so.13") and inside.sees(f"{pipes}/control")
        assert inside.sees(of_mps.name)
        assert inside.run(f"mv {libraries} /tmp/mine").returncode != 0
        assert inside.program.end() == ""
        assert eventually(lambda: not server.tenant_folders(), 20)
        assert Path(libraries, "libcublas.so.13").exists()


def test_without_the_right_to_mount_files_are_still_the_tenants(station, tenant, root):
    server = station(prefix=["setpriv", "--bounding-set", "-sys_admin"])
    ours, theirs = Inside(server, tenant, "a"), Inside(server, tenant, "b")
    variables = Path(f"/proc/{ours.worker}/environ").read_text().split("\0")
    [folder] = [line.removeprefix("TMPDIR=") for line in variables if line.startswith("TMPDIR=")]
    assert ours.run(f"touch {folder}/x").returncode == 0 and not theirs.sees(f"{folder}/x")
    assert "Umask:\t0077" in ours.status
    assert "can see the host's /tmp and /dev/shm" in server.log()


def test_two_servers_of_a_host_give_no_user_to_two_tenants(station, tenant, root, tmp_path):
    flags = ["--tenant-uids", "60600-60600", "--cache", tmp_path / "cache"]
    first, second = station(*flags), station(*flags)
    assert Inside(first, tenant, "a").user == Inside(second, tenant, "a").user
    third = station(*flags)
    refused = tenant(third, token=third.token("b"))
    refused.tell("devices")
    assert "no user left for tenant b" in refused.end()


@pytest.fixture
def spy(tree, tmp_path):
    """A server's flags, its environment, and the details of the driver's events of a kind."""
    trace = tmp_path / "trace"

    def events(kind):
        lines = map(str.split, trace.read_text().splitlines())
        return [words[5:] for words in lines if words[4] == kind]

    flags = ["--driver", tree.program("libspy_driver.so")]
    return flags, {"SPY": "daemon", "SPY_TRACE": str(trace)}, events


@pytest.fixture
def daemon_of(spy):
    """Has the program's worker start one. Gives a function that waits for its end."""
    started = []

    def start(program):
        assert program.take("plain", 2) and program.ask("give memory")[0] == 0
        started.append(handle := os.pidfd_open(int(spy[2]("daemon")[-1][0])))
        return lambda seconds: select.select([handle], [], [], seconds)[0] != []

    yield start
    for handle in started:
        if not select.select([handle], [], [], 0)[0]:
            signal.pidfd_send_signal(handle, signal.SIGKILL)
        os.close(handle)


@pytest.mark.parametrize("has_token", [False, True], ids=["open", "token"])
@pytest.mark.parametrize("end", ["exit", "order", "crash", "after a restart", "while it is down"])
def test_what_a_worker_starts_ends_with_it(station, tenant, spy, daemon_of, has_token, end):
    server = station(*spy[0], env=spy[1])
    token = server.token("a") if has_token else None
    program = tenant(server, token=token)
    has_ended = daemon_of(program)
    [worker], [lease] = server.server.workers(), server.leases()
    others_has_ended = daemon_of(tenant(server, token=token))
    assert not has_ended(0)
    if end in ("after a restart", "while it is down"):
        server.stop(signal.SIGKILL)
    if end == "after a restart":
        server.start()
    if end == "exit":
        program.end()
    elif end == "order":
        assert server.order("lease", "end", lease["id"]).returncode == 0
    else:
        os.kill(worker, signal.SIGKILL)
    if end == "while it is down":
        server.start()
    assert has_ended(20) and not others_has_ended(0)


def test_it_ends_with_a_server_that_has_no_state(tree, tenant, spy, daemon_of):
    with tree.serve(*spy[0], env=spy[1]) as server:
        has_ended = daemon_of(tenant(server))
        server.process.kill()
        assert has_ended(20)


def test_the_driver_sees_no_handle_that_a_client_made(station, tenant, spy):
    server = station(*spy[0], env=spy[1] | {"SPY": ""})
    ours, theirs = server.token("ours"), server.token("theirs")
    owner, peer = tenant(server, token=ours), tenant(server, token=ours)
    assert owner.take("plain", 2) and owner.works(9)
    ticket = owner.ask("give memory")[1]
    assert owner.ask("give memory")[1] == ticket
    guessed = ticket[:40] + ("0" if ticket[40] != "0" else "1") + ticket[41:]
    assert peer.ask(f"open memory {guessed}") == [1]
    assert tenant(server, token=theirs).ask(f"open memory {ticket}") == [1]
    assert spy[2]("open-handle") == []
    assert peer.ask(f"open memory {ticket}") == [0, 9] and len(spy[2]("open-handle")) == 1
