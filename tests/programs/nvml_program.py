"""Checks of NVML through NVIDIA's Python bindings: nvml_program.py CHECK, on two CPU devices."""

import ctypes as c
import os
import subprocess
import sys
import time
import uuid

import pynvml as nv
import pytest

MIB = 1 << 20
cuda = c.CDLL("libcuda.so.1")


def cu(name, *arguments):
    assert cuda[name](*arguments) == 0, name


def fails(code, function, *arguments):
    with pytest.raises(nv.NVMLError) as caught:
        function(*arguments)
    assert caught.value.value == code


def devices():
    nv.nvmlInit()
    return [nv.nvmlDeviceGetHandleByIndex(index) for index in range(nv.nvmlDeviceGetCount())]


def allocate(ordinal, size):
    context, address = c.c_void_p(), c.c_uint64()
    cu("cuInit", 0)
    cu("cuDevicePrimaryCtxRetain", c.byref(context), ordinal)
    cu("cuCtxSetCurrent", context)
    cu("cuMemAlloc_v2", c.byref(address), c.c_size_t(size))
    return address


def processes(device):
    return {p.pid: p.usedGpuMemory for p in nv.nvmlDeviceGetComputeRunningProcesses(device)}


def identity():
    first, second = devices()
    count = c.c_int()
    assert cuda.cuDeviceGetCount(c.byref(count)) == 3  # CUDA is still not initialised

    # The variable is read at cuInit, and means nothing to NVML.
    os.environ["CUDA_VISIBLE_DEVICES"] = "1"
    cu("cuInit", 0)
    cu("cuDeviceGetCount", c.byref(count))
    assert (count.value, nv.nvmlDeviceGetCount()) == (1, 2)

    raw, bus, version = c.create_string_buffer(16), c.create_string_buffer(32), c.c_int()
    cu("cuDeviceGetUuid_v2", raw, 0)
    cu("cuDeviceGetPCIBusId", bus, 32, 0)
    cu("cuDriverGetVersion", c.byref(version))
    name = f"GPU-{uuid.UUID(bytes=raw.raw)}"
    assert nv.nvmlDeviceGetUUID(second) == name != nv.nvmlDeviceGetUUID(first)
    assert nv.nvmlDeviceGetPciInfo(second).busId == "0000" + bus.value.decode()
    found = [
        nv.nvmlDeviceGetHandleByUUID(name),
        nv.nvmlDeviceGetHandleByUUIDV(name, nv.NVML_UUID_TYPE_ASCII),
        nv.nvmlDeviceGetHandleByPciBusId(bus.value),
    ]
    assert [nv.nvmlDeviceGetIndex(device) for device in found] == [1, 1, 1]
    assert nv.nvmlDeviceGetName(first) == "rgpu CPU device"
    assert nv.nvmlDeviceGetCudaComputeCapability(first) == (12, 0)
    assert nv.nvmlSystemGetCudaDriverVersion_v2() == version.value
    assert nv.nvmlSystemGetDriverVersion() in nv.nvmlSystemGetNVMLVersion()


def bad_input():
    raw, small = c.CDLL("libnvidia-ml.so.1"), c.create_string_buffer(8)
    assert (raw.nvmlDeviceGetCount_v2(small), raw.nvmlShutdown()) == (1, 1)
    first, _ = devices()
    fails(nv.NVML_ERROR_INVALID_ARGUMENT, nv.nvmlDeviceGetHandleByIndex, 2)
    fails(nv.NVML_ERROR_INVALID_ARGUMENT, nv.nvmlDeviceGetName, c.c_void_p(8))
    fails(nv.NVML_ERROR_INVALID_ARGUMENT, nv.nvmlDeviceGetClockInfo, first, 77)
    fails(nv.NVML_ERROR_INVALID_ARGUMENT, nv.nvmlDeviceGetHandleByPciBusId, "none")
    fails(nv.NVML_ERROR_NOT_FOUND, nv.nvmlDeviceGetHandleByPciBusId, "0000:77:00.0")
    fails(nv.NVML_ERROR_NOT_FOUND, nv.nvmlDeviceGetHandleByUUID, "GPU-0")
    fails(nv.NVML_ERROR_NOT_FOUND, nv.nvmlDeviceGetHandleBySerial, "1")
    fails(nv.NVML_ERROR_NOT_SUPPORTED, nv.nvmlDeviceGetPowerUsage, first)  # it has no meter
    fails(nv.NVML_ERROR_ARGUMENT_VERSION_MISMATCH, nv.nvmlDeviceGetMemoryInfo, first, 0x2000400)
    assert raw.nvmlDeviceGetMemoryInfo(first, None) == nv.NVML_ERROR_INVALID_ARGUMENT
    assert raw.nvmlDeviceGetName(first, small, 8) == nv.NVML_ERROR_INSUFFICIENT_SIZE
    nv.nvmlInit()
    nv.nvmlShutdown()
    assert nv.nvmlDeviceGetIndex(first) == 0
    nv.nvmlShutdown()
    fails(nv.NVML_ERROR_UNINITIALIZED, nv.nvmlDeviceGetIndex, first)


