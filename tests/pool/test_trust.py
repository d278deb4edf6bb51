"""Tokens, TLS, and what keeps tenants apart."""

import contextlib
import json
import os
import shutil
import socket
import ssl
import stat
import struct
import sys
import threading
import time
from pathlib import Path

import pytest
from support import wire
from support.pool import UNAVAILABLE, create_token
from support.tree import eventually, run


def changed(token, place):
    return token[:place] + ("1" if token[place] == "0" else "0") + token[place:][1:]


def token_ids(server):
    return [
        each["id"] for each in json.loads(server.order("token", "list", "--json").stdout)["tokens"]
    ]


def test_a_token_is_printed_and_not_stored(tree, station, rgpu, tmp_path):
    server = station()
    token = server.token("vision", "--expires", "30d", "--quota", "2000")
    (tmp_path / "token").write_text(f"\ufeff{token}\r\n")
    words = ["--server", server.address, "--token-file", tmp_path / "token"]
    assert rgpu("run", *words, "--", tree.program("tenant"), "take plain 1").stdout == "0\n"
    [entry] = json.loads(server.order("token", "list", "--json").stdout)["tokens"]
    assert (entry["tenant"], entry["state"], entry["quota_mib"]) == ("vision", "valid", 2000)
    assert entry["id"] in server.order("token", "list").stdout

    signature = token[-64:]
    assert signature not in server.log()
    for path in filter(Path.is_file, server.state.rglob("*")):
        assert signature.encode() not in path.read_bytes()
        assert bytes.fromhex(signature) not in path.read_bytes()
    assert stat.S_IMODE((server.state / "identity").stat().st_mode) == 0o600


def test_tokens_are_needed_from_the_first_one_on(tree, station, rgpu, tenant, tmp_path):
    server = station()
    words = ["run", "--server", server.address, "--", "true"]
    assert rgpu(*words).returncode == 0
    stranger = rgpu(*words, token=create_token(tree, tmp_path / "elsewhere", "a"))
    assert stranger.returncode == 125 and "in no pool" in stranger.stderr
    holder = tenant(server, "-n", "1")
    assert holder.take("plain", 1)
    waiting = tenant(server, "-n", "1")
    assert "place 1" in waiting.process.stderr.readline()
    server.token("a")
    assert "--token-file or RGPU_TOKEN" in rgpu(*words).stderr
    assert holder.works() and holder.end() == ""
    assert "a token is needed" in waiting.end()


def test_any_address_may_be_served_only_with_tokens(tree, station, isolated, tmp_path):
    everywhere = {"state": tmp_path / "s", "listen": "0.0.0.0:0", "prefix": isolated}
    with pytest.raises(RuntimeError, match="token create"):
        station(**everywhere)
    create_token(tree, tmp_path / "s", "a")
    assert station(**everywhere).address.startswith("0.0.0.0:")


@pytest.mark.parametrize(
    ("case", "said", "logged"),
    [
        ("missing", "a token is needed", "a token is needed"),
        ("forged", "did not sign it", "did not sign it"),
        ("larger quota", "did not sign it", "did not sign it"),
        ("other pool", "the token is not for", "a token of another pool"),
        ("expired", "expired at", "expired at"),
        ("revoked", "is revoked", "is revoked"),
    ],
)
def test_a_bad_token_is_refused_and_logged(tree, station, rgpu, tmp_path, case, said, logged):
    server = station()
    good = server.token("a", "--quota", "5", "--expires", "1s" if case == "expired" else "1h")
    token = {
        "missing": None,
        "forged": changed(good, -1),
        "larger quota": changed(good, 40),
        "other pool": create_token(tree, tmp_path / "elsewhere", "a"),
    }.get(case, good)
    if case == "expired":
        time.sleep(2)
    if case == "revoked":
        assert server.order("token", "revoke", *token_ids(server)).returncode == 0
    for words in (["run", "--", tree.program("tenant"), "devices"], ["list"]):
        result = rgpu(words[0], "--server", server.address, *words[1:], token=token)
        assert (result.returncode, result.stdout) == (125, "") and said in result.stderr
    assert eventually(lambda: logged in server.log(), 2)
    assert "started for lease" not in server.log()
    assert logged in server.audit()[-1]["reason"]
    assert good[-63:-1] not in server.log() + json.dumps(server.audit()) + result.stderr


