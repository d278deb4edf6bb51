"""Runs cuda-python's `runtime` module on rgpu's runtime.

From 12.9 on, cuda-bindings embeds NVIDIA's runtime in an inner module. Its other modules take that
one's functions from the table `__pyx_capi__`, where Cython keeps `_cudaMalloc` and the rest as
capsules that are named by their C signatures. They get a table of rgpu's functions with the same
names and signatures, so the embedded runtime is never called.
"""

from __future__ import annotations

import contextlib
import importlib
import os
from importlib.machinery import ExtensionFileLoader
from pathlib import Path
from types import ModuleType

RUNTIMES = Path(__file__).parents[2] / "runtime"
NOT_SUPPORTED = 801

# For each major version, the names that its headers turn into other symbols.
RENAMED = {
    "12": {
        "cudaGetDeviceProperties": "cudaGetDeviceProperties_v2",
        "cudaSignalExternalSemaphoresAsync": "cudaSignalExternalSemaphoresAsync_v2",
        "cudaStreamGetCaptureInfo": "cudaStreamGetCaptureInfo_v2",
        "cudaWaitExternalSemaphoresAsync": "cudaWaitExternalSemaphoresAsync_v2",
    },
    "13": {},
}

# A table without these has a shape that is not known here.
LANDMARKS = {
    "_cudaMalloc": b"cudaError_t (void **, size_t)",
    "_cudaGetLastError": b"cudaError_t (void)",
}

refusals: list[object] = []  # C code keeps their addresses


def major_version() -> str:
    # Some releases import the runtime before the package has its own __version__.
    names = vars(importlib.import_module("cuda.bindings._version"))
    version = names.get("__version__") or names["get_versions"]()["version"]
    return str(version).split(".")[0]


def wants_per_thread_stream() -> bool:
    value = os.environ.get("CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM", "")
    return value.strip().lower() not in ("", "0", "false", "no", "off")


class Refusal:
    """Stands for a function that rgpu's runtime does not export."""

    def __init__(self, name: str) -> None:
        self.unsaid = [f"rgpu: {name} is not supported: it is newer than rgpu's runtime\n"]

    def __call__(self) -> int:
        with contextlib.suppress(IndexError, OSError):
            os.write(2, self.unsaid.pop().encode())
        return NOT_SUPPORTED


def table_like(theirs: dict[str, object], major: str) -> dict[str, object]:
    """Raises ImportError, LookupError, OSError or ValueError if there can be none."""
    import ctypes  # some builds of Python lack it
    from ctypes import CFUNCTYPE, PYFUNCTYPE, c_int, c_void_p, py_object

    # Prototypes of our own, because the program shares those of ctypes.pythonapi.
    name_of = PYFUNCTYPE(c_void_p, py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    new_capsule = PYFUNCTYPE(py_object, c_void_p, c_void_p, c_void_p)(
        ("PyCapsule_New", ctypes.pythonapi)
    )

    def signature(key: str) -> bytes:
        address = name_of(theirs[key])
        return ctypes.string_at(address) if address else b""

    if any(signature(key) != expected for key, expected in LANDMARKS.items()):
        raise LookupError
    renamed = RENAMED[major]
    runtime = ctypes.CDLL(str(RUNTIMES / f"libcudart.so.{major}"))
    suffixes = ("_ptsz", "_ptds", "") if wants_per_thread_stream() else ("",)

    def function(name: str) -> object:
        for suffix in suffixes:
            with contextlib.suppress(AttributeError):
                return runtime[renamed.get(name, name) + suffix]
        if not signature(f"_{name}").startswith(b"cudaError_t ("):
            raise LookupError
        refusals.append(CFUNCTYPE(c_int)(Refusal(name)))
        return refusals[-1]

    # The other entries are helpers, which do not call the embedded runtime.
    return theirs | {
        key: new_capsule(function(key[1:]), name_of(capsule), None)
        for key, capsule in theirs.items()
        if key.startswith("_cuda")
    }


class Loader(ExtensionFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        # A release that is left alone gets the driver's message at its first call.
        with contextlib.suppress(ImportError, LookupError, OSError, ValueError):
            names = vars(module)
            names["__pyx_capi__"] = table_like(names["__pyx_capi__"], major_version())
