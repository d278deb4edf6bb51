"""call_cost.cpp's calls from Python: through NVIDIA's bindings, and ctypes for the C libraries.

python -m bench.programs.call_cost ENGINE    also saves the TensorRT engine there
"""

import ctypes
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pynvml
import tensorrt as trt
from cuda.bindings import driver, runtime
from libraries import api

from . import engine

KERNELS = b"""
.version 7.0
.target sm_75
.address_size 64
.visible .entry small(.param .b8 bytes[8]) { ret; }
.visible .entry large(.param .b8 bytes[4000]) { ret; }
"""
SIDE, FLOAT = 4, 0
SCALARS = np.float32([1, 0])
ONE, ZERO = SCALARS.ctypes.data, SCALARS[1:].ctypes.data


def cuda(results: tuple[Any, ...]) -> Any:
    """The last output of a call that has succeeded."""
    assert results[0] == 0, results[0]
    return results[-1]


def bound(name: str, *arguments: Any) -> Callable[[], int]:
    """A library's function, with arguments that are converted only once."""
    function, words = api.load(name), [api.address_of(api.named(one)) for one in arguments]
    return lambda: function(*words)


def report(name: str, work: Callable[[], object], calls: int = 1) -> None:
    """`work` makes that many calls, and returns something true if one fails."""
    samples, repeats = [], 200 // calls
    for _ in range(11):
        start = time.thread_time_ns()
        for _ in range(repeats):
            assert not work(), name
        samples.append((time.thread_time_ns() - start) / 1000 / repeats / calls)
        cuda(driver.cuCtxSynchronize())
    print(name, statistics.median(samples), "us")


def time_driver_and_graphs(stream: int) -> None:
    module, parameter = cuda(driver.cuModuleLoadData(KERNELS)), np.arange(4000).astype(np.uint8)
    small, large = (cuda(driver.cuModuleGetFunction(module, name)) for name in (b"small", b"large"))
    parameters = api.words(parameter.ctypes.data)
    rest = (1, 1, 1, 1, 1, 1, 0, driver.CUstream(stream), ctypes.addressof(parameters), 0)
    report("driver_small", lambda: driver.cuLaunchKernel(small, *rest)[0])
    report("driver_large", lambda: driver.cuLaunchKernel(large, *rest)[0])

    def time_graph(name: str, nodes: int) -> None:
        cuda(driver.cuStreamBeginCapture(stream, driver.CUstreamCaptureMode(0)))
        for _ in range(nodes):
            cuda(driver.cuLaunchKernel(small, *rest))
        graph = cuda(driver.cuGraphInstantiate(cuda(driver.cuStreamEndCapture(stream)), 0))
        report(name, lambda: driver.cuGraphLaunch(graph, stream)[0])

    time_graph("graph_small", 1)
    time_graph("graph_large", 100)


def time_runtime(stream: int, memory: int) -> None:
    source, way = np.zeros(8192, np.uint8), runtime.cudaMemcpyKind.cudaMemcpyHostToDevice
    upload = (memory, source.ctypes.data, source.nbytes, way, stream)
    report("runtime_small", lambda: runtime.cudaMemsetAsync(memory, 0, 4, stream)[0])
    report("runtime_large", lambda: runtime.cudaMemcpyAsync(*upload)[0])


def time_cublas(stream: int, memory: int) -> None:
    handle = api.make("cublasCreate_v2")
    api.do("cublasSetStream_v2", handle, stream)
    first = (handle, 0, 0, SIDE, SIDE, SIDE, ONE)
    plain = (memory, SIDE, memory, SIDE, ZERO, memory + 4096, SIDE)
    report("cublas_small", bound("cublasSgemm_v2", *first, *plain))
    source, result = ((at, FLOAT, SIDE, SIDE * SIDE) for at in (memory, memory + 4096))
    batched = (*source, *source, ZERO, *result, 8, "CUBLAS_COMPUTE_32F", -1)
    report("cublas_large", bound("cublasGemmStridedBatchedEx", *first, *batched))


def time_steps(name: str, steps: list[tuple[Any, ...]], middle: int) -> None:
    """Times all these calls, and then the one in the middle alone. Each is a function's name and
    its arguments, of which a c_uint64 is a handle that an earlier call has made."""
    calls = [(api.load(function), list(map(api.named, rest))) for function, *rest in steps]

    def run(some: list[Any]) -> bool:
        return any(function(*arguments) for function, arguments in some)

    report(f"{name}_large", lambda: run(calls), len(calls))
    assert not run(calls[:middle])
    report(f"{name}_small", lambda: calls[middle][0](*calls[middle][1]))


