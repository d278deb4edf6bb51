"""Clients and servers whose wires differ, and upgrades from one wire to another."""

import json
import re
import shutil
import signal
import socket
import struct
import threading

import pytest
from support import wire
from support.cutter import Cutter
from support.pool import UNAVAILABLE, Tenant
from support.tree import Tree, eventually, run, tree_under_test

OTHER = 0x0123456789ABCDEF
REMEDY = "Install the same build of rgpu on both"


def copy_with_wire(tree, root, digest):
    """What a build from other sources differs in: the one constant."""
    old, new = (struct.pack("<Q", each) for each in (wire.identity(), digest))
    shutil.copytree(tree.root / "lib/rgpu", root / "lib/rgpu", symlinks=True)
    (root / "bin").mkdir()
    for program in (tree.rgpu, tree.rgpud):
        shutil.copy(program, root / "bin")
    for path in root.rglob("*"):
        if path.is_file() and not path.is_symlink() and old in (content := path.read_bytes()):
            path.write_bytes(content.replace(old, new))
    return Tree(root)


@pytest.fixture(scope="module")
def other(tree, tmp_path_factory):
    root = tmp_path_factory.mktemp("other")
    yield copy_with_wire(tree, root, OTHER)
    shutil.rmtree(root)


def build(digest):
    release = run([tree_under_test().rgpu, "--version"]).stdout.split()[1]
    return f"{release} (wire {digest >> 32:08x})"


@pytest.fixture(scope="module")
def refusal():
    """What this tree's client is told about the other's server."""
    return (
        f"the wire protocols differ: the client has rgpu {build(wire.identity())}, "
        f"and the server has rgpud {build(OTHER)}. {REMEDY}"
    )


def upgrade(server, tree):
    server.stop(signal.SIGTERM)
    server.tree = tree
    server.start()


@pytest.fixture
def stranger(station, other):
    return station(tree=other)


@pytest.mark.parametrize("words", [["run", "--", "true"], ["request", "-m", "5"], ["net-perf"]])
def test_no_lease_is_given(stranger, rgpu, refusal, words):
    result = rgpu(words[0], "--server", stranger.address, *words[1:])
    assert result.returncode != 0 and result.stdout == ""
    assert result.stderr == f"rgpu: {stranger.address}: {refusal}\n"
    assert not [entry for entry in stranger.audit() if entry["event"].startswith("lease")]


def test_a_lazy_lease_fails_the_first_call(stranger, tenant, refusal):
    program = tenant(stranger, "--lazy")
    assert program.ask("devices") == [UNAVAILABLE]
    assert refusal in program.end()


def test_a_mixed_pool_uses_the_server_that_matches(station, stranger, rgpu, tenant, refusal):
    own = station()
    both = ["--server_list", f"{stranger.address},{own.address}"]
    holder = tenant(None, *both, "-n", "1")
    assert holder.take("plain", 1) and len(own.leases()) == 1
    waiting = tenant(None, *both, "-n", "1")
    assert f"in the queue of {own.address}" in waiting.process.stderr.readline()
    assert holder.end() == "" and waiting.take("plain", 1) and stranger.leases() == []
    assert f"{stranger.address}: {refusal}" in rgpu("run", *both, "-n", "2", "--", "true").stderr


def test_the_doctor_says_so(station, stranger, rgpu, refusal):
    for servers, status in (([stranger], 1), ([stranger, station()], 0)):
        result = rgpu("doctor", "--server_list", ",".join(each.address for each in servers))
        assert result.returncode == status
        assert refusal in re.sub(r"\s+remedy:", ".", result.stdout)


def test_a_kept_lease_can_be_seen_and_released_but_not_used(tree, station, other, rgpu, refusal):
    server = station()
    where = ["--server", server.address]
    kept = rgpu("request", *where, "-m", "5").stdout.strip()
    upgrade(server, other)
    joined = rgpu("client", *where, "--", "true")
    assert joined.returncode != 0 and refusal in joined.stderr
    for verb in ("list", "smi", "health"):
        result = rgpu(verb, *where, "--json")
        assert result.returncode == 0 and refusal in result.stderr
        assert [each["id"] for each in json.loads(result.stdout)["servers"][0]["leases"]] == [kept]
    assert kept in run([tree.rgpud, "lease", "list", "--state", server.state]).stdout
    assert rgpu("release", *where).returncode == 0 and server.leases() == []


