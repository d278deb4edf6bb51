"""The benchmark's count of round trips, and the comparison that is meant for a GPU host."""

import json
import os
import sys
import tarfile

import pytest
from bench.measure import ROUND_TRIPS, round_trips
from gpu.compare import Outcome, complaints
from support.tree import TOP, run

pytestmark = pytest.mark.plain_only


def test_the_slope_under_delay_confirms_the_round_trips(tree, serve):
    """A busy machine can spoil one measurement."""
    server = serve("--driver", tree.null_driver)
    for _ in range(3):
        counts = {name: round(slope) for name, slope in round_trips(tree, server).items()}
        if counts == ROUND_TRIPS:
            break
    assert counts == ROUND_TRIPS


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpu")
    run([TOP / "tests/gpu/pack", folder / "packed.tar.gz"], timeout=170, check=True)
    assert (folder / "packed.tar.gz").stat().st_size < 50 << 20
    with tarfile.open(folder / "packed.tar.gz") as archive:
        assert not [name for name in archive.getnames() if "/nvidia/" in name or "venv" in name]
    run(["tar", "-xf", "packed.tar.gz"], cwd=folder, check=True)
    return folder / "rgpu-gpu-test"


def test_the_archive_compares_by_itself_and_says_what_it_could_not_run(unpacked, tmp_path):
    run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    flags = ["--driver", "build/lib/rgpu/cpu/libcuda.so.1", "--save", tmp_path / "saved.json"]
    path = {"PATH": f"{tmp_path}/bare/bin:{os.environ['PATH']}"}
    result = run(["tests/gpu/run", *flags, "events", "memsets", "infer.py"], path, cwd=unpacked)
    assert result.returncode == 0, result
    assert "not run  infer.py: this host lacks numpy, cuda.bindings" in result.stdout
    assert result.stdout.endswith("2 passed, 0 failed, 1 skipped\n")
    saved = json.loads((tmp_path / "saved.json").read_text())
    assert saved["devices"] == ["rgpu CPU device"] and "passed" in saved["native"]["events"]


def test_the_comparison_notices_another_error_code():
    native = Outcome(0, "cuFoo -> 1\ntime per step: 1.0 ms\n")
    assert not list(complaints(native, {"rgpu": Outcome(0, "cuFoo -> 1\ntime per step: 9.0 ms\n")}))
    assert "+cuFoo -> 400" in complaints(native, {"rgpu": Outcome(0, "cuFoo -> 400\n")})


def test_a_program_that_fails_natively_does_not_pass(unpacked):
    result = run(
        ["tests/gpu/run", "--driver", "build/bench/libnull_driver.so", "memsets"], cwd=unpacked
    )
    assert result.returncode == 1
    assert "fails natively" in result.stdout and result.stdout.endswith(
        "0 passed, 1 failed, 0 skipped\n"
    )