def holds_memory():
    allocate(1, 64 * MIB)
    print("ready", flush=True)
    sys.stdin.read()


def memory_and_processes():
    """Another lease holds 64 MiB of the second device."""
    first, second = devices()
    assert [nv.nvmlDeviceGetMemoryInfo(device).used for device in (first, second)] == [0, 64 * MIB]
    assert processes(second) == {}

    address = allocate(1, 16 * MIB)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, __file__, "holds_memory"], **pipes) as sibling:
        sibling.stdout.readline()
        assert processes(second) == {os.getpid(): 16 * MIB, sibling.pid: 64 * MIB}
        assert processes(first) == {} and not nv.nvmlDeviceGetGraphicsRunningProcesses(second)
        assert nv.nvmlSystemGetProcessName(sibling.pid) == sys.executable
        memory = nv.nvmlDeviceGetMemoryInfo(second, nv.nvmlMemory_v2)
        assert (memory.used, memory.free) == (144 * MIB, memory.total - 144 * MIB)
        sibling.kill()
    cu("cuMemFree_v2", address)
    # A worker that is ending leaves the list a moment before its memory is free.
    deadline = time.monotonic() + 20
    while (
        processes(second) != {os.getpid(): 0} or nv.nvmlDeviceGetMemoryInfo(second).used != 64 * MIB
    ):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def utilisation():
    first, second = devices()
    allocate(0, 1)
    module, linger = c.c_void_p(), c.c_void_p()
    cu("cuModuleLoad", c.byref(module), os.environ["KERNELS"].encode())
    cu("cuModuleGetFunction", c.byref(linger), module, b"linger")
    assert nv.nvmlDeviceGetUtilizationRates(first).gpu == 0
    fails(nv.NVML_ERROR_NOT_FOUND, nv.nvmlDeviceGetProcessUtilization, first, 0)

    milliseconds = c.c_uint(1000)
    arguments = (c.c_void_p * 1)(c.addressof(milliseconds))
    cu("cuLaunchKernel", linger, 1, 1, 1, 1, 1, 1, 0, None, arguments, None)
    # It rises while the kernel runs, and falls after it. The test's time limit ends a wrong wait.
    for lowest, highest in ((90, 100), (0, 0)):
        while not lowest <= nv.nvmlDeviceGetUtilizationRates(first).gpu <= highest:
            time.sleep(0.01)
        assert nv.nvmlDeviceGetUtilizationRates(second).gpu == 0
        if highest:
            [sample] = nv.nvmlDeviceGetProcessUtilization(first, 0)
            assert sample.pid == os.getpid() and sample.smUtil > 0


def in_a_forked_child():
    first, _ = devices()
    assert len(os.listdir("/proc/self/task")) == 1
    child = os.fork()
    names = {nv.nvmlDeviceGetName(first) for _ in range(50)}
    if child == 0:
        os._exit(names != {"rgpu CPU device"} or cuda.cuInit(0))
    assert os.waitpid(child, 0)[1] == 0 and names == {"rgpu CPU device"}


globals()[sys.argv[1]]()
