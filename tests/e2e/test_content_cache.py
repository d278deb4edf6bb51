"""The server's cache of engines and module images."""

import contextlib
import fcntl
import hashlib
import json
import os
import pty
import re
import resource
import socket
import struct
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import wire
from support.tree import Listener, run

MIB = 1 << 20
OFFER, SEND, KEEP, SEND_PACKED = 650, 651, 652, 653
OUT_OF_MEMORY = 2


def digest_of(content):
    chunks = (content[at : at + 4 * MIB] for at in range(0, len(content), 4 * MIB))
    return hashlib.sha256(b"".join(hashlib.sha256(chunk).digest() for chunk in chunks)).digest()


def entries(cache):
    return sorted(
        path
        for path in cache.glob("v1/default/*")
        if path.name != "lock" and path.suffix != ".kernels1"
    )


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def caching(serve, cache):
    return lambda *flags: serve("--device", "cpu", "--cache", cache, *flags)


@pytest.fixture
def load(tree, tmp_path):
    """Loads an image of about this many KiB, runs its kernel, and gives the figures of --stats."""

    def measure(server, kib, case="padded_module", link="tcp", env=None):
        path = tmp_path / f"stats-{threading.get_ident()}.json"
        through = tree.through(server, "--transport", link, "--stats", path)
        result = run([*through, tree.program("remote_cases"), case, str(kib)], env)
        assert (result.returncode, result.stderr) == (0, "")
        return json.loads(path.read_text())

    return measure


@pytest.fixture
def travels(load):
    return lambda *arguments, **options: load(*arguments, **options)["bytes_sent"] > 1e6


class Relay:
    """Stands before a server. It stalls at the first bulk frame."""

    def __init__(self, server, stall):
        self.port, self.stall = server.port, stall
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 << 10)
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.start(self.accept)

    @staticmethod
    def start(job, *arguments):
        def until_closed():
            with contextlib.suppress(OSError):
                job(*arguments)

        threading.Thread(target=until_closed, daemon=True).start()

    def accept(self):
        while True:
            client = self.listener.accept()[0]
            server = socket.create_connection(("127.0.0.1", self.port))
            self.start(self.forward, client, server)
            self.start(self.back, server, client)

    def forward(self, client, server):
        with client.makefile("rb") as stream:
            server.sendall(wire.read_preamble(stream.read))
            while header := stream.read(wire.FRAME.size):
                _, _, size, bulk, *_ = wire.FRAME.unpack(header)
                body = stream.read(size)
                if bulk:
                    time.sleep(self.stall)
                    self.stall = 0
                server.sendall(header + body + stream.read(bulk))
        server.shutdown(socket.SHUT_WR)

    @staticmethod
    def back(server, client):
        with server, client:
            while data := server.recv(MIB):
                client.sendall(data)
            client.shutdown(socket.SHUT_WR)

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()


@pytest.mark.parametrize(
    "case", ["padded_module", "padded_library_without_a_context", "padded_link"]
)
def test_a_second_start_sends_a_hash(caching, travels, case):
    assert travels(caching(), 5000, case)
    assert not travels(caching(), 5000, case)


def test_every_link_and_mode_shares_the_cache(caching, travels, transport, mode):
    server = caching()
    assert travels(server, 1500, link=transport[1], env=mode)
    assert not travels(server, 1500, link=transport[1], env=mode)


def test_a_module_is_packed_on_tcp_and_kept_unpacked(caching, load, cache):
    assert load(caching(), 5000, "repetitive_module")["bytes_sent"] < 200_000
    [entry] = entries(cache)
    assert entry.stat().st_size > 5000 << 10


def test_an_entry_is_the_content_under_its_digest(caching, load, cache):
    load(caching(), 9000)
    [entry] = entries(cache)
    assert entry.name == digest_of(entry.read_bytes()).hex()
    assert entry.parent.stat().st_mode & 0o077 == 0


def test_only_a_large_image_costs_a_round_trip_and_no_piece_does(caching, load, cache):
    server = caching()
    tiny = load(server, 0)["round_trips"]
    assert load(server, 900)["round_trips"] == tiny
    assert entries(cache) == []
    assert [load(server, 9000)["round_trips"] for _ in range(2)] == [tiny + 1] * 2