def time_cublas_lt(stream: int, memory: int) -> None:
    handle, at = api.make("cublasLtCreate"), ctypes.addressof
    product, layout, preference = (ctypes.c_uint64() for _ in range(3))
    transposed, best, found = api.ints(1), api.words(*[0] * 12), api.ints(0)
    attribute = ("CUBLASLT_MATMUL_DESC_TRANSA", at(transposed), 4)
    choice = (*[layout] * 4, preference, 1, at(best), at(found))
    operands = (ONE, *(memory, layout) * 2, ZERO, *(memory + 4096, layout) * 2)
    steps = [
        ("cublasLtMatmulDescCreate", at(product), "CUBLAS_COMPUTE_32F", FLOAT),
        ("cublasLtMatmulDescSetAttribute", product, *attribute),
        ("cublasLtMatrixLayoutCreate", at(layout), FLOAT, SIDE, SIDE, SIDE),
        ("cublasLtMatmulPreferenceCreate", at(preference)),
        ("cublasLtMatmulAlgoGetHeuristic", handle, product, *choice),
        ("cublasLtMatmul", handle, product, *operands, at(best), 0, 0, stream),
        ("cublasLtMatmulPreferenceDestroy", preference),
        ("cublasLtMatrixLayoutDestroy", layout),
        ("cublasLtMatmulDescDestroy", product),
    ]
    time_steps("cublaslt", steps, 5)


def time_cudnn(stream: int, memory: int) -> None:
    handle, plan, pack = api.make("cudnnCreate"), ctypes.c_uint64(), ctypes.c_uint64()
    api.do("cudnnSetStream", handle, stream)
    kind = api.constant("CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR")
    api.do("cudnnBackendCreateDescriptor", kind, plan)
    ids, tensors, at = api.words(*range(1, 33)), api.words(*[memory] * 32), ctypes.addressof
    setting, prefix = ("cudnnBackendSetAttribute", pack), "CUDNN_ATTR_VARIANT_PACK"
    steps = [
        ("cudnnBackendCreateDescriptor", "CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR", at(pack)),
        (*setting, f"{prefix}_UNIQUE_IDS", "CUDNN_TYPE_INT64", len(ids), at(ids)),
        (*setting, f"{prefix}_DATA_POINTERS", "CUDNN_TYPE_VOID_PTR", len(tensors), at(tensors)),
        ("cudnnBackendFinalize", pack),
        ("cudnnBackendExecute", handle, plan, pack),
        ("cudnnBackendDestroyDescriptor", pack),
    ]
    time_steps("cudnn", steps, 4)


def time_tensorrt(stream: int, memory: int, file: Path) -> None:
    logger = trt.Logger()
    built = engine.build(logger)
    file.write_bytes(built.serialize())
    context, tensors = built.create_execution_context(), engine.INPUTS + engine.OUTPUTS

    def step() -> bool:
        return not (
            all(context.set_input_shape(name, (2, engine.WIDTH)) for name in engine.INPUTS)
            and all(context.set_tensor_address(name, memory) for name in tensors)
            and context.execute_async_v3(stream)
        )

    report("tensorrt_large", step, len(engine.INPUTS) + len(tensors) + 1)
    report("tensorrt_small", lambda: not context.execute_async_v3(stream))


def time_nvml() -> None:
    pynvml.nvmlInit()
    device = pynvml.nvmlDeviceGetHandleByIndex(0)
    report("nvml_small", lambda: not pynvml.nvmlDeviceGetName(device))
    report("nvml_large", lambda: not pynvml.nvmlDeviceGetMemoryInfo(device).total)


def main(engine_file: str) -> None:
    memory = int(cuda(runtime.cudaMalloc(1 << 20)))
    cuda(runtime.cudaMemset(memory, 0, 1 << 20))
    stream = int(cuda(runtime.cudaStreamCreate()))
    time_driver_and_graphs(stream)
    for time_calls in (time_runtime, time_cublas, time_cublas_lt, time_cudnn):
        time_calls(stream, memory)
    time_tensorrt(stream, memory, Path(engine_file))
    time_nvml()


if __name__ == "__main__":
    main(*sys.argv[1:])
