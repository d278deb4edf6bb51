"""Habits of programs and compilers that use the driver API themselves."""

import ctypes
from collections.abc import Callable

import numpy as np
from libraries.api import Driver, ints, words

from .steps import WARM_UP, Report, Steps

# Each thread adds 1 to the word.
COUNT = b"""
.version 7.0
.target sm_75
.address_size 64
.visible .entry count(.param .u64 word) {
  .reg .b64 %address;
  ld.param.u64 %address, [word];
  red.global.add.u32 [%address], 1;
  ret;
}
"""
NON_BLOCKING, NOT_READY, DEVICE_POINTER = 1, 600, 3
PINNED, ON_DEVICE, READ_WRITE, GRANULE = 1, 1, 3, 2 << 20


class Counter(Driver):
    """A stream, and a kernel that counts its threads in a word of device memory."""

    def __init__(self) -> None:
        super().__init__()
        module = self.make("cuModuleLoadData", ctypes.create_string_buffer(COUNT))
        self.kernel = self.make(
            "cuModuleGetFunction", module, ctypes.create_string_buffer(b"count")
        )
        self.stream = self.make("cuStreamCreate", NON_BLOCKING)
        self.word = self.upload(np.zeros(1, np.uint32))

    def launch(self, threads: int = 1, word: int | None = None) -> None:
        argument = words(word or self.word)
        shape = (1, 1, 1, threads, 1, 1)
        parameters = words(ctypes.addressof(argument))
        self.do("cuLaunchKernel", self.kernel, *shape, 0, self.stream, parameters, 0)

    def wait(self) -> None:
        self.do("cuStreamSynchronize", self.stream)

    def total(self, word: int | None = None) -> int:
        self.wait()
        return int(self.download(word or self.word, np.zeros(1, np.uint32))[0])

    def mapped_memory(self) -> int:
        properties = ints(PINNED, 0, ON_DEVICE, *[0] * 5)
        address = self.make("cuMemAddressReserve", GRANULE, 0, 0, 0)
        self.do(
            "cuMemMap", address, GRANULE, 0, self.make("cuMemCreate", GRANULE, properties, 0), 0
        )
        self.do("cuMemSetAccess", address, GRANULE, ints(ON_DEVICE, 0, READ_WRITE), 1)
        return address


def repeat(step: Callable[[int], object], needed: int = 0) -> Report:
    steps = Steps(100, WARM_UP, needed)
    for number in steps:
        step(number)
    return steps.report()


def triton_launch() -> Report:
    """Triton's launcher asks for the device pointer of each tensor that it passes."""
    gpu = Counter()
    blocks = [gpu.make("cuMemAllocAsync", GRANULE, gpu.stream), gpu.mapped_memory()]
    for block in blocks:
        gpu.do("cuMemsetD8Async", block, 0, GRANULE, gpu.stream)

    def step(number: int) -> None:
        for tensor in (block + 512 * number for block in blocks):
            gpu.launch(word=gpu.make("cuPointerGetAttribute", DEVICE_POINTER, tensor))

    report = repeat(step)
    assert [gpu.total(block + 512) for block in blocks] == [1, 1]
    return report


def idle_wait() -> Report:
    gpu = Counter()
    gpu.launch()
    gpu.do("cuCtxSynchronize")
    return repeat(lambda _: (gpu.wait(), gpu.do("cuCtxSynchronize")))


def event_query() -> Report:
    gpu = Counter()
    event = gpu.make("cuEventCreate", 0)

    def step(_: int) -> None:
        gpu.launch()
        gpu.do("cuEventRecord", event, gpu.stream)
        assert gpu.call("cuEventQuery", event) in (0, NOT_READY)

    report = repeat(step)
    while (status := gpu.call("cuEventQuery", event)) == NOT_READY:
        pass
    assert status == 0
    return report


def small_upload() -> Report:
    gpu, values = Counter(), np.zeros(256, np.uint32)
    place = gpu.upload(values)

    def step(number: int) -> None:
        values[:] = number
        gpu.do("cuMemcpyHtoD_v2", place, values, values.nbytes)

    report = repeat(step)
    assert np.array_equal(gpu.download(place, values), values)
    return report


def new_block_shape() -> Report:
    gpu, sizes = Counter(), []

    def step(number: int) -> None:
        sizes.append(1 + number)
        gpu.launch(threads=sizes[-1])

    report = repeat(step)
    assert gpu.total() == sum(sizes)
    return report


def graph_token() -> Report:
    """As llama.cpp does. The update can fail, so it is the second wait."""
    gpu, executable, launched = Counter(), ctypes.c_uint64(), []

    def step(number: int) -> None:
        graph = ctypes.c_uint64()
        gpu.do("cuStreamBeginCapture_v2", gpu.stream, 0)
        for _ in range(4):
            launched.append(1 + number % 2)
            gpu.launch(threads=launched[-1])
        gpu.do("cuStreamEndCapture", gpu.stream, graph)
        if executable:
            gpu.do("cuGraphExecUpdate_v2", executable.value, graph.value, words(0, 0, 0))
        else:
            gpu.do("cuGraphInstantiateWithFlags", executable, graph.value, 0)
        gpu.do("cuGraphDestroy", graph.value)
        gpu.do("cuGraphLaunch", executable.value, gpu.stream)
        gpu.wait()

    report = repeat(step, needed=2)
    assert gpu.total() == sum(launched)
    return report
