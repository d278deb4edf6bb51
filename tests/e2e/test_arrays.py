"""Arrays, textures and strided copies: their costs, their faults, and their calls on the wire."""

import struct

import pytest
from support import wire, wire_shm
from support.tree import run

INVALID_VALUE, INVALID_HANDLE = 1, 400
HOST, DEVICE, ARRAY, UNIFIED = 1, 2, 3, 4
ROW_BYTES = 1024 * 200


@pytest.mark.parametrize("case", ["rows_with_gaps", "rows_without_gaps"])
@pytest.mark.parametrize("link", ["tcp", "shm"])
def test_strided_copies_cost_no_round_trip_and_only_their_rows(per_step, case, link):
    step = per_step(case, first=1, steps=5, link=link)
    assert step["round_trips"] == 1
    assert ROW_BYTES < step["bytes_sent"] < ROW_BYTES + 1500
    assert ROW_BYTES < step["bytes_received"] < ROW_BYTES + 500
    # A socket copies at each end, both ways. Only rows with gaps are also gathered and scattered,
    # and what is gathered is kept for a resume.
    copies = 0 if link == "shm" else 7 if case == "rows_with_gaps" else 4
    assert step["bytes_copied_by_cpu"] // ROW_BYTES == copies


@pytest.mark.parametrize(
    "case", ["batch_to_pageable_memory", "copies_to_a_peer", "makes_a_texture"]
)
def test_a_step_waits_once(per_step, case):
    assert per_step(case, first=1)["round_trips"] == 1


def test_stale_handles_are_errors(tree, server, mode):
    result = run([*tree.through(server), tree.program("remote_cases"), "uses_stale_arrays"], mode)
    assert (result.returncode, result.stdout, result.stderr) == (0, "passed\n", "")


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("misuses_a_surface 0", "byte 16 of row 0 of slice 0 is outside its surface"),
        ("misuses_a_surface 1", "is not a surface object of this context"),
        ("samples_compressed_blocks", "cannot sample block-compressed"),
    ],
)
def test_the_cpu_device_says_what_it_cannot_do(tree, case, words):
    native = {"LD_LIBRARY_PATH": str(tree.cpu_device.parent)}
    result = run([tree.program("remote_cases"), *case.split()], native)
    assert result.stdout == "passed\n" and words in result.stderr


def end(kind, place, x=0, pitch=0):
    return struct.pack("<8Q", kind, place, x, 0, 0, 0, pitch, 0)


def box(width, height, *offset):
    return struct.pack(f"<{3 + len(offset)}Q", width, height, 1, *offset)


def allocate(client, context):
    return struct.unpack("<Q", client.call(53, struct.pack("<BQ", 1, 64), context)[1])[0]


def upload_rows(client, context, rows, data):
    return client.call(302, rows + struct.pack("<Qi", 0, 1) + wire.sized(data), context)[0]


def test_the_first_layout_of_rows_is_served(server):
    array = 2 << 32
    with wire.Client(server) as client:
        context = client.open_context()
        rows = end(DEVICE, allocate(client, context), x=1, pitch=16)
        descriptor = struct.pack("<QQII", 4, 3, 1, 1)
        assert client.call(310, struct.pack("<QB", array, 1) + descriptor, context)[0] == 0
        assert upload_rows(client, context, rows + box(4, 3, 0), b"abcdef") == 0
        assert upload_rows(client, context, rows + box(4, 3, 6), b"ghijkl") == 0
        assert client.call(300, end(ARRAY, array) + rows + box(4, 3) + bytes(8), context)[0] == 0
        download = end(ARRAY, array, x=1) + box(2, 3, 1) + struct.pack("<QQiQ", 4, 0, 1, 9)
        assert client.call(304, download, context) == (0, b"", b"cfgj")


def test_no_copy_reaches_the_workers_own_memory(server):
    with wire.Client(server) as client:
        context = client.open_context()
        device = end(DEVICE, allocate(client, context))
        for kind in (HOST, UNIFIED, 9):
            wild = end(kind, 0x1000)
            assert (
                client.call(300, wild + device + box(8, 1) + bytes(8), context)[0] == INVALID_VALUE
            )
            assert upload_rows(client, context, wild + box(4, 1, 0), b"abcd") == INVALID_VALUE
        assert (
            upload_rows(client, context, end(ARRAY, 0x1000) + box(4, 1, 0), b"abcd")
            == INVALID_HANDLE
        )
        assert client.call(331, struct.pack("<Q", 0x1000), context)[0] == INVALID_VALUE
        with pytest.raises(wire.Refused, match="do not fit its rows"):
            upload_rows(client, context, device + box(2, 2, 1), b"abcd")


def test_rows_stay_inside_their_span(serve, tmp_path):
    def download(height):
        copy = end(HOST, 0, pitch=2048) + device + box(4, height)
        return client.call(307, copy + span + struct.pack("<QiQ", 0, 1, 0), context)[0]

    server = serve("--device", "cpu", "--socket", tmp_path / "s")
    first = wire_shm.FIRST_REGION
    span = wire_shm.span(first, 4096)
    with wire_shm.Client(server, tmp_path / "s") as client:
        context = client.open_context()
        device = end(DEVICE, allocate(client, context))
        assert upload_rows(client, context, device + box(8, 1, 0), b"abcdefgh") == 0
        assert client.call(86, span + b"\1", context)[0] == 0
        assert download(2) == 0
        assert client.memory[first + 2047 : first + 2053] == b"\0efgh\0"
        with pytest.raises(wire.Refused, match="do not fit their span"):
            download(3)
