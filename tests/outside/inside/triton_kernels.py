"""Triton's kernels against NumPy. Memory and the context come from the driver, not from PyTorch."""

import ctypes

import numpy as np
import pytest
import triton
import triton.language as tl
from triton.backends.nvidia.driver import CudaDriver, CudaLauncher, CudaUtils

cuda = ctypes.CDLL("libcuda.so.1")
random = np.random.default_rng(1)


def call(name, *arguments):
    assert getattr(cuda, name)(*arguments) == 0, name


class Driver(CudaDriver):
    """Answers the three questions that Triton would put to PyTorch."""

    def __init__(self):
        self.utils = CudaUtils()
        self.launcher_cls = CudaLauncher

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0

    def get_device_capability(self, device):
        major, minor = ctypes.c_int(), ctypes.c_int()
        call("cuDeviceComputeCapability", ctypes.byref(major), ctypes.byref(minor), device)
        return major.value, minor.value


class OnDevice:
    def __init__(self, array):
        self.host, self.dtype = array.copy(), str(array.dtype)
        self.address, self.size = ctypes.c_uint64(), ctypes.c_size_t(array.nbytes)
        call("cuMemAlloc_v2", ctypes.byref(self.address), self.size)
        call("cuMemcpyHtoD_v2", self.address, self.host.ctypes, self.size)

    def data_ptr(self):
        return self.address.value

    def get(self):
        call("cuMemcpyDtoH_v2", self.host.ctypes, self.address, self.size)
        return self.host


@pytest.fixture(scope="module", autouse=True)
def context():
    handle = ctypes.c_void_p()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(handle), 0)
    call("cuCtxSetCurrent", handle)
    triton.runtime.driver.set_active(Driver())


@triton.jit
def add(x, y, out, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, at < count) + tl.load(y + at, at < count), at < count)


@pytest.mark.parametrize("dtype", ["float32", "float16", "int64"])
def test_add(dtype):
    x, y = (random.normal(0, 100, 5000).astype(dtype) for _ in range(2))
    out = OnDevice(np.zeros_like(x))
    add[(5,)](OnDevice(x), OnDevice(y), out, x.size, BLOCK=1024)
    np.testing.assert_array_equal(out.get(), x + y)


@triton.jit
def softmax(x, out, width, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    at = tl.program_id(0) * width + column
    row = tl.load(x + at, column < width, other=-float("inf"))
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(out + at, powers / tl.sum(powers, 0), column < width)


def test_softmax():
    x = random.normal(size=(7, 781)).astype("float32")
    out = OnDevice(np.zeros_like(x))
    softmax[(7,)](OnDevice(x), out, 781, BLOCK=1024)
    np.testing.assert_allclose(out.get(), np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)


@triton.jit
def sort_and_sum(x, sums, total, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + at)
    tl.store(sums + at, tl.cumsum(tl.sort(values), 0))
    tl.atomic_add(total, tl.sum(values, 0))


def test_sort_scan_and_atomic():
    x = random.integers(-1000, 1000, (3, 256), "int32")
    sums, total = OnDevice(np.zeros_like(x)), OnDevice(np.zeros(1, "int32"))
    sort_and_sum[(3,)](OnDevice(x), sums, total, BLOCK=256)
    np.testing.assert_array_equal(sums.get(), np.sort(x).cumsum(1))
    assert total.get()[0] == x.sum()


@triton.jit
def matmul(a, b, out, SIZE: tl.constexpr, TILE: tl.constexpr):
    rows = (tl.program_id(0) * TILE + tl.arange(0, TILE))[:, None]
    columns = (tl.program_id(1) * TILE + tl.arange(0, TILE))[None, :]
    total = tl.zeros((TILE, TILE), out.dtype.element_ty)
    for start in range(0, SIZE, TILE):
        k = start + tl.arange(0, TILE)
        left, right = (
            tl.load(a + rows * SIZE + k[None, :]),
            tl.load(b + k[:, None] * SIZE + columns),
        )
        total = tl.dot(left, right, total, out_dtype=total.dtype)
    tl.store(out + rows * SIZE + columns, total)


# The products of small integers are exact in every one of these types.
@pytest.mark.parametrize(
    ("factor", "result"),
    [("float16", "float32"), ("float16", "float16"), ("float32", "float32"), ("int8", "int32")],
)
def test_matmul(factor, result):
    a, b = (random.integers(-4, 5, (96, 96)) for _ in range(2))
    out = OnDevice(np.zeros((96, 96), result))
    matmul[(3, 3)](OnDevice(a.astype(factor)), OnDevice(b.astype(factor)), out, SIZE=96, TILE=32)
    np.testing.assert_array_equal(out.get(), a @ b)
