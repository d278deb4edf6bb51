"""Round trips and bytes, counted by --stats. Time is the benchmark's business."""

import sys

import pytest
from support.tree import TOP, run

MIB = 1 << 20
REUSE = [
    "a_block_that_is_allocated_again_follows_earlier_work",
    "a_block_that_is_not_allocated_again_is_free",
    "each_allocation_has_an_id_of_its_own",
]


def test_an_inference_step_is_one_round_trip_and_its_own_bytes(per_step):
    step = per_step("inference", first=1)
    assert (step["round_trips"], step["calls"]) == (1, 23)
    assert 600_000 < step["bytes_sent"] < 603_000
    assert 4_000 < step["bytes_received"] < 4_300


def test_a_step_of_the_example_is_one_round_trip(plain, stats):
    example = (sys.executable, TOP / "docs/examples/infer.py", "--steps")
    few, many = stats(plain, *example, "2"), stats(plain, *example, "12")
    assert many["round_trips"] - few["round_trips"] == 10


def test_under_a_reserved_share_an_allocation_after_a_free_costs_none_either(per_step):
    options = {"first": 1, "flags": ["-m", "100"], "env": {"RGPU_FLUSH_US": "5000000"}}
    assert per_step("allocate_and_free", **options)["round_trips"] == 0


@pytest.mark.parametrize("case", REUSE)
def test_blocks_that_are_used_again_behave_as_others(tree, server, case):
    program = [tree.program("portable_cases"), case]
    native = run(program, {"LD_LIBRARY_PATH": str(tree.cpu_device.parent)}, check=True)
    assert run([*tree.through(server, "-n", "1"), *program]).stdout == native.stdout


def test_the_first_context_takes_three_round_trips(plain, stats):
    child = ["sh", "-c", 'exec "$0" --first-context 1 >/dev/null', plain.root / "bench/proxy_cost"]
    figures = stats(plain, *child)
    assert figures["round_trips"] == 3 + 1  # the last releases the context


def test_a_large_copy_is_one_round_trip_and_travels_once(per_step):
    upload = per_step("upload_16_mib", steps=3)
    download = per_step("download_16_mib", first=1, steps=3)
    assert upload["round_trips"] == download["round_trips"] == 1
    assert upload["bytes_sent"] == pytest.approx(16 * MIB, rel=0.001)
    assert download["bytes_received"] == pytest.approx(16 * MIB, rel=0.001)
    assert upload["bytes_received"] < 1000 and download["bytes_sent"] < 1000


def test_stats_are_summed_over_processes(tree, plain, stats):
    one = f"'{plain.program('remote_cases')}' inference 3"
    single = stats(plain, "sh", "-c", one)
    triple = stats(plain, "sh", "-c", f"{one} & {one} && {one}; wait")
    assert triple["calls"] == 3 * single["calls"] > 0
    assert triple["round_trips"] == 3 * single["round_trips"] > 0


def test_stats_of_a_command_without_cuda(plain, stats):
    figures = ("calls", "round_trips", "bytes_sent", "bytes_received", "bytes_copied_by_cpu")
    figures += ("bytes_compared",)
    assert stats(plain, "true") == {"transport": "tcp", **dict.fromkeys(figures, 0)}
