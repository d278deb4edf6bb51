"""A library's calls as a client writes them."""

import contextlib
import struct
import zlib

import pytest
from support import wire

OPEN, CALL, CUBLAS, CUBLAS_LT, NOT_SUPPORTED = 750, 751, 0, 1, 801
DONE, REFUSED = 0, 1
HANDLE = 7 << 32 | 5


def word(value):
    return struct.pack("<BQ", 0, value)


def name(value):
    return struct.pack("<BQ", 1, value)


def block(contents):
    return b"\2" + wire.sized(contents)


def owned(index):
    return struct.pack("<BQ", 3, index)


def question(function, *arguments, major=12):
    """Without a function's name, the arguments are several questions."""
    return struct.pack("<II", zlib.crc32(function.encode()), major) + b"".join(arguments)


@contextlib.contextmanager
def asking(server, library, minor):
    with wire.Client(server) as client:
        context = client.open_context()
        opening = struct.pack("<7i", library, 12, minor, 0, 0, -1, -1) + wire.sized(b"") + b"\1"
        assert client.call(OPEN, opening, context)[:2] == (0, wire.sized(b"") + bytes(4))

        def call(function, *arguments, major=12):
            asked = question(function, *arguments, major=major)
            result, outputs, _ = client.call(CALL, wire.sized(asked) + b"\1", context)
            return result or outputs[4:-4]

        yield call


@pytest.fixture
def ask(server):
    with asking(server, CUBLAS, 4) as call:
        yield call


def done(status, results=b""):
    return struct.pack("<BQ", DONE, status) + results


def test_names_words_and_blocks(ask):
    assert ask("cublasCreate_v2", name(HANDLE)) == done(0)
    assert ask("cublasSetSmCountTarget", name(HANDLE), word(3)) == done(0)
    assert ask("cublasSetSmCountTarget", name(HANDLE), word(2**64 - 1)) == done(7)
    assert ask("cublasGetSmCountTarget", name(HANDLE), block(bytes(4))) == done(0, b"\3\0\0\0")
    assert ask("cublasGetStatusName", word(0)) == b"\0" + wire.sized(b"CUBLAS_STATUS_SUCCESS")
    assert ask("cublasDestroy_v2", name(HANDLE)) == done(0)
    assert ask("cublasDestroy_v2", name(HANDLE)) == bytes([REFUSED, 1]) + wire.sized(b"")
    assert ask("cublasOfALaterRelease") == NOT_SUPPORTED


def test_several_questions_are_run_until_one_fails(ask):
    def several(*questions):
        return ask("", *map(wire.sized, questions))

    assert ask("cublasCreate_v2", name(HANDLE)) == done(0)
    values = [struct.pack("<BH", 5, 3), word(2**64 - 1), word(4)]
    reply = several(*(question("cublasSetSmCountTarget", name(HANDLE), one) for one in values))
    assert reply == bytes([DONE]) + wire.sized(done(0)) + wire.sized(done(7))
    assert ask("cublasGetSmCountTarget", name(HANDLE), block(bytes(4))) == done(0, b"\3\0\0\0")
    assert several(question("")) == NOT_SUPPORTED


def test_no_word_becomes_a_handle_or_a_pointer(ask):
    assert ask("cublasCreate_v2", name(HANDLE)) == done(0)
    for arguments in [(word(4096), block(bytes(4))), (name(HANDLE), word(4096))]:
        reply = ask("cublasGetSmCountTarget", *arguments)
        assert reply[0] == REFUSED and b"differ about its argument" in reply


def test_the_worker_knows_a_structs_pointer_mode_itself(serve, spy_folder):
    folder = spy_folder("lt", "libcublasLt.so.12.1.0", "libcublas.so.12.1.0")
    with asking(serve("--device", "cpu", "--library-path", folder), CUBLAS_LT, 1) as ask:

        def index_after(function, *arguments):
            reply = ask(f"cublasLtMatmulDesc{function}", *arguments)
            assert reply.startswith(done(0))
            return int.from_bytes(reply[-8:], "little")

        def multiply(index, layout=None):
            """With an address for alpha, which the library follows unless it is the device's."""
            operands = [word(4096), word(0), layout or word(0), *[word(0)] * 11]
            return ask("cublasLtMatmul", word(0), owned(index), *operands)

        on_host = index_after("Init_internal", owned(0), word(256), word(68), word(0))
        mode = (word(2), block(struct.pack("i", 1)), word(4))
        on_device = index_after("SetAttribute", owned(on_host), *mode)
        assert multiply(on_device) == done(0)
        assert b"differ about its argument 3" in multiply(on_host)
        bad_argument = bytes([REFUSED, 0]) + wire.sized(b"")
        assert multiply(on_device + 1) == multiply(on_device, owned(on_host)) == bad_argument


@pytest.mark.parametrize(
    ("arguments", "major", "complaint"),
    [([name(HANDLE)], 13, "before it is opened"), ([name(0)], 12, "not free"), ([b"\1"], 12, "")],
)
def test_a_malformed_call_ends_the_connection(ask, arguments, major, complaint):
    with pytest.raises(wire.Refused, match=complaint or None):
        ask("cublasCreate_v2", *arguments, major=major)
