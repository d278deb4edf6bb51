"""Calls the driver and the libraries through ctypes, by the generator's description of them."""

import ctypes
import functools
import json
import os
import re
from collections import Counter
from pathlib import Path

from support.tree import TOP

BUILD = TOP / "build"  # Python cannot load a sanitized library
MARK = "cuMemGetInfo"
RESULTS = {
    "status": ctypes.c_int,
    "text": ctypes.c_char_p,
    "none": None,
    "number": ctypes.c_size_t,
}


@functools.cache
def functions():
    described = json.loads((BUILD / "generated/libraries/functions.json").read_text())
    return {one["name"]: one | {"index": index} for index, one in enumerate(described)}


def files():
    """Each library's file name without its version, and its major versions."""
    found = {}
    for one in functions().values():
        found.setdefault(one["file"], set()).update(one["sonames"])
    return found


@functools.cache
def enumerators():
    headers = "".join(map(Path.read_text, (BUILD / "library-headers/13").glob("*.h")))
    return dict(re.findall(r"^ *(CU\w+)[ \w]*= *(\d+)", headers, re.MULTILINE))


def constant(name):
    """An enumerator whose header spells its number."""
    return int(enumerators()[name])


def named(value):
    """A string stands for that enumerator."""
    return constant(value) if isinstance(value, str) else value


def c_type(parameter):
    return getattr(ctypes, "c_" + parameter["c_type"].removesuffix("_t"))


@functools.cache
def load(name, major=None):
    """From the folder that LIBRARIES names, or else rgpu's own."""
    described = functions()[name]
    folder = os.environ.get("LIBRARIES", BUILD / "lib/rgpu/libraries")
    library = ctypes.CDLL(f"{folder}/{described['file']}.{major or described['sonames'][-1]}")
    function = getattr(library, name)
    function.restype = RESULTS[described["result"]]
    function.argtypes = list(map(c_type, described["parameters"]))
    return function


def address_of(value):
    if hasattr(value, "ctypes"):
        return value.ctypes.data
    return value if isinstance(value, int | float) else ctypes.addressof(value)


def call(name, *arguments, major=None):
    """A ctypes or NumPy object is passed by its address."""
    return load(name, major)(*map(address_of, arguments))


def do(name, *arguments):
    status = call(name, *arguments)
    assert status == 0, f"{name} gives {status}"


def make(name, *arguments):
    handle = ctypes.c_uint64()
    do(name, handle, *arguments)
    return handle.value


def ints(*values):
    return (ctypes.c_int * len(values))(*values)


def words(*values):
    return (ctypes.c_uint64 * len(values))(*values)


class Driver:
    """With the first device's primary context current."""

    def __init__(self):
        self.library = ctypes.CDLL("libcuda.so.1")
        self.do("cuInit", 0)
        self.do("cuCtxSetCurrent", self.make("cuDevicePrimaryCtxRetain", 0))

    def call(self, name, *arguments):
        return getattr(self.library, name)(*(ctypes.c_uint64(address_of(a)) for a in arguments))

    def do(self, name, *arguments):
        status = self.call(name, *arguments)
        assert status == 0, f"{name} gives {status}"

    def make(self, name, *arguments):
        handle = ctypes.c_uint64()
        self.do(name, handle, *arguments)
        return handle.value

    def mark(self):
        """Shows in a trace, for trips_between_marks."""
        self.do(f"{MARK}_v2", words(0), words(0))

    def upload(self, array):
        address = self.make("cuMemAlloc_v2", array.nbytes)
        self.do("cuMemcpyHtoD_v2", address, array, array.nbytes)
        return address

    def download(self, address, like):
        array = like.copy("K")
        self.do("cuMemcpyDtoH_v2", array, address, array.nbytes)
        return array


def trips_between_marks(trace):
    """For each stretch between two marks, the round trips by their function."""
    events = json.loads(trace.read_text())["traceEvents"]
    stretches = [Counter()]
    for event in sorted(events, key=lambda event: event["ts"]):
        if event["name"].startswith(MARK):
            stretches.append(Counter())
        elif event["cat"] == "round trip" and event["name"].startswith(("cublas", "cudnn")):
            stretches[-1][event["name"]] += 1
    return stretches[1:-1]