def test_a_damaged_token_is_not_sent(server, rgpu):
    result = rgpu("list", "--server", server.address, token="rgpu1_00ff")
    assert result.returncode == 125 and "cut short" in result.stderr


def test_revoking_ends_leases_and_waiting_but_only_that_tokens(station, tenant, rgpu):
    server = station()
    token = server.token("a")
    [token_id] = token_ids(server)
    running, other = (tenant(server, "-p", "0.25", token=t) for t in (token, server.token("a")))
    assert running.take("plain", 1) and other.take("plain", 1)
    rgpu("request", "--server", server.address, "-p", "0.25", token=token)
    waiting = tenant(server, "-n", "1", token=token)
    assert "place 1" in waiting.process.stderr.readline()

    assert "no token of this pool" in server.order("token", "revoke", changed(token_id, 0)).stderr
    assert server.order("token", "revoke", token_id).returncode == 0
    assert len(server.leases()) == 1
    assert eventually(lambda: running.ask("devices") == [UNAVAILABLE], 5)
    assert "is revoked" in running.end() and "is revoked" in waiting.end()
    assert other.works()


def test_a_token_that_expires_keeps_its_lease_and_gets_no_other(station, tenant):
    server = station()
    token = server.token("a", "--expires", "3s")
    running = tenant(server, "-n", "1", token=token)
    assert running.take("plain", 1)
    waiting = tenant(server, "-n", "1", token=token)
    assert "place 1" in waiting.process.stderr.readline()
    time.sleep(4)
    assert running.works() and running.end() == ""
    assert "expired at" in waiting.end()


def test_one_token_opens_a_server_that_is_added_later(station, tenant, tmp_path):
    first = station()
    token = first.token("a")
    (tmp_path / "later").mkdir()
    shutil.copy(first.state / "identity", tmp_path / "later")
    later = station(state=tmp_path / "later")
    assert tenant(later, token=token).take("plain", 1)
    assert later.order("token", "revoke", *token_ids(first)).returncode == 0
    assert "is revoked" in tenant(later, token=token).end()


def test_an_identity_that_was_copied_carelessly_is_closed_to_others(station, tmp_path):
    first = station()
    first.token("a")
    (tmp_path / "later").mkdir()
    (tmp_path / "later").chmod(0o755)
    identity = Path(shutil.copy(first.state / "identity", tmp_path / "later"))
    identity.chmod(0o644)
    assert "every user could read" in station(state=tmp_path / "later").log()
    assert stat.S_IMODE(identity.stat().st_mode) == 0o600


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_only_tls_1_3_is_spoken(station, version):
    server = station()
    server.token("a")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.maximum_version = version
    with socket.create_connection(("127.0.0.1", server.port)) as plain:
        plain.sendall(wire.preamble(wire.SECURE_CONTROL))
        try:
            with context.wrap_socket(plain) as secure:
                spoken = secure.version()
        except ssl.SSLError:
            spoken = None
    assert spoken == ("TLSv1.3" if version == ssl.TLSVersion.TLSv1_3 else None)


class Tap:
    """A relay that keeps what each connection's client sent, and what it got."""

    def __init__(self, server):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.sent, self.got = [], []
        threading.Thread(target=self.accept, args=[server.port], daemon=True).start()

    def accept(self, port):
        with contextlib.suppress(OSError):
            while near := self.listener.accept()[0]:
                far = socket.create_connection(("127.0.0.1", port))
                for ends, records in (((near, far), self.sent), ((far, near), self.got)):
                    records.append(bytearray())
                    threading.Thread(
                        target=self.copy, args=[*ends, records[-1]], daemon=True
                    ).start()

    @staticmethod
    def copy(source, destination, record):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                record += data
                destination.sendall(data)
            destination.shutdown(socket.SHUT_WR)


@pytest.fixture
def tap():
    taps = []
    yield lambda server: taps.append(Tap(server)) or taps[-1]
    for each in taps:
        each.listener.shutdown(socket.SHUT_RDWR)
        each.listener.close()


