"""Uses cuda-python's `runtime` module, and prints a line for each thing that it found."""

import ctypes

import numpy
from cuda.bindings import driver, runtime


def ok(result):
    error, *values = result
    assert error == 0, result
    return values[0] if len(values) == 1 else values


# The calls of NVIDIA's TensorRT samples.
sent = numpy.arange(1000, dtype=numpy.int32)
kind = runtime.cudaMemcpyKind
stream = ok(runtime.cudaStreamCreate())
on_device = ok(runtime.cudaMalloc(sent.nbytes))
pinned = ok(runtime.cudaMallocHost(sent.nbytes))
ok(runtime.cudaMemcpy(on_device, sent, sent.nbytes, kind.cudaMemcpyHostToDevice))
ok(driver.cuMemsetD32Async(on_device, 7, 2, stream))
ok(runtime.cudaMemcpyAsync(pinned, on_device, sent.nbytes, kind.cudaMemcpyDeviceToHost, stream))
ok(runtime.cudaStreamSynchronize(stream))
received = (ctypes.c_int32 * sent.size).from_address(pinned)
print("copied", received[:4], received[-1])
ok(runtime.cudaFreeHost(pinned))
ok(runtime.cudaFree(on_device))
print("error", ok(runtime.cudaGetErrorName(runtime.cudaFree(on_device)[0])).decode())

# The headers of CUDA 12 rename these two, and the third returns a struct.
print("device", ok(runtime.cudaGetDeviceProperties(0)).name.decode())
mode = runtime.cudaStreamCaptureMode.cudaStreamCaptureModeGlobal
ok(runtime.cudaStreamBeginCapture(stream, mode))
graph = ok(runtime.cudaStreamGetCaptureInfo(stream))[2]
print("captured", int(graph) == int(ok(runtime.cudaStreamEndCapture(stream))))
float_kind = runtime.cudaChannelFormatKind.cudaChannelFormatKindFloat
print("channel", ok(runtime.cudaCreateChannelDesc(32, 16, 0, 0, float_kind)).y)

ids = [int(ok(runtime.cudaStreamGetId(s))) for s in (0, runtime.cudaStreamPerThread)]
print("per-thread", ids[0] == ids[1])
print("version", ok(runtime.cudaRuntimeGetVersion()), ok(runtime.getLocalRuntimeVersion()))
print("interop", runtime.cudaGraphicsUnregisterResource(0)[0].name)
