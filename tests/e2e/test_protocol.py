"""The server against a hand-written client: ordinary calls, and what breaks the rules."""

import contextlib
import os
import random
import re
import struct

import pytest
from generator import areas, model
from support import wire, wire_shm
from support.headers import driver_signatures
from support.tree import eventually, run

INVALID_VALUE, INVALID_IMAGE, INVALID_HANDLE, NOT_SUPPORTED = 1, 200, 400, 801


@pytest.fixture
def bystander(tree, server, launch):
    """A program that is served before the test's mischief, and must still be served after it."""
    program = launch([*tree.through(server), tree.program("remote_cases"), "holds_the_device", "0"])
    yield
    assert program.communicate("\n") == ("passed\n", "")
    assert (
        run([*tree.through(server), tree.program("remote_cases"), "inference", "1"]).returncode == 0
    )


def test_a_copy_there_and_back_is_served(server):
    data = os.urandom(20_000)
    with wire.Client(server) as client:
        context = client.open_context()
        result, outputs, _ = client.call(53, struct.pack("<BQ", 1, len(data)), context)
        [address] = struct.unpack("<Q", outputs)
        upload = struct.pack("<QQi", address, 0, 1) + wire.sized(b"")
        download = struct.pack("<QQQiQ", address, len(data), 0, 1, 5)
        assert result == client.call(60, upload, context, bulk=data)[0] == 0
        assert client.call(62, download, context) == (0, b"", data)
        client.side.send(wire.PING)
        assert client.side.receive()[0] == wire.PONG


CONTROL = wire.preamble(wire.CONTROL)


@pytest.mark.parametrize(
    ("first_bytes", "reason"),
    [
        (b"GET / HTTP/1.1\r\n\r\n" * 500, "not rgpu's protocol"),
        (wire.preamble(wire.CONTROL, form=3), "no preamble of form 3"),
        (wire.preamble(9, form=wire.ALONE), "no channel of kind 9"),
        (lambda: wire.preamble(wire.COMMANDS, lease=b"x" * 16), "the lease has ended"),
        (CONTROL + wire.FRAME.pack(1, 1, 1 << 31, 0, 0, 1, 0), "over the limit"),
        (CONTROL + wire.FRAME.pack(1, 1, 3, 0, 0, 1, 0) + b"\xff\xff\xff", "not one that rgpud"),
        (b"RGP", "not complete within 5 s"),
    ],
    ids=["garbage", "form", "purpose", "lease", "oversized", "protobuf", "stalled"],
)
def test_a_bad_handshake_ends_with_a_reason(server, bystander, first_bytes, reason):
    channel = wire.Channel(server, first_bytes() if callable(first_bytes) else first_bytes)
    assert reason in channel.goodbye()
    assert channel.stream.read() == b""
    assert reason in server.log()
    channel.close()


def test_a_channel_needs_its_connections_key(server):
    with wire.Client(server) as client:
        first = wire.Channel(server, wire.preamble(wire.COMMANDS, client.lease, 8, b"a" * 16))
        client.open_context()  # by now the server has read it
        second = wire.Channel(server, wire.preamble(wire.SIDE, client.lease, 8, b"b" * 16))
        assert "does not belong" in second.goodbye()
        assert len(server.workers()) == 1
        first.close()
        second.close()


def frame(body, kind=wire.COMMANDS_FRAME, format=1, sequence=1):
    return wire.FRAME.pack(format, kind, len(body), 0, 0, sequence, 0) + body


