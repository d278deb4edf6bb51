"""The tests of a recent numba-cuda. They are reported, and have no mark."""

from place import Place, Results

MARK = 0


def run(place: Place) -> Results:
    # With nvJitLink it would load cubins that have no PTX. Without, it uses the driver's linker.
    toolkit = "cuda-toolkit[cccl,cudart,nvcc,nvrtc]==12.9.1"
    helpers = ["pytest==9.2.0", "pytest-benchmark", "cffi", "filecheck", "ml_dtypes", "psutil"]
    python = place.pip("numba-cuda==0.30.4", "cuda-bindings==12.9.*", toolkit, *helpers)
    options = [
        "--benchmark-disable",
        "-p",
        "numba_settings",
        "-o",
        "consider_namespace_packages=true",
    ]
    return place.run_pytest(python, [*options, "--pyargs", "numba.cuda.tests"], {})
