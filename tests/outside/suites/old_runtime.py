"""NVIDIA's own runtime, cuRAND and cuFFT of old releases, from conda-forge, on the driver shim."""

import sys

from place import FAILED, PASSED, ROOT, Place, Results

MARK = 100

CHECKS = {
    "10.1.243": ["kernel", "reset"],
    "11.1.1": ["kernel", "reset", "curand", "cufft"],
}


def run(place: Place) -> Results:
    results: Results = {}
    for release, checks in CHECKS.items():
        for check in checks:
            name = f"{release}::{check}"
            if place.pattern not in name:
                continue
            folder = place.conda(release, f"cudatoolkit={release}") / "lib"
            script = ROOT / "tests/outside/inside/old_toolkit.py"
            fatbin = ROOT / "build/programs/kernels.fatbin"
            status = place.on_device([sys.executable, script, check, folder, fatbin], {})
            results[name] = (PASSED, "") if status == 0 else (FAILED, f"its status is {status}")
    return results
