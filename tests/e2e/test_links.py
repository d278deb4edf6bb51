"""Choosing a link on a machine without RDMA, and the shared-memory link between containers."""

import json
import os
import signal
import socket
from pathlib import Path

import pytest
from support.tree import Listener, run

MIB = 1 << 20

without_rdma = pytest.mark.skipif(
    any(Path("/sys/class/infiniband").glob("*")), reason="this machine has an RDMA device"
)


@pytest.fixture
def attempt(tree, tmp_path):
    """Runs a case, and returns the result and, if it has passed, its figures."""

    def run_case(address, *flags, case=("inference", "2"), prefix=(), env=None, **options):
        stats = tmp_path / "stats.json"
        command = [tree.rgpu, "run", "--server", address, "--stats", stats, *flags, "--"]
        result = run([*prefix, *command, tree.program("remote_cases"), *case], env, **options)
        return result, json.loads(stats.read_text()) if result.stdout == "passed\n" else None

    return run_case


@pytest.fixture
def at_socket(tree):
    return lambda path, *flags: Listener([tree.rgpud, "--device", "cpu", "--socket", path, *flags])


@without_rdma
@pytest.mark.parametrize(
    ("asked", "used"),
    [("auto", "shm"), ("tcp,shm", "tcp"), ("rdma,tcp", "tcp"), ("rdma,shm", "shm")],
)
def test_the_first_link_that_is_there_is_used_without_a_word(server, attempt, asked, used):
    result, stats = attempt(server.address, "--transport", asked)
    assert (stats["transport"], result.stderr) == (used, "")


@without_rdma
def test_rdma_is_never_replaced_when_it_is_forced(server, attempt):
    result, _ = attempt(server.address, "--transport", "rdma", timeout=3)
    assert (result.returncode, result.stdout) == (125, "")
    assert "there is no RDMA device" in result.stderr and "--transport tcp" in result.stderr


@without_rdma
def test_a_named_port_that_is_not_there_is_reported(tree, server, attempt):
    result, stats = attempt(server.address, "--transport", "rdma,tcp", "--rdma-device", "mlx5_0:1")
    assert stats["transport"] == "tcp" and "using tcp, not rdma: there is no" in result.stderr
    result = run([tree.rgpud, "--device", "cpu", "--rdma-device", "mlx5_0:1"])
    assert result.returncode == 1 and "there is no RDMA device" in result.stderr


@pytest.mark.parametrize("asked", ["", "udp", "tcp,", "tcp,tcp", "auto,tcp"])
def test_a_wrong_transport_is_explained(server, attempt, asked):
    result, _ = attempt(server.address, "--transport", asked)
    assert result.returncode == 125 and "such as rdma,tcp" in result.stderr


@pytest.mark.parametrize(
    ("name", "value"),
    [("RGPU_RDMA_MODE", "write"), ("RGPU_RDMA_TRAFFIC_CLASS", "256"), ("RGPU_FLUSH_US", "1s")],
)
def test_a_wrong_setting_stops_the_start(server, attempt, name, value):
    result, _ = attempt(server.address, env={name: value})
    assert result.returncode == 125 and f"{name} is '{value}'. Set it to" in result.stderr


def test_an_unknown_kind_of_shortcut_is_refused_with_the_list(server, attempt):
    result, _ = attempt(server.address, env={"RGPU_NO_SHORTCUT": "copy,lunch"})
    assert result.returncode == 125 and "RGPU_NO_SHORTCUT has 'lunch'" in result.stderr
    assert "launch, copy, library, tensorrt, free, query, shape," in result.stderr


@pytest.mark.parametrize("name", ["RGPU_RDMA_MODE", "RGPU_GPUDIRECT"])
def test_a_wrong_setting_stops_the_server(tree, name):
    result = run([tree.rgpud, "--device", "cpu"], {name: "no"})
    assert result.returncode == 1 and f"{name} is 'no'" in result.stderr


@pytest.mark.parametrize(
    ("transport", "case", "copies"),
    [
        ("shm", "pinned_64_mib", 0),
        ("shm", "pageable_2_mib", 4 * 2 * MIB),
        ("shm", "registered_2_mib", 4 * 2 * MIB),
        ("tcp", "pinned_64_mib", 4 * 64 * MIB),
        ("shm", "inference", 0),
        ("tcp", "inference", 2 * 604_000),
    ],
)
def test_copies_by_either_cpu_are_counted(server, attempt, transport, case, copies):
    _, stats = attempt(server.address, "--transport", transport, case=(case, "2"))
    assert stats["bytes_copied_by_cpu"] == 2 * copies


def test_an_inference_step_on_shared_memory_is_one_round_trip(server, attempt):
    few, many = (attempt(server.address, case=("inference", steps))[1] for steps in ("1", "21"))
    assert many["round_trips"] - few["round_trips"] == 20


def test_memory_that_the_driver_will_not_register_is_copied(tree, attempt):
    spy = tree.program("libspy_driver.so")
    with tree.serve("--driver", spy, env={"SPY": "no-portable"}) as server:
        _, stats = attempt(server.address, "--transport", "shm")
        assert "cannot register" in server.log()
    assert stats["bytes_copied_by_cpu"] == 2 * 2 * 604_000