def test_pieces_do_not_wait_without_a_context_either(caching, load):
    server = caching()
    trips = [
        load(server, kib, "padded_library_without_a_context")["round_trips"]
        for kib in (0, 900, 9000)
    ]
    assert trips == [trips[0], trips[0], trips[0] + 1]


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:-9] + b"#" + data[-8:], lambda data: data[:-1], lambda _: b""],
    ids=["changed", "short", "empty"],
)
def test_a_damaged_entry_is_sent_again_and_mended(caching, travels, cache, damage):
    server = caching()
    travels(server, 1500)
    [entry] = entries(cache)
    whole = entry.read_bytes()
    entry.write_bytes(damage(whole))
    assert travels(server, 1500)
    assert f"{entry} is damaged" in server.log()
    assert entry.read_bytes() == whole


def test_a_full_disk_costs_only_the_bytes(tree, travels, cache):
    cache.mkdir()
    small = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs -o size=2m none "$0" && exec "$@"']
    if (denied := run([*small, cache, "true"])).returncode != 0:
        pytest.skip(f"cannot mount a small file system: {denied.stderr}")
    flags = ["--listen", "127.0.0.1:0", "--device", "cpu", "--cache", cache]
    with Listener([*small, cache, tree.rgpud, *flags]) as server:
        assert [travels(server, 3000) for _ in range(2)] == [True, True]
        assert "No space left on device. Make room there" in server.log()
        assert [travels(server, 1500) for _ in range(2)] == [True, False]


def test_a_limit_on_file_sizes_does_not_kill_the_worker(caching, travels, cache):
    server = caching()
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (2 * MIB, 2 * MIB))
    assert travels(server, 3000)
    assert "File too large" in server.log()
    assert entries(cache) == []


def test_the_least_recently_used_goes_first(caching, travels, cache):
    server = caching("--cache-size", "4")
    first, second, third, too_large = 1500, 1501, 1502, 4200
    order = [first, second, first, third, too_large, first, third, second]
    sent = [True, True, False, True, True, False, False, True]
    assert [travels(server, kib) for kib in order] == sent
    assert sum(entry.stat().st_size for entry in entries(cache)) <= 4 * MIB


def test_a_dead_writers_part_goes_and_a_live_ones_counts(caching, travels, cache):
    server = caching("--cache-size", "4")
    folder = cache / "v1/default"
    folder.mkdir(parents=True)
    (folder / "notes").write_text("the administrator's")
    with (folder / f"{'0' * 64}.part").open("wb") as part:
        part.truncate(3 * MIB)
        fcntl.flock(part, fcntl.LOCK_EX)
        assert [travels(server, 1500) for _ in range(2)] == [True, True]
    assert [travels(server, 1500) for _ in range(2)] == [True, False]
    assert [len(path.name) for path in entries(cache)] == [64, len("notes")]


def test_workers_share_the_cache_at_once(caching, load, cache):
    server = caching("--cache-size", "4")
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda kib: load(server, kib), [1500, 1501, 1502] * 2))
    kept = {entry.name: entry.read_bytes() for entry in entries(cache)}
    assert 0 < sum(map(len, kept.values())) <= 4 * MIB
    assert list(kept) == [digest_of(content).hex() for content in kept.values()]
    assert "warning" not in server.log()


def test_size_0_turns_it_off(caching, travels, cache):
    server = caching("--cache-size", "0")
    assert [travels(server, 1500) for _ in range(2)] == [True, True]
    assert not cache.exists()


def test_a_private_server_caches_in_the_users_folder(tree, tmp_path):
    program = ["--device", "cpu", "--", tree.program("remote_cases"), "padded_module", "1500"]
    home = {"RGPU_CACHE": "", "XDG_CACHE_HOME": "", "HOME": str(tmp_path)}
    for flags, env, folder in [
        ([], home, ".cache/rgpu"),
        ([], home | {"XDG_CACHE_HOME": str(tmp_path / "xdg")}, "xdg/rgpu"),
        (["--cache", "named", "--cache-size", "2"], home, "named"),
    ]:
        run([tree.rgpu, "run", "--local", *flags, *program], env, cwd=tmp_path, check=True)
        assert len(entries(tmp_path / folder)) == 1


