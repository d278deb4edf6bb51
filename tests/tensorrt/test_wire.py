"""A client written by hand, which sends TensorRT's messages."""

import random
import re
import struct

import pytest
from support import wire

CALL_NUMBER = 700
OPEN, CALL, ANSWER, TAKE, DESCRIBE, MAKE, WRITE, ADOPT, READ, DROP, VARIABLES = range(11)
LIBRARY, CREATOR, LONG, AHEAD = range(11, 15)
DONE, CALLBACK, NOTICE, REFUSED = range(4)
LOGGER = 0x1234


class Client(wire.Client):
    def open(self, release):
        self.context = self.open_context()
        numbers = [int(number) for number in release.split(".")]
        outcome, rest = self.ask(struct.pack("<B3iQ3B", OPEN, *numbers, 1, 0, 0, 0))
        assert outcome == DONE
        [size] = struct.unpack_from("<I", rest)
        table, notes = rest[4 : 4 + size].decode(), rest[8 + size :].decode()
        assert table.startswith(f"format 1\nrelease {release}\n")
        self.classes = re.findall(r"^class (\w+)", table, re.MULTILINE)
        self.methods = re.findall(r"^\d+ (~|\w+)", table, re.MULTILINE)
        self.methods += re.findall(r"^function (\w+)", notes, re.MULTILINE)
        self.version = numbers[0] * 10000 + numbers[1] * 100 + numbers[2]

    def ask(self, question):
        result, reply, _ = self.call(CALL_NUMBER, wire.sized(question) + b"\1", self.context)
        assert result == 0 and reply[-4:] == struct.pack("<i", -1)
        return reply[4], reply[5:-4]

    def method(self, name, subject, arguments=b""):
        return self.ask(struct.pack("<BHQ", CALL, self.methods.index(name), subject) + arguments)

    def create_runtime(self):
        """Its name, and what it logged."""
        arguments = struct.pack("<QHi", LOGGER, self.classes.index("ILogger"), self.version)
        outcome, rest = self.method("createInferRuntime_INTERNAL", 0, arguments)
        logged = b""
        while outcome == CALLBACK:
            method, _, logger, _, size = struct.unpack_from("<HHQiI", rest)
            assert (self.methods[method], logger, size) == ("log", LOGGER, len(rest) - 20)
            logged += rest[20:]
            outcome, rest = self.ask(bytes([ANSWER, 1]))
        name, kind, owner = struct.unpack("<QHQ", rest)
        assert (outcome, self.classes[kind], owner) == (DONE, "IRuntime", 0)
        return name, logged


@pytest.fixture
def client(trt_server, bindings):
    with Client(trt_server) as opened:
        opened.open(bindings.release)
        yield opened


def test_a_client_of_the_first_release_is_served(client):
    assert client.method("getInferLibVersion", 0) == (DONE, struct.pack("<i", client.version))
    runtime, logged = client.create_runtime()
    assert b"double" in logged
    assert client.method("setDLACore", runtime, struct.pack("<i", 3)) == (DONE, b"")
    assert client.method("getDLACore", runtime) == (DONE, struct.pack("<i", 3))

    assert client.ask(struct.pack("<BQQQ", MAKE, 7, runtime, 5)) == (DONE, b"")
    assert client.ask(struct.pack("<BQQ", WRITE, 7, 0) + b"hello") == (DONE, b"")
    assert client.ask(struct.pack("<BQQ", READ, 7, 2)) == (DONE, b"llo")
    assert client.ask(struct.pack("<BQ", DROP, 7)) == (DONE, b"")
    assert client.ask(struct.pack("<BQQ", READ, 7, 0))[0] == REFUSED


def test_a_wrong_object_or_a_path_is_refused(client):
    runtime, _ = client.create_runtime()
    for (outcome, words), reason in (
        (client.method("getDLACore", runtime + 1), b"destroyed"),
        (client.method("getNbIOTensors", runtime), b"no such method"),
        (client.ask(struct.pack("<BQ", DESCRIBE, runtime)), b"no execution context"),
        (client.method("loadRuntime", runtime, wire.sized(b"/lib/libm.so.6\0")), b"has no libm"),
        (client.ask(struct.pack("<BQQQ", MAKE, 1, runtime, 1 << 50)), b"memory"),
        (client.ask(struct.pack("<BQ", AHEAD + 1, 0)), b"no such question"),
    ):
        assert outcome == REFUSED and reason in words


def test_a_buffer_that_differs_from_its_size_ends_the_connection(client):
    runtime, _ = client.create_runtime()
    arguments = b"\1\0" + wire.sized(b"short") + struct.pack("<Q", 1 << 20)
    with pytest.raises(wire.Refused, match="differs from its count"):
        client.method("deserializeCudaEngine", runtime, arguments)


def test_questions_that_are_cut_short_crash_no_worker(trt_server, bindings):
    draw = random.Random(0)
    for ask in (*range(CALL, DROP + 1), LIBRARY, CREATOR, LONG, AHEAD):
        with Client(trt_server) as client, pytest.raises(wire.Refused):
            client.open(bindings.release)
            client.ask(bytes([ask]) + (b"" if ask == TAKE else draw.randbytes(1)))
    assert "signal" not in trt_server.log()