@pytest.mark.parametrize("download", ["0", "1"])
def test_memory_that_is_not_mapped_crashes_nothing(server, attempt, transport, download):
    result, stats = attempt(server.address, *transport, case=("copies_from_nowhere", download))
    assert stats and "host memory that it cannot access" in result.stderr


def test_a_process_that_cannot_share_memory_says_so_and_goes_on(server, attempt):
    limited = ["prlimit", "--fsize=100000"]
    result, stats = attempt(server.address, "--transport", "shm,tcp", prefix=limited)
    [line] = result.stderr.splitlines()
    assert stats["transport"] == "tcp" and "using tcp, not shm: `ulimit -f`" in line
    result, stats = attempt(server.address, "--transport", "shm", prefix=limited)
    assert stats is None and "`ulimit -f`" in result.stderr


def test_containers_need_share_only_the_sockets_folder(at_socket, attempt, isolated, tmp_path):
    inside = tmp_path / "inside"
    inside.mkdir()
    (tmp_path / "shared").mkdir()
    script = f"""
        mount --bind '{tmp_path}/shared' '{inside}'
        mount -t tmpfs tmpfs /dev/shm
        exec "$@"
    """
    namespaces = ["unshare", "--ipc", "--pid", "--fork", "--mount-proc"]
    container = [*isolated, *namespaces, "sh", "-ec", script, "-"]
    with at_socket(tmp_path / "shared/rgpud.sock") as server:
        assert server.address == f"unix:{tmp_path}/shared/rgpud.sock"
        result, stats = attempt(f"unix:{inside}/rgpud.sock", prefix=container)
    assert (stats["transport"], stats["bytes_copied_by_cpu"], result.stderr) == ("shm", 0, "")


@without_rdma
@pytest.mark.parametrize("shares_socket", [False, True])
def test_another_network_namespace_of_this_host(tree, attempt, isolated, tmp_path, shares_socket):
    flags = ["--socket", tmp_path / "socket"] if shares_socket else []
    listen = ["--device", "cpu", "--listen", "0.0.0.0:7000", "--insecure-listen", *flags]
    with Listener([*isolated, tree.rgpud, *listen]) as server:
        pid = server.process.pid
        cable = f"""
            ip link add near up type veth peer far netns {pid}
            ip address add 192.0.2.2/24 dev near
            nsenter --net --target {pid} ip address add 192.0.2.1/24 dev far
            nsenter --net --target {pid} ip link set far up
            exec "$@"
        """
        result, stats = attempt("192.0.2.1:7000", prefix=[*isolated, "sh", "-ec", cable, "-"])
    if shares_socket:
        assert (stats["transport"], result.stderr) == ("shm", "")
    else:
        [line] = result.stderr.splitlines()
        assert stats["transport"] == "tcp" and "not shm" in line and "--socket PATH" in line


def test_a_socket_may_have_a_long_or_relative_path(tree, at_socket, tmp_path):
    folder = tmp_path / ("a,b:" + "long" * 30)
    folder.mkdir()
    with at_socket(folder / "s"):
        program = f"cd / && exec '{tree.program('remote_cases')}' inference 1"
        result = run(
            [tree.rgpu, "run", "--server", "unix:s", "--", "sh", "-c", program], cwd=folder
        )
    assert (result.stdout, result.stderr) == ("passed\n", "")


def test_a_socket_carries_no_tcp(at_socket, attempt, tmp_path):
    with at_socket(tmp_path / "s") as server:
        result, _ = attempt(server.address, "--transport", "tcp")
    assert result.returncode == 125 and "Give --server HOST:PORT" in result.stderr
    result, _ = attempt(server.address)
    assert result.returncode == 125 and "cannot reach a server at unix:" in result.stderr


def test_only_a_dead_servers_socket_is_replaced(at_socket, attempt, tmp_path):
    path = tmp_path / "s"
    with at_socket(path) as first:
        with pytest.raises(RuntimeError, match=r"already in use.*unused path"):
            at_socket(path)
        assert attempt(first.address)[1]
        os.kill(first.process.pid, signal.SIGKILL)
    with at_socket(path) as second:
        assert attempt(second.address)[1]
    assert not path.exists()

    path.write_text("precious")
    with pytest.raises(RuntimeError, match="already in use"):
        at_socket(path)
    assert path.read_text() == "precious"


def test_a_server_with_a_socket_and_a_port_names_both(at_socket, tmp_path):
    with at_socket(tmp_path / "s", "--listen", "127.0.0.1:0") as server:
        assert server.process.stdout.readline() == f"listening on unix:{tmp_path}/s\n"
        socket.create_connection(("127.0.0.1", server.port)).close()


@pytest.mark.plain_only
def test_forked_children_share_one_copy_of_pinned_memory(server, attempt):
    result, _ = attempt(server.address, case=["forked_children_share_one_copy"])
    assert (result.stdout, result.stderr) == ("passed\n", "")


@pytest.mark.plain_only
def test_a_fork_without_room_for_a_copy_says_so(server, attempt):
    result, _ = attempt(server.address, case=["forks_without_room_for_a_copy"])
    assert result.stdout == "passed\n" and result.stderr.count("too little memory to copy") == 1
