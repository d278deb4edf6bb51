"""numba-cuda 0.5.0's own tests. It compiles with NVVM 12, and hands PTX to the driver's linker."""

from place import Place, Results

MARK = 95


def run(place: Place) -> Results:
    # Some of the tests require that Python and the toolkit come from the same conda environment.
    toolkit = ["cuda-version=12.8", "cuda-nvcc-impl", "cuda-nvrtc", "libcurand-dev"]
    home = place.conda("conda", "python=3.11", "pip", "cffi", "numba=0.61.0", *toolkit)
    python = place.pip(
        "--no-deps", "numba-cuda==0.5.0", "cuda-bindings==12.8.0", python=home / "bin/python3"
    )
    # Its ctypes binding prefers any name that ends in _v2. With a CUDA 13 driver it then calls
    # cuCtxGetDevice_v2 and cuCtxSynchronize_v2 without their context argument.
    binding = {"NUMBA_CUDA_USE_NVIDIA_BINDING": "1"}
    return place.run_recorder([python, "-m", "recorder", "numba.cuda.tests"], binding)
