"""The client's own cost for a call through each interface, in the calling thread's CPU time.

The server has the CPU device, TensorRT's double, and a cuDNN that does nothing.
"""

import ctypes
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from libraries.spy import Script
from support.tensorrt import Bindings, lay_out_double
from support.tree import TOP, Tree, figures

CALLS = {
    "driver_small": "launch with 8 bytes of parameters",
    "driver_large": "launch with 4,000",
    "runtime_small": "cudaMemsetAsync",
    "runtime_large": "cudaMemcpyAsync of 8 KiB to the device",
    "graph_small": "launch of a graph of 1 kernel",
    "graph_large": "launch of a graph of 100",
    "cublas_small": "cublasSgemm",
    "cublas_large": "cublasGemmStridedBatchedEx",
    "cublaslt_small": "cublasLtMatmul",
    "cublaslt_large": "each of 9 calls, with new descriptors",
    "cudnn_small": "cudnnBackendExecute",
    "cudnn_large": "each of 6 calls, with a new pack of 32 tensors",
    "tensorrt_small": "enqueueV3",
    "tensorrt_large": "each of 9 calls, with shapes and addresses",
    "nvml_small": "a device's name",
    "nvml_large": "its free memory, which takes a round trip",
}
LIBRARIES = ("cublas", "cudnn", "tensorrt")
LIBRARY_TARGET_US = 2


def call_costs(tree: Tree, rounds: int) -> tuple[dict[str, float], dict[str, float]]:
    """The medians from C and from Python, in microseconds."""
    bindings = Bindings.chosen()
    if bindings.release is None:
        raise RuntimeError(f"{bindings.folder} lacks TensorRT's bindings; run deploy/setup --tests")
    major, minor, patch = map(int, bindings.release.split("."))
    with tempfile.TemporaryDirectory() as name:
        folder = lay_out_double(tree, bindings.release, Path(name))
        (folder / "libcudnn.so.9.1.0").symlink_to(tree.program("libspy_library.so"))
        (folder / "script").write_bytes(bytes(ctypes.sizeof(Script)))
        flags = ["--device", "cpu", "--library-path", folder, "--cache-size", "0"]
        python = [sys.executable, "-m", "bench.programs.call_cost", folder / "engine"]
        packages = {"PYTHONPATH": f"{bindings.env['PYTHONPATH']}:{TOP / 'tests'}"}
        table = tree.root / f"lib/rgpu/tensorrt/tables/{bindings.release}.txt"
        c = [tree.root / "bench/call_cost", f"libnvinfer.so.{major}", table]
        c += [str(major * 10000 + minor * 100 + patch), folder / "engine"]
        with tree.serve(*flags, env={"SPY_LIBRARY_SCRIPT": str(folder / "script")}) as server:
            rgpu = tree.through(server, "--transport", "tcp")
            from_python = [figures([*rgpu, *python], packages) for _ in range(rounds)]
            from_c = [figures([*rgpu, *c]) for _ in range(rounds)]

    def medians(runs: list[dict[str, float]]) -> dict[str, float]:
        return {name: statistics.median(run[name] for run in runs) for name in CALLS}

    return medians(from_c), medians(from_python)


def measure_calls(tree: Tree, rounds: int) -> Iterator[str]:
    from_c, from_python = call_costs(tree, rounds)
    yield f"\n{'us of the calling thread for a call, on TCP':64}       C  Python"
    for name, words in CALLS.items():
        line = f"{name:16}{words:48}{from_c[name]:8.3g}{from_python[name]:8.3g}"
        if name.startswith(LIBRARIES):
            verdict = "ok" if from_c[name] <= LIBRARY_TARGET_US else "MISSED"
            line += f"  at most {LIBRARY_TARGET_US} from C: {verdict}"
        yield line
