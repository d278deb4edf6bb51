"""Wire version 1, written out again by hand: a client that no later release may stop serving."""

import os
import socket
import struct

CONTROL, COMMANDS, SIDE = 1, 2, 3
GOODBYE, CONTROL_FRAME, COMMANDS_FRAME, REPLY, DELIVERY, HOST_CALL = range(6)
NAMING = 16
PING, PONG, LATE_BYTES, HOST_DONE = 7, 8, 12, 13
FRAME = struct.Struct("<HHIIIQQ")
COMMAND = struct.Struct("<IHHIBBBBIIQ")


class Refused(Exception):
    pass


def preamble(purpose, lease=bytes(16), connection=0, key=bytes(16), version=1):
    return struct.pack("<4sHH16sQ16s", b"RGPU", version, purpose, lease, connection, key)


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
        self.control.send(CONTROL_FRAME, b"\x0a\x00")  # Request { lease {} }
        response = self.control.receive()[1]
        start = response.index(b"\x0a\x10", 1) + 2  # Lease.key
        self.lease = response[start : start + 16]
        identity = (self.lease, 7, os.urandom(16))
        self.commands = Channel(server, preamble(COMMANDS, *identity))
        self.side = Channel(server, preamble(SIDE, *identity))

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
            assert kind in (DELIVERY, NAMING, HOST_CALL)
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