def test_a_long_upload_shows_progress_on_a_terminal_only(tree, caching, load):
    server = caching("--cache-size", "0")
    with contextlib.closing(Relay(server, stall=0.7)) as slow:
        load(slow, 12 << 10)
    ours, terminal = pty.openpty()
    with contextlib.closing(Relay(server, stall=0.7)) as slow, open(ours, "rb", 0) as screen:
        program = [tree.program("remote_cases"), "padded_module", str(12 << 10)]
        command = [*tree.through(slow, "--transport", "tcp"), *program]
        assert subprocess.check_output(command, stderr=terminal, timeout=60) == b"passed\n"
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):
            while more := screen.read(4096):
                shown += more
    assert re.fullmatch(rb"(\rrgpu: sending a module: \d+ of 12 MiB \(\d+%\))+\r\n", shown)
    assert shown.count(b"%") > 1
    assert b"(100%)" in shown


def offer(client, size, digest):
    result, outputs, _ = client.call(OFFER, struct.pack("<Q", size) + wire.sized(digest) + b"\1\1")
    return result or ("found" if struct.unpack("<iQ", outputs)[0] else "wanted")


def test_content_is_not_kept_under_another_contents_hash(caching, cache):
    server = caching()
    content, other = b"an engine", b"a forgery"
    with wire.Client(server) as client:
        client.open_context()
        for sent, kept in [(other, []), (content, [content])]:
            assert offer(client, len(content), digest_of(content)) == "wanted"
            assert client.call(SEND, struct.pack("<Q", 0) + wire.sized(b""), bulk=sent)[0] == 0
            assert client.call(KEEP, wire.sized(digest_of(content)))[0] == 0
            assert [entry.read_bytes() for entry in entries(cache)] == kept
        assert offer(client, len(content), digest_of(content)) == "found"
        with pytest.raises(wire.Refused, match="out of place"):
            client.call(SEND, struct.pack("<Q", 1) + wire.sized(b"x"))
    assert "does not match the hash" in server.log()


def test_a_packed_piece_is_an_lz4_block(caching, cache):
    content, packed = b"a" * 20 + b"bcdef", b"\x1fa\1\0\0\x50bcdef"
    with wire.Client(caching()) as client:
        client.open_context()
        assert offer(client, len(content), digest_of(content)) == "wanted"
        assert client.call(SEND_PACKED, struct.pack("<Q", 0) + wire.sized(b""), bulk=packed)[0] == 0
        assert client.call(KEEP, wire.sized(digest_of(content)))[0] == 0
        assert [entry.read_bytes() for entry in entries(cache)] == [content]
        with pytest.raises(wire.Refused, match="does not decompress"):
            client.call(SEND_PACKED, struct.pack("<Q", 0) + wire.sized(b""), bulk=packed[:-1])


def test_content_beyond_the_servers_memory_is_an_error(caching):
    with wire.Client(caching()) as client:
        client.open_context()
        for size in (1 << 46, (1 << 64) - 1):
            assert offer(client, size, b"") == OUT_OF_MEMORY
        assert offer(client, 0, b"") == "wanted"


@pytest.mark.parametrize(
    ("flags", "env", "complaint"),
    [
        (["--cache", "file/cache"], {}, "cannot keep a cache in file/cache: Not a directory"),
        (["--cache-size", "-1"], {}, "--cache-size takes a number of MiB, not '-1'"),
        (["--cache-size", "4G"], {}, "--cache-size takes a number of MiB, not '4G'"),
        ([], {"RGPU_CACHE_SIZE": "much"}, "RGPU_CACHE_SIZE is 'much'"),
    ],
)
def test_a_bad_setting_stops_the_start(tree, tmp_path, flags, env, complaint):
    (tmp_path / "file").touch()
    command = [tree.rgpud, "--listen", "127.0.0.1:0", "--device", "cpu", *flags]
    result = run(command, env, cwd=tmp_path)
    assert result.returncode == 1
    assert complaint in result.stderr


def test_a_later_start_gets_its_kernels_with_each_load(caching, cache, load):
    server = caching()

    def trips(**env):
        return load(server, 1100, "three_padded_libraries", env=env)["round_trips"]

    first, later = trips(), trips()
    assert first - later == 7 + 2  # look-ups of six kernels, and two offers
    assert trips(RGPU_NO_SHORTCUT="prefetch") == first + 5

    for hints in cache.glob("v1/default/*.kernels1"):
        hints.write_bytes(b"\xff\0\nmissing\nfold\nad")
    assert later < trips() < first
    for entry in entries(cache)[1:]:
        entry.unlink()
    assert later < trips()
    assert trips() == later