@pytest.mark.parametrize(
    ("channel", "sent", "reason"),
    [
        ("commands", random.Random(1).randbytes(4096), "unknown format"),
        ("commands", wire.FRAME.pack(1, 2, 1 << 30, 0, 0, 1, 0), "over the limit"),
        ("commands", frame(wire.command(4, b"\1"), format=2), "unknown format 2"),
        ("commands", frame(wire.command(4, b"\1"), sequence=5), "out of sequence"),
        ("commands", frame(b"", kind=99), "type 99"),
        ("commands", frame(bytes(32)), "length of 0"),
        ("commands", frame(wire.command(4, b"\1")[:-1]), "ends before"),
        ("commands", frame(wire.command(4)), "ends before"),
        ("commands", frame(wire.command(4, b"\1\1")), "longer than"),
        ("commands", frame(wire.command(12, b"\1" + wire.sized(b"abc"))), "no end"),
        (
            "commands",
            frame(wire.command(35, struct.pack("<Q", 9) + wire.sized(b""))),
            "out of place",
        ),
        ("commands", frame(wire.command(87, wire_shm.span(0, 0))), "another kind of link"),
        ("side", frame(struct.pack("<Q", 1), kind=wire.HOST_DONE), "was not made"),
        ("side", frame(struct.pack("<QQ", 1, 0), kind=wire.LATE_BYTES), "was not made"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_frame_ends_only_its_worker(server, bystander, channel, sent, reason):
    with wire.Client(server) as client:
        getattr(client, channel).socket.sendall(sent)
        assert reason in client.commands.goodbye()
        assert reason in client.side.goodbye()
        assert eventually(lambda: len(server.workers()) == 1, 5)


def test_what_the_driver_must_not_see_is_an_error(server):
    def load(image, options=b""):
        arguments = struct.pack("<QQ", 2 << 32, 0) + wire.sized(image) + wire.sized(options)
        return client.call(36, arguments, context)[0]

    with wire.Client(server) as client:
        context = client.open_context()
        assert client.call(60000)[0] == NOT_SUPPORTED
        assert client.call(84, struct.pack("<Q", 0x7F0000001000), context)[0] == INVALID_HANDLE
        assert client.call(84, struct.pack("<Q", context), context)[0] == INVALID_HANDLE
        assert load(b".version 7.0 without its NUL") == INVALID_IMAGE
        assert load(struct.pack("<IIQQ", 0x466243B1, 1, 0x1000, 0)) == INVALID_IMAGE
        assert load(struct.pack("<IHHQ", 0xBA55ED50, 1, 16, 1 << 20)) == INVALID_IMAGE
        assert load(b".version 7.0\0", struct.pack("<QQ", 17, 0x1000)) == INVALID_VALUE
        assert client.call(25, b"", context)[0] == 0


def test_a_client_on_shared_memory_is_served(serve, tmp_path):
    def upload(source, ticket=0):
        return client.call(88, device + source + struct.pack("<QiQ", 0, 1, ticket), context)[0]

    server = serve("--device", "cpu", "--socket", tmp_path / "s")
    first, span = wire_shm.FIRST_REGION, wire_shm.span
    with wire_shm.Client(server, tmp_path / "s") as client:
        context = client.open_context()
        device = client.call(53, struct.pack("<BQ", 1, 4096), context)[1]
        assert client.call(86, span(first, 8192) + b"\1", context)[:2] == (0, b"\1\0\0\0")
        client.memory[first + 3 : first + 8] = b"hello"
        assert upload(span(first + 3, 5), ticket=7) == 0
        download = span(first + 5000, 5) + device + struct.pack("<QiQ", 0, 1, 8)
        assert client.call(89, download, context)[0] == 0
        assert client.memory[first + 5000 : first + 5005] == b"hello"
        assert client.commands.finished == [7, 8]

        for outside in (span(0, 8), span(first + 8190, 3), span(first + 1, (1 << 64) - 1)):
            assert upload(outside) == INVALID_VALUE
        assert client.call(86, span(wire_shm.FILE_BYTES, 1) + b"\1", context)[:2] == (0, bytes(4))
        assert client.call(87, span(first, 8192), context)[0] == 0
        assert upload(span(first, 1)) == INVALID_VALUE


WIDE = "size_t CUdeviceptr cuuint64_t unsigned_long_long rgpuTicket CUtexObject CUsurfObject"
SIZES = dict.fromkeys([*WIDE.split(), "CUmemLocation"], 8)
SIZES |= {"unsigned_char": 1, "unsigned_short": 2, "rgpuLaunchShape": 28}

# Calls that end the lane or its context, need an answer, hold a stream, or come in a set order;
# those for regions, which TCP does not have; and those with arrays or larger structs.
NOT_AT_RANDOM = (
    "CloseLane|Primary|HostCall|Late|Stage|Content|LoadModule|RegionSpan|WaitValue|TensorRt|Await|Fetch"
    "|LoadLibrary|rgpuLink|rgpuSet.*Node"
    "| (in|inout|array|fills):|value:(CUipc|rgpu(?!LaunchShape|\\w+Kind))"
)


def random_arguments(draw, kinds, names):
    """Arguments of the right form, with awkward values."""
    numbers = [0, 1, 2, 4, 16, 1000, 1 << 20, (1 << 31) - 1, 1 << 32, (1 << 64) - 1, *names[-6:]]
    for kind, _, name in (word.partition(":") for word in kinds):
        if kind == "creates":
            names.append(len(names) + 1 << 32)
            yield struct.pack("<Q", names[-1])
        elif kind in ("handle", "ends"):
            yield struct.pack("<Q", draw.choice([0, *names[-6:]]))
        elif kind in ("out", "text", "finds"):
            yield bytes([draw.random() < 0.9])
        elif kind in ("string", "bytes", "bulk"):
            yield wire.sized(draw.choice([b"", b"\0", draw.randbytes(31) + b"\0"]))
        elif kind != "bytes_out":
            size = SIZES.get(name, 4)
            yield (draw.choice(numbers).to_bytes(8, "little") * 4)[:size]


@pytest.fixture(scope="module")
def calls():
    """Each as its number, its name, and KIND:TYPE for each argument."""
    lines = [
        f"{call.entry.number} {call.entry.name}"
        + "".join(f" {each.kind}:{each.type.replace(' ', '_')}" for each in call.arguments)
        for call in model.wire_calls(areas.entries(), driver_signatures())
    ]
    return [line.split() for line in lines if not re.search(NOT_AT_RANDOM, line)]


@pytest.mark.parametrize("seed", range(3))
def test_awkward_arguments_crash_no_worker(server, calls, seed):
    draw = random.Random(seed)
    results = []
    for _ in range(40):
        with wire.Client(server) as client, contextlib.suppress(wire.Refused):
            context = client.open_context()
            names = [
                context,
                *struct.unpack("<Q", client.call(53, struct.pack("<BQ", 1, 4096), context)[1]),
            ]
            for number, _, *kinds in draw.choices(calls, k=200):
                arguments = b"".join(random_arguments(draw, kinds, names))
                results.append(client.call(int(number), arguments, context)[0])
    assert len(results) > 500 and {0, INVALID_VALUE, INVALID_HANDLE} <= set(results)
    assert "signal" not in server.log()
