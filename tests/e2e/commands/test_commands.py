"""The command lines of rgpu and rgpud, and an installed tree."""

import json
import socket
import threading
import time
from pathlib import Path

import pytest
from support.tree import Listener, Tree, children, eventually, run


def assert_never_starts(tree, tmp_path, flags, *words):
    began = time.monotonic()
    result = run([tree.rgpu, "run", *flags, "--", "touch", tmp_path / "started"])
    assert time.monotonic() - began < 3
    assert (result.returncode, result.stdout) == (125, "")
    assert all(word in result.stderr for word in words), result.stderr
    assert not (tmp_path / "started").exists()


@pytest.fixture
def own_socket():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound, f"127.0.0.1:{bound.getsockname()[1]}"


def test_nothing_listens(tree, tmp_path, own_socket):
    _, address = own_socket
    assert_never_starts(tree, tmp_path, ["--server", address], address, "refused", "--local")


def test_what_listens_never_answers(tree, tmp_path, own_socket):
    bound, address = own_socket
    bound.listen()
    assert_never_starts(tree, tmp_path, ["--server", address], address, "no answer")


def test_what_listens_is_not_rgpud(tree, tmp_path, own_socket):
    def answer():
        with bound.accept()[0] as connection:
            connection.sendall(b"HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n")
            while connection.recv(4096):
                pass

    bound, address = own_socket
    bound.listen()
    thread = threading.Thread(target=answer)
    thread.start()
    assert_never_starts(tree, tmp_path, ["--server", address], address, "is not rgpud")
    thread.join()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], ["--server HOST:PORT", "--local"]),
        (["--server", "localhost:port"], ["not an address", "HOST:PORT"]),
        (["--server", "localhost:1", "--local"], ["excludes"]),
        (["--server", "localhost:1", "--device", "cpu"], ["--device requires --local"]),
        (["--local", "--transport", "pigeon"], ["auto", "tcp"]),
        (["--local", "--device", "gpu"], ["cpu:COUNT"]),
        (["--local", "--driver", "/absent.so"], ["/absent.so", "--device cpu"]),
        (["--local", "--device", "cpu", "--stats", "/absent/stats"], ["/absent/stats", "--stats"]),
        (["--local", "python"], ["goes after --"]),
    ],
    ids=lambda value: " ".join(value),
)
def test_a_mistake_is_explained(tree, no_servers_conf, tmp_path, flags, words):
    assert_never_starts(tree, tmp_path, flags, *words)


def test_a_command_is_needed(tree):
    result = run([tree.rgpu, "run", "--local", "--"])
    assert result.returncode == 125 and "no command" in result.stderr


def test_old_stats_are_kept_when_the_command_never_starts(tree, tmp_path, own_socket):
    stats = tmp_path / "stats.json"
    stats.write_text("earlier")
    assert_never_starts(tree, tmp_path, ["--server", own_socket[1], "--stats", stats])
    assert stats.read_text() == "earlier"


@pytest.fixture
def no_gpu(nvidia_driver):
    """NVIDIA's own driver, with nothing to drive."""
    return {"LD_LIBRARY_PATH": str(nvidia_driver.parent), "CUDA_VISIBLE_DEVICES": "-1"}


def test_rgpud_without_a_gpu_does_not_fall_back(plain, no_gpu):
    result = run([plain.rgpud, "--listen", "127.0.0.1:0"], no_gpu)
    assert (result.returncode, result.stdout) == (3, "")
    assert (
        "no GPU" in result.stderr and "--device cpu" in result.stderr and "cuInit" in result.stderr
    )


def test_local_says_that_it_fell_back(tree):
    command = [tree.rgpu, "run", "--local", "--", tree.program("remote_cases"), "inference", "1"]
    result = run(command, {"CUDA_VISIBLE_DEVICES": "-1"})
    assert result.stdout == "passed\n"
    assert result.stderr == "rgpu: no GPU found; using a private server on: rgpu CPU device\n"


def test_local_takes_the_machines_driver_when_it_has_a_device(tree):
    command = [
        tree.rgpu,
        "run",
        "--local",
        "--",
        tree.program("remote_cases"),
        "prints_free_memory",
    ]
    result = run(command, {"LD_LIBRARY_PATH": str(tree.cpu_device.parent), "RGPU_CPU_DEVICES": "2"})
    assert result.stdout.startswith("2 devices") and "no GPU" not in result.stderr


def test_a_private_server_has_one_client_and_ends_with_it(plain, tmp_path, launch, own_socket):
    bound, address = own_socket
    bound.close()
    flags = ["--local", "--device", "cpu:2", "--listen", address]
    rgpu = launch(
        [plain.rgpu, "run", *flags, "--", plain.program("remote_cases"), "holds_the_device", "0"]
    )
    assert_never_starts(plain, tmp_path, ["--server", address], "private")
    family = [p for child in children(rgpu.pid) for p in (child, *children(child))]
    assert len(family) == 5  # rgpud, its worker, the command, its child and the probe
    rgpu.kill()
    rgpu.stdin.close()
    assert eventually(lambda: not any(Path(f"/proc/{pid}/exe").exists() for pid in family), 5)


def test_rgpud_needs_leave_to_listen_beyond_loopback(tree):
    result = run([tree.rgpud, "--device", "cpu", "--listen", "0.0.0.0:0"])
    assert (result.returncode, result.stdout) == (1, "")
    assert "--insecure-listen" in result.stderr


def test_rgpud_addresses(tree, isolated):
    rgpud = [*isolated, tree.rgpud, "--device", "cpu"]
    with Listener(rgpud) as server:
        assert server.address == "127.0.0.1:56001"
    with Listener([*rgpud, "--listen", "0.0.0.0:7", "--insecure-listen"]) as server:
        assert server.address == "0.0.0.0:7"


def test_rgpud_explains_a_port_in_use(tree, server):
    result = run([tree.rgpud, "--device", "cpu", "--listen", server.address])
    assert result.returncode == 1 and server.address in result.stderr and "in use" in result.stderr


def test_a_server_can_be_named(tree, server):
    command = [tree.program("remote_cases"), "inference", "1"]
    assert (
        run([tree.rgpu, "run", "--server", f"localhost:{server.port}", "--", *command]).returncode
        == 0
    )


@pytest.mark.parametrize("place", ["moved", "with a space"])
def test_an_installed_tree_can_be_moved(plain, tmp_path, place):
    run(["cmake", "--install", plain.root, "--prefix", tmp_path / "first"], check=True)
    moved = Tree((tmp_path / "first").rename(tmp_path / place))
    (tmp_path / "link").symlink_to(moved.rgpu)
    script = (
        f"grep -c '{moved.shim}' /proc/self/maps && '{plain.program('remote_cases')}' inference 2"
    )
    flags = ["--local", "--device", "cpu", "--stats", "stats.json"]
    result = run([tmp_path / "link", "run", *flags, "--", "sh", "-c", script], cwd=tmp_path)
    assert result.returncode == 0 and result.stdout.endswith("passed\n"), result.stderr
    assert json.loads((tmp_path / "stats.json").read_text())["bytes_sent"] > 1_200_000
