"""Slow handshakes and floods, while others are served."""

import contextlib
import resource
import socket
import time

import pytest
from support import wire
from support.pool import resident_mb
from support.tree import children, cpu_seconds_in, eventually

pytestmark = pytest.mark.one_thread


@pytest.fixture
def connect():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
    with contextlib.ExitStack() as sockets:

        def to(port, first_bytes=b""):
            made = socket.create_connection(("127.0.0.1", port), 20, ("127.0.0.2", 0))
            with contextlib.suppress(ConnectionError):
                sockets.enter_context(made).sendall(first_bytes)
            return made

        yield to
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_idle_handshakes_are_bounded_and_keep_nobody_out(tree, plain, station, tenant, connect):
    server = station()
    token = server.token("a")
    for number in range(3000):
        connect(server.port, wire.preamble(7)[: number % 3 * 24])
    assert tenant(server, "--transport", "tcp", "-n", "1", token=token).take("plain", 1)
    assert "limit of 1024 unfinished handshakes" in server.log()
    assert tree != plain or resident_mb(server.server.process.pid) < 50
    assert eventually(lambda: "more connections in that second" in server.log(), 3)
    assert len(server.log().splitlines()) < 1000


def test_a_client_that_asks_and_never_reads_is_dropped(tree, plain, server, tenant, connect):
    flood = connect(server.port, wire.preamble(wire.CONTROL))
    with pytest.raises(ConnectionError):
        for number in range(1, 10_000_000):
            flood.sendall(wire.FRAME.pack(1, wire.CONTROL_FRAME, 2, 0, 0, number, 0) + wire.LOOK)
    assert tree != plain or resident_mb(server.process.pid) < 50
    assert tenant(server).take("plain", 1)


def test_the_metrics_port_outlasts_idle_and_endless_requests(station, connect):
    server = station("--metrics", "127.0.0.1:0")
    port = int(server.metrics_address.rpartition(":")[2])
    for number in range(200):
        connect(port, b"GET /" + b"x" * (number % 2 * 20000))
    start = time.monotonic()
    assert server.get("/healthz") == "ok\n"
    assert time.monotonic() - start < 3
    assert connect(port, b"\x16\x03\x01\n\n").recv(99).startswith(b"HTTP/1.1 400")


@pytest.mark.plain_only
def test_a_lazy_lease_rests_while_it_lacks_descriptors(server, tenant):
    program = tenant(server, "--lazy", "-m", "64")
    rgpu = program.process.pid
    assert eventually(lambda: children(rgpu), 10)
    limits = resource.prlimit(rgpu, resource.RLIMIT_NOFILE)
    resource.prlimit(rgpu, resource.RLIMIT_NOFILE, (3, limits[1]))
    program.tell("devices")
    assert cpu_seconds_in(1, [rgpu]) < 0.2
    resource.prlimit(rgpu, resource.RLIMIT_NOFILE, limits)
    assert program.hear()[:3] == [0, 1, 64]
