"""Stock CuPy, which drops the status of the runtime that some of its modules embed."""

import sys

import pytest
from support.tree import TOP, run

pytestmark = [pytest.mark.full, pytest.mark.plain_only]

PACKAGES = TOP / "build/packages/cupy"


@pytest.fixture
def cupy(plain, server, tmp_path):
    if not (PACKAGES / "cupy").exists():
        pytest.skip(f"CuPy is not in {PACKAGES}; run deploy/setup --full")
    env = {
        "PYTHONPATH": str(PACKAGES),
        "CUPY_COMPILE_WITH_PTX": "1",  # for the CPU device
        "CUPY_CACHE_DIR": str(tmp_path),
        "CUDA_PATH": run([TOP / "deploy/find-cuda"]).stdout.strip(),
    }
    program = [sys.executable, TOP / "tests/programs/cupy_program.py"]
    return lambda *calls: run([*plain.through(server), *program, *calls], env, timeout=300)


def test_reductions_are_right_with_no_setting(cupy):
    calls = ["sum", "argmax", "mean", "rows", "cumsum", "mask", "bincount", "histogram"]
    result = cupy(*calls)
    assert (result.stdout.splitlines(), result.stderr) == ([f"{c} right" for c in calls], "")


@pytest.mark.parametrize("call", ["sort", "generator"])
def test_what_needs_the_embedded_runtime_raises(cupy, call):
    result = cupy(call)
    assert result.stdout == f"{call} raises\n" and "Sort with NumPy" in result.stderr
