"""PyCUDA's own tests, from the source archive of the release that deploy/setup has compiled."""

import importlib.metadata
import os
import pathlib
import re
import subprocess
import sys

from place import PASSED, ROOT, SKIPPED, Place, Results

MARK = 95


def run(place: Place) -> Results:
    toolkit = subprocess.check_output([ROOT / "deploy/find-cuda"], text=True).strip()
    path = f"{toolkit}/bin:{os.environ['PATH']}"
    version = importlib.metadata.version("pycuda")
    source = place.folder / f"pycuda-{version}"
    if not source.exists():
        download = ["download", "--no-deps", "--no-binary", "pycuda", f"pycuda=={version}"]
        place.call([sys.executable, "-m", "pip", *download], PATH=path)
        place.call(["tar", "-xf", f"{source}.tar.gz"])
    tests = source / "test"
    (place.folder / "cache").mkdir(exist_ok=True)

    def run_on(driver: str, **settings: str) -> Results:
        results = place.run_pytest(
            pathlib.Path(sys.executable),
            [f"--rootdir={tests}", *sorted(tests.glob("test_*.py"))],
            {
                "RGPU_CPU_DRIVER": driver,
                "PYCUDA_DEFAULT_NVCC_FLAGS": "-lineinfo",  # keeps the PTX in the cubin
                **settings,
            },
        )
        return {
            test: (outcome, f"with driver version {driver}" if outcome == PASSED else reason)
            for test, (outcome, reason) in results.items()
        }

    cache = str(place.folder / "cache")
    results = run_on("13.0", PATH=path, CUDA_ROOT=toolkit, PYCUDA_CACHE_DIR=cache)
    skipped = [re.escape(test) for test, (outcome, _) in results.items() if outcome == SKIPPED]
    if not skipped:
        return results

    # CUDA 12 removed texture and surface references, so their tests need an older driver and
    # compiler.
    python = place.pip("nvidia-cuda-nvrtc-cu11==11.8.89")
    [nvrtc] = python.parents[1].glob("lib/*/site-packages/nvidia/cuda_nvrtc/lib/libnvrtc.so.*")
    return results | run_on(
        "11.8",
        PATH=f"{ROOT}/tests/outside/inside/nvrtc:{python.parent}:{os.environ['PATH']}",
        OUTSIDE_NVRTC=str(nvrtc),
        OUTSIDE_PATTERN=f"^({'|'.join(skipped)})$",
        PYCUDA_DISABLE_CACHE="1",  # the cache's keys need a preprocessor
    )
