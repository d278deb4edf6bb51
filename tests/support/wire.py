"""A client of the wire, written out again by hand."""

import functools
import os
import socket
import struct

from support.tree import tree_under_test

CONTROL, COMMANDS, SIDE = 1, 2, 3
GOODBYE, CONTROL_FRAME, COMMANDS_FRAME, REPLY, DELIVERY, HOST_CALL = range(6)
PACKED_COMMANDS, RECORD_DONE, RECORD_UNWATCHED, EVENT_TIMES = range(28, 32)
NAMING = 16
PING, PONG, LATE_BYTES, HOST_DONE = 7, 8, 12, 13
FRAME = struct.Struct("<HHIIIQQ")
PREAMBLE, BUILD_ID = struct.Struct("<4sHH16sQ16s"), struct.Struct("<Q24s")
ALONE, WITH_BUILD_ID = 1, 2
SECURE_CONTROL = 7
LOOK = b"\x32\x00"  # Request { look {} }
COMMAND = struct.Struct("<IHHIBBBBIIQ")


class Refused(Exception):
    pass


@functools.cache
def identity():
    """The digest of the wire of the tree under test, as its server tells it."""
    with tree_under_test().serve("--device", "cpu") as server:
        control = Channel(server, preamble(CONTROL))
        control.send(CONTROL_FRAME, LOOK)
        tag, digest = struct.unpack("<BQ", control.receive()[1][-9:])
        control.close()
    assert tag == 0x71  # Response.server_wire
    return digest


def preamble(purpose, lease=bytes(16), connection=0, key=bytes(16), form=None):
    """With what follows it. By default that is this build's id, except on a control connection."""
    form = form or (ALONE if purpose in (CONTROL, SECURE_CONTROL) else WITH_BUILD_ID)
    build = BUILD_ID.pack(identity(), b"by hand") if form == WITH_BUILD_ID else b""
    return PREAMBLE.pack(b"RGPU", form, purpose, lease, connection, key) + build


def read_preamble(read):
    """For relays: a connection's preamble, with what follows it."""
    start = read(PREAMBLE.size)
    return start + (read(BUILD_ID.size) if start[4:5] == bytes([WITH_BUILD_ID]) else b"")


def command(call, arguments=b"", context=0, waits=1, lane=1):
    size = COMMAND.size + len(arguments)
    return COMMAND.pack(size, call, 0, lane, waits, 1, 0, 0, 0, 0, context) + arguments


def sized(data):
    return struct.pack("<I", len(data)) + data


class Channel:
    def __init__(self, server, first_bytes):
        self.socket = socket.create_connection(("127.0.0.1", server.port), timeout=15)
        self.stream = self.socket.makefile("rb")
        self.sent = 0
        self.socket.sendall(first_bytes)

    def send(self, kind, body=b"", bulk=b""):
        self.sent += 1
        self.socket.sendall(
            FRAME.pack(1, kind, len(body), len(bulk), 0, self.sent, 0) + body + bulk
        )

    def receive(self):
        _, kind, body, bulk, *_ = FRAME.unpack(self.stream.read(FRAME.size))
        return kind, self.stream.read(body), self.stream.read(bulk)

    def goodbye(self):
        kind, body, _ = self.receive()
        assert kind == GOODBYE
        return body.decode()

    def close(self):
        self.stream.close()
        self.socket.close()


class Client:
    """A lease, and one process's channels under it."""

    def __init__(self, server):
        self.control = Channel(server, preamble(CONTROL))
        # Request { lease { client_wire } }
        self.control.send(CONTROL_FRAME, b"\x0a\x09\x39" + struct.pack("<Q", identity()))
        response = self.control.receive()[1]
        start = response.index(b"\x0a\x10", 1) + 2  # Lease.key
        self.lease = response[start : start + 16]
        process = (self.lease, 7, os.urandom(16))
        self.commands = Channel(server, preamble(COMMANDS, *process))
        self.side = Channel(server, preamble(SIDE, *process))

    def call(self, number, arguments=b"", context=0, bulk=b""):
        """The result, the outputs, and the bytes delivered on the way."""
        self.commands.send(COMMANDS_FRAME, command(number, arguments, context), bulk)
        delivered = b""
        while True:
            kind, body, data = self.commands.receive()
            if kind == REPLY:
                return struct.unpack_from("<i", body, 4)[0], body[8:], delivered
            if kind == GOODBYE:
                raise Refused(body.decode())
            assert kind in (DELIVERY, NAMING, HOST_CALL, RECORD_DONE, RECORD_UNWATCHED, EVENT_TIMES)
            if kind == HOST_CALL:  # a notification that the client has registered for
                self.side.send(HOST_DONE, body[:8])
            delivered += data

    def open_context(self):
        context = 1 << 32
        assert self.call(1, b"\1\1")[0] == 0
        assert self.call(13, struct.pack("<iQ", 0, context))[0] == 0
        return context

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for channel in (self.commands, self.side, self.control):
            channel.close()