@pytest.mark.parametrize("on_server", [[], ["--insecure-data"]], ids=["", "server"])
@pytest.mark.parametrize("on_client", [[], ["--insecure-data"]], ids=["", "client"])
def test_data_is_encrypted_unless_both_ends_opt_out(station, tenant, tap, on_server, on_client):
    server = station(*on_server)
    token = server.token("secretive")
    between = tap(server)
    program = tenant(between, "--transport", "tcp", *on_client, token=token)
    assert program.take("plain", 1) and program.works(7)
    assert ("encrypted all the same" in program.end()) == bool(on_client and not on_server)
    sent, got = b"".join(between.sent), b"".join(between.got)
    assert (
        (b"add_index" in sent)
        == (struct.pack("<3I", 7, 17, 27) in got)
        == bool(on_server and on_client)
    )
    assert token[-64:].encode() not in sent and b"secretive" not in sent + got


@pytest.mark.parametrize("link", ["tcp", "shm"])
def test_copies_and_nvml_work_with_a_token(tree, plain, station, link):
    server = station()
    env = {"RGPU_TOKEN": server.token("a")}
    native = {"LD_LIBRARY_PATH": str(tree.cpu_device.parent)}
    for case in [name for name in tree.portable_cases() if "cop" in name]:
        command = [tree.program("portable_cases"), case]
        result = run([*tree.through(server, "--transport", link, "-n", "1"), *command], env)
        assert (result.returncode, result.stdout) == (0, run(command, native).stdout), result.stderr
    script = "import pynvml; pynvml.nvmlInit(); print(pynvml.nvmlDeviceGetCount())"
    assert run([*plain.through(server), sys.executable, "-c", script], env).stdout == "1\n"


def test_what_is_overheard_of_a_lease_does_not_open_it(station, tenant, tap):
    server = station("--insecure-data")
    between = tap(server)
    program = tenant(between, "--transport", "tcp", "--insecure-data", token=server.token("a"))
    assert program.take("plain", 1)
    for overheard in between.sent[1:]:
        replay = wire.Channel(
            server, overheard[: len(wire.preamble(wire.SIDE)) + wire.FRAME.size + 32]
        )
        replay.receive()
        assert "does not have the secret" in replay.goodbye()
        replay.close()
    assert len(server.server.workers()) == 1 and program.works()


