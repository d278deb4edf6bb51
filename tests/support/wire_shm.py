"""The shared-memory link, written out again by hand, as wire.py is for TCP."""

import fcntl
import mmap
import os
import socket
import struct
import time

from support import wire

SHM, FINISHED, SET_UP = 4, 14, 15
RING_BYTES = (1 << 20, 1 << 20, 256 << 10, 64 << 10)
FIRST_REGION = 4 << 20
FILE_BYTES = 8 << 20


class Ring:
    """One direction. This end never sleeps, and always wakes the other."""

    def __init__(self, memory, index, writes):
        self.memory, self.size, self.position = memory, RING_BYTES[index], 0
        self.start = 4096 + sum(RING_BYTES[:index])
        self.own, self.other = (512 * index + at for at in ((0, 256) if writes else (256, 0)))
        self.socket, self.far_socket = socket.socketpair()

    def advance(self, count):
        """The tests never go round a ring."""
        place = slice(self.start + self.position, self.start + self.position + count)
        self.position += count
        assert self.position <= self.size
        return place

    def positions(self):
        return memoryview(self.memory).cast("Q")

    def sendall(self, data):
        self.memory[self.advance(len(data))] = data
        self.positions()[self.own // 8] = self.position
        self.socket.send(b"\0")

    def read(self, count):
        deadline = time.monotonic() + 15
        while self.positions()[self.other // 8] < self.position + count:
            assert time.monotonic() < deadline
            time.sleep(0.001)
        return self.memory[self.advance(count)]


class Channel(wire.Channel):
    def __init__(self, out, back):
        self.socket, self.stream, self.sent = out, back, 0
        self.finished = []

    def receive(self):
        kind, body, bulk = super().receive()
        if kind != FINISHED:
            return kind, body, bulk
        self.finished += memoryview(body).cast("Q").tolist()
        return self.receive()

    def close(self):
        self.socket.socket.close()
        self.stream.socket.close()


class Client(wire.Client):
    """`memory` is the shared file."""

    def __init__(self, server, path):
        with_lease = wire.Client(server)
        with_lease.commands.close()
        with_lease.side.close()
        self.control = with_lease.control

        file = os.memfd_create("test", os.MFD_ALLOW_SEALING)
        os.ftruncate(file, FILE_BYTES)
        fcntl.fcntl(file, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
        self.memory = mmap.mmap(file, FILE_BYTES)
        rings = [Ring(self.memory, index, writes=index % 2 == 0) for index in range(4)]
        with socket.socket(socket.AF_UNIX) as set_up:
            set_up.connect(str(path))
            set_up.sendall(wire.preamble(SHM, with_lease.lease))
            socket.send_fds(set_up, [b"\0"], [file, *(ring.far_socket.fileno() for ring in rings)])
            assert wire.FRAME.unpack(set_up.recv(32, socket.MSG_WAITALL))[1] == SET_UP
        os.close(file)
        for ring in rings:
            ring.far_socket.close()

        self.commands, self.side = Channel(*rings[:2]), Channel(*rings[2:])
        for channel in (self.commands, self.side):
            channel.send(SET_UP, b"proof")
            assert channel.receive() == (SET_UP, b"proof", b"")


def span(address, size):
    return struct.pack("<QQQ", address, size, 0)
