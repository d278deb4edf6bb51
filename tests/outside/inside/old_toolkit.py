"""One check of an old toolkit's libraries: old_toolkit.py CHECK LIBRARY_FOLDER FATBIN.

These releases' compilers cannot be installed, so the kernel is registered and launched by the calls
that nvcc would have written.
"""

import ctypes as c
import sys
from pathlib import Path
from typing import Any

import numpy as np

UPLOAD, DOWNLOAD = 1, 2
Array = np.ndarray[Any, Any]


class Dim3(c.Structure):
    _fields_ = [(axis, c.c_uint) for axis in "xyz"]


class Wrapper(c.Structure):
    _fields_ = [
        ("magic", c.c_uint),
        ("version", c.c_uint),
        ("data", c.c_char_p),
        ("more", c.c_char_p),
    ]


class Library:
    """Raises an error for a call that does not return 0."""

    def __init__(self, name: str) -> None:
        self.path = (Path(sys.argv[2]) / f"lib{name}.so").resolve()
        self.raw = c.CDLL(str(self.path))
        assert str(self.path) in Path("/proc/self/maps").read_text(), "it is not NVIDIA's own"

    def __call__(self, name: str, *arguments: object) -> None:
        if result := self.raw[name](*arguments):
            raise RuntimeError(f"{name} returned {result}")


cudart = Library("cudart")


def upload(values: Array) -> c.c_void_p:
    address, size = c.c_void_p(), c.c_size_t(values.nbytes)
    cudart("cudaMalloc", c.byref(address), size)
    cudart("cudaMemcpy", address, c.c_void_p(values.ctypes.data), size, UPLOAD)
    return address


def download(address: c.c_void_p, like: Array) -> Array:
    values = np.empty_like(like)
    cudart("cudaMemcpy", c.c_void_p(values.ctypes.data), address, c.c_size_t(like.nbytes), DOWNLOAD)
    return values


def add_on_device(stub: object, amount: int) -> None:
    values = np.arange(1000, dtype=np.uint32)
    arguments = [upload(values), c.c_uint(values.size), c.c_uint(amount)]
    pointers = (c.c_void_p * 3)(*map(c.addressof, arguments))
    cudart("cudaLaunchKernel", stub, Dim3(8, 1, 1), Dim3(128, 1, 1), pointers, c.c_size_t(0), None)
    cudart("cudaDeviceSynchronize")
    assert np.array_equal(download(arguments[0], values), values + amount)


def kernel(resets: bool = False) -> None:
    wrapper = Wrapper(0x466243B1, 1, Path(sys.argv[3]).read_bytes(), None)
    register = cudart.raw["__cudaRegisterFatBinary"]
    register.restype = c.c_void_p
    handle, stub, name = c.c_void_p(register(c.byref(wrapper))), c.create_string_buffer(8), b"add"
    cudart.raw["__cudaRegisterFunction"](handle, stub, name, name, -1, None, None, None, None, None)
    cudart.raw["__cudaRegisterFatBinaryEnd"](handle)
    for device in (0, 1, 0):
        cudart("cudaSetDevice", device)
        add_on_device(stub, 7 + device)
        if resets:
            cudart("cudaDeviceReset")
    cudart.raw["__cudaUnregisterFatBinary"](handle)


def reset() -> None:
    kernel(resets=True)


def curand() -> None:
    """The manual: a generator on the host gives the same numbers as one on the device."""
    library = Library("curand")
    xorwow, philox = 101, 161
    for kind in (xorwow, philox):
        expected = np.zeros(4096, dtype=np.float32)
        address = upload(expected)
        for create, out in (
            ("GeneratorHost", c.c_void_p(expected.ctypes.data)),
            ("Generator", address),
        ):
            generator = c.c_void_p()
            library(f"curandCreate{create}", c.byref(generator), kind)
            library("curandSetPseudoRandomGeneratorSeed", generator, c.c_ulonglong(1234))
            library("curandGenerateUniform", generator, out, c.c_size_t(expected.size))
            library("curandDestroyGenerator", generator)
        assert abs(expected.mean() - 0.5) < 0.02
        np.testing.assert_allclose(download(address, expected), expected, rtol=1e-6)


def cufft() -> None:
    library = Library("cufft")
    complex_to_complex, forward = 0x29, -1
    for size, batch in ((256, 4), (360, 1)):
        parts = np.random.default_rng(size).standard_normal((batch, size, 2), dtype=np.float32)
        signal = parts.view(np.complex64)[..., 0]
        address, plan = upload(signal), c.c_int()
        library("cufftPlan1d", c.byref(plan), size, complex_to_complex, batch)
        library("cufftExecC2C", plan, address, address, forward)
        np.testing.assert_allclose(download(address, signal), np.fft.fft(signal), atol=1e-3)
        library("cufftDestroy", plan)


if __name__ == "__main__":
    {check.__name__: check for check in (kernel, reset, curand, cufft)}[sys.argv[1]]()