def test_a_tenant_cannot_see_use_or_release_anothers_lease(station, rgpu):
    server = station()
    ours, theirs = server.token("ours"), server.token("theirs")
    where = ["--server", server.address]
    lease = rgpu("request", *where, token=ours).stdout.strip()
    assert lease not in rgpu("smi", "--json", *where, token=theirs).stdout
    for words in (["client", *where, "--lease", lease, "--", "true"], ["release", *where]):
        assert "you hold no lease" in rgpu(*words, token=theirs).stderr

    # The server refuses too, when a client does not look first. These are Join, Release and Order.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    named = b"\x0e\x0a\x0c" + lease.encode()
    for request, reason in (
        (b"\x1a" + named, "has no lease"),
        (b"\x2a" + named, "has no lease"),
        (b"\x3a\x02\x08\x02", "only the administrator"),
    ):
        channel = wire.Channel(server, wire.preamble(wire.SECURE_CONTROL))
        channel.stream.close()
        channel.socket = context.wrap_socket(channel.socket)
        channel.stream = channel.socket.makefile("rb")
        size = bytes([len(theirs) % 128 + 128, len(theirs) // 128])
        channel.send(wire.CONTROL_FRAME, request + b"\x7a" + size + theirs.encode())
        assert reason in channel.goodbye()
        channel.close()
    assert rgpu("client", "--", "true", token=ours).returncode == 0


def test_a_tenant_cannot_use_anothers_handles_or_addresses(plain, station, launch):
    server = station()
    script = """
import sys
from cuda.bindings import driver as d
d.cuInit(0)
d.cuCtxSetCurrent(d.cuDevicePrimaryCtxRetain(0)[1])
if len(sys.argv) == 1:
    print(int(d.cuMemAlloc(64)[1]), int(d.cuStreamCreate(0)[1]), flush=True)
    input()
else:
    print(int(d.cuMemcpyDtoH(bytearray(64), int(sys.argv[1]), 64)[0]))
    print(int(d.cuStreamSynchronize(d.CUstream(int(sys.argv[2])))[0]))
"""
    words = [*plain.through(server), sys.executable, "-c", script]
    owner = launch(words, ready=False, env=os.environ | {"RGPU_TOKEN": server.token("ours")})
    values = owner.stdout.readline().split()
    assert run([*words, *values], {"RGPU_TOKEN": server.token("theirs")}).stdout == "1\n400\n"


@pytest.mark.parametrize("users", ["own", "shared"])
@pytest.mark.parametrize("kind", ["memory", "event"])
def test_an_ipc_handle_opens_only_within_its_tenant(station, tenant, kind, users):
    without_root = ["setpriv", "--bounding-set", "-setuid"] if os.geteuid() == 0 else []
    server = station(prefix=without_root if users == "shared" else [])
    ours, theirs = server.token("ours"), server.token("theirs")
    owner = tenant(server, token=ours)
    assert owner.take("plain", 2) and owner.works(9)
    handle = owner.ask(f"give {kind}")[1]
    assert tenant(server, token=theirs).ask(f"open {kind} {handle}")[0] in (1, 400)
    assert (
        tenant(server, token=ours).ask(f"open {kind} {handle}") == [0, 9][: 1 + (kind == "memory")]
    )
    assert users == "own" or "workers run as rgpud's own user" in server.log()


def test_a_tenant_gets_nothing_from_anothers_cache(tree, station, rgpu, tmp_path):
    def mib_sent(token):
        words = ["--server", server.address, "--transport", "tcp", "--stats", tmp_path / "stats"]
        assert (
            rgpu("run", *words, "--", tree.program("tenant"), "module 0 20", token=token).stdout
            == "0\n"
        )
        return json.loads((tmp_path / "stats").read_text())["bytes_sent"] >> 20

    server = station("--cache", tmp_path / "cache")
    ours, theirs = server.token("ours"), server.token("theirs")
    first, again, other = mib_sent(ours), mib_sent(ours), mib_sent(theirs)
    assert first == other > 5 and again == 0
    for name in ("ours", "theirs"):
        assert stat.S_IMODE((tmp_path / "cache/v1" / name).stat().st_mode) == 0o700


def test_each_tenants_workers_have_a_user_and_no_privileges(station, tenant, root):
    server = station()
    users = []
    for name in ("a", "b", "a"):
        before = set(server.server.workers())
        assert tenant(server, token=server.token(name)).take("plain", 1)
        [worker] = set(server.server.workers()) - before
        lines = Path(f"/proc/{worker}/status").read_text().splitlines()
        status = {line.split(":")[0]: line.split()[1:] for line in lines}
        [user] = set(status["Uid"] + status["Gid"])
        users.append(user)
        assert (status["Groups"], int(*status["CapPrm"], 16), status["NoNewPrivs"]) == (
            [],
            0,
            ["1"],
        )
        as_user = ["setpriv", "--reuid", user, "--regid", user, "--clear-groups", "cat"]
        for secret in (f"/proc/{worker}/maps", server.state / "identity"):
            assert "Permission denied" in run([*as_user, secret]).stderr
    assert users[0] == users[2] != users[1] and "0" not in users


def test_a_worker_can_open_only_its_leases_device_files(spied, tenant, root, isolated):
    own_dev = """mount -t tmpfs none /dev; mknod -m 666 /dev/null c 1 3
        for gpu in 0 1 2; do mknod -m 666 /dev/nvidia$gpu c 1 5; done; exec "$@" """
    server, _ = spied(prefix=["unshare", "--mount", "sh", "-ec", own_dev, "-"])
    assert tenant(server, "--filter", "device.id=1", token=server.token("a")).take("plain", 1)
    [worker] = server.server.workers()
    as_it = [
        "nsenter",
        "--target",
        str(worker),
        "--mount",
        "--setuid",
        "60600",
        "--setgid",
        "60600",
    ]
    opened = [run([*as_it, "head", "-c1", f"/dev/nvidia{minor}"]).stdout for minor in range(3)]
    assert opened == ["\0", "", ""]
