"""Kernels of our own, compiled and launched by Triton, whose package has no tests."""

from place import ROOT, Place, Results

MARK = 100


def run(place: Place) -> Results:
    python = place.pip("triton==3.5.0", "numpy==2.2.6", "pytest==9.2.0")
    tests = ROOT / "tests/outside/inside/triton_kernels.py"
    return place.run_pytest(
        python,
        [f"--rootdir={tests.parent}", tests],
        {"TRITON_CACHE_DIR": str(place.folder / "cache")},
    )