@pytest.mark.parametrize("has_token", [False, True], ids=["open", "token"])
def test_a_running_process_outlives_the_upgrade_and_a_break(station, other, tenant, has_token):
    server = station()
    token = server.token("a") if has_token else None
    with Cutter(server.port) as relay:
        program = tenant(relay, "--transport", "tcp", "-m", "1024", token=token)
        assert program.take("plain", 100)
        upgrade(server, other)
        assert program.take("plain", 400) and program.works()
        relay.cut_all()
        assert program.works(7) and not program.take("plain", 600)
        assert "link_resumed" in [entry["event"] for entry in server.audit()]
        assert "is back after" in program.end()
        assert eventually(lambda: server.leases() == [], 5)


@pytest.mark.parametrize("link", ["tcp", "shm", "auto"])
@pytest.mark.parametrize("has_token", [False, True], ids=["open", "token"])
def test_a_process_that_starts_afterwards_is_refused(
    tree, station, other, refusal, link, has_token
):
    server = station()
    command = ["sh", "-c", 'echo 1; exec "$0"', tree.program("tenant")]
    env = {"RGPU_TOKEN": server.token("a")} if has_token else {}
    late = Tenant([*tree.through(server, "--transport", link), *command], env)
    assert late.hear() == [1]
    upgrade(server, other)
    assert late.ask("devices") == [UNAVAILABLE]
    [line] = late.end().splitlines()
    assert refusal in line and refusal in server.log() and not server.server.workers()


def test_nvml_that_starts_afterwards_is_refused(tree, station, other, launch, refusal):
    server = station()
    late = launch([*tree.through(server), "sh", "-c", "echo ready; read go; exec nvidia-smi"])
    upgrade(server, other)
    assert refusal in late.communicate("\n", timeout=30)[1] and late.returncode != 0


def test_a_client_that_names_no_wire_is_refused(server):
    words = r"has rgpu (0\.0\.9|of an unknown release) \(wire unknown\).*" + REMEDY
    control = wire.Channel(server, wire.preamble(wire.CONTROL))
    control.send(wire.CONTROL_FRAME, b"\x0a\x07\x0a\x050.0.9")  # lease { client_release }
    assert re.search(words, control.goodbye())[1] == "0.0.9"
    with wire.Client(server) as client:
        process = wire.Channel(server, wire.preamble(wire.COMMANDS, client.lease, form=wire.ALONE))
        assert re.search(words, process.goodbye())
    control.close()
    process.close()


LEASE = b"\x0a\x19\x0a\x10" + bytes(16) + b"\x22\x050.0.9"  # lease { key, server_release }
PLACE = b"\x1a\x00"


@pytest.mark.parametrize(
    ("answer", "release"),
    [(LEASE, "0.0.9"), (PLACE, "of an unknown release")],
    ids=["lease", "place"],
)
def test_a_server_that_names_no_wire_is_refused(rgpu, answer, release):
    def serve():
        with listener.accept()[0] as client:
            client.sendall(wire.FRAME.pack(1, wire.CONTROL_FRAME, len(answer), 0, 0, 1, 0) + answer)
            while client.recv(1000):
                pass

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        result = rgpu("run", "--server", f"127.0.0.1:{listener.getsockname()[1]}", "--", "true")
    assert result.returncode != 0
    assert f"the server has rgpud {release} (wire unknown). {REMEDY}" in result.stderr


def test_files_that_are_replaced_under_rgpud_serve_nobody(
    tree, station, other, tenant, transport, tmp_path
):
    installed = copy_with_wire(tree, tmp_path / "installed", wire.identity())
    server = station(tree=installed)
    worker = "lib/rgpu/rgpu-worker"
    (installed.root / worker).unlink()
    shutil.copy(other.root / worker, installed.root / worker)
    program = tenant(server, *transport)
    assert program.ask("devices") == [UNAVAILABLE]
    assert f"replaced by those of rgpu {build(OTHER)} while" in program.end()


def test_a_lease_variable_of_another_form_is_named(tree, server):
    changed = ["env", "RGPU_LEASE=9:127.0.0.1,", tree.program("tenant")]
    program = Tenant([*tree.through(server), *changed])
    assert program.ask("devices") == [UNAVAILABLE]
    assert "RGPU_LEASE is damaged, or was set by another build of rgpu" in program.end()
