"""The shim as a library, compared with NVIDIA's where that can be done without a GPU."""

import ctypes
import json
import re
import sys
from pathlib import Path

import pytest
from generator import areas
from support import before_init
from support.tree import TOP, run

RELEASES = [major * 1000 + minor * 10 for major in range(2, 14) for minor in range(10)]
VERSIONS = [-1, 0, *RELEASES]
NOT_INITIALIZED = 3


def exports(library):
    return set(run(["nm", "-D", "--defined-only", "-j", library], check=True).stdout.split())


class Driver:
    def __init__(self, path):
        self.library = ctypes.CDLL(str(path))
        # cudbg* is the debugger's way into a local GPU, and no part of the driver API.
        self.names = {name for name in exports(path) if not name.startswith("cudbg")}
        self.by_address = {
            ctypes.cast(self.library[name], ctypes.c_void_p).value: name for name in self.names
        }

    def look_up(self, name, version, flags):
        function, status = ctypes.c_void_p(), ctypes.c_int(9)
        arguments = (name.encode(), ctypes.byref(function), version, ctypes.c_uint64(flags))
        result = self.library.cuGetProcAddress_v2(*arguments, ctypes.byref(status))
        found = self.by_address.get(function.value)
        function.value = None
        return (
            result,
            found,
            status.value,
            self.library.cuGetProcAddress(*arguments),
            bool(function),
        )

    def words(self, code):
        name, text = ctypes.c_char_p(b"?"), ctypes.c_char_p(b"?")
        results = (
            self.library.cuGetErrorName(code, ctypes.byref(name)),
            self.library.cuGetErrorString(code, ctypes.byref(text)),
        )
        return results, name.value, text.value


@pytest.fixture(scope="module")
def drivers(plain, nvidia_driver):
    return Driver(plain.shim), Driver(nvidia_driver)


def test_exports_are_exactly_the_real_librarys(plain, drivers):
    assert exports(plain.shim) == drivers[1].names


def test_every_look_up_gives_the_same_function(drivers):
    ours, real = drivers
    names = {re.sub(r"(_v\d)?(_pt..)?$", "", name) for name in real.names} | {"", "cuMemAlloc_v2"}
    questions = [
        (name, version, flags) for name in names for version in VERSIONS for flags in (0, 2)
    ]
    questions += [("cuMemcpy", 12000, flags) for flags in range(10)]
    assert [q for q in questions if ours.look_up(*q) != real.look_up(*q)] == []


def test_error_names_and_strings(drivers):
    ours, real = drivers
    assert [ours.words(code) for code in range(-1, 1100)] == [
        real.words(code) for code in range(-1, 1100)
    ]


def test_the_shim_brings_no_library_into_a_program(plain):
    needed = re.findall(r"NEEDED\s+(\S+)", run(["objdump", "-p", plain.shim], check=True).stdout)
    assert {name for name in needed if not name.startswith("ld-linux")} <= {
        "libc.so.6",
        "libdl.so.2",
        "libm.so.6",
        "libpthread.so.0",
    }


def test_the_shim_needs_no_newer_glibc_than_the_command_that_loads_it(plain):
    def newest(path):
        return max(map(int, re.findall(r"GLIBC_2\.(\d+)", run(["objdump", "-p", path]).stdout)))

    assert newest(plain.shim) <= newest(plain.rgpu)


# Where the shim does not answer as NVIDIA's driver does until cuInit has succeeded.
OTHERWISE_BEFORE_INIT = {
    "they work without cuInit, and here need the server": (
        "cuLogsDump|cuCoredump.etAttribute$|cuUserObjectCreate|cuThreadExchangeStreamCaptureMode"
    ),
    "they look into arrays, or at values other than zero": (
        "cuMem(Discard|Prefetch).*BatchAsync_ptsz"
        "|cuDeviceRegisterAsyncNotification|cuLaunchCooperativeKernelMultiDevice"
    ),
}


def test_behaviour_before_init_and_after_a_failed_one(plain, nvidia_driver):
    cuda = Path(run([TOP / "deploy/find-cuda"], check=True).stdout.strip(), "include")
    signatures = areas.signatures(
        cuda, Path(run(["cc", "-print-file-name=include"]).stdout.strip())
    )
    entries = {symbol: entry for entry in areas.entries().values() for symbol in entry.symbols}
    calls = [
        (name, arguments)
        for name in sorted(exports(plain.shim) - {"cuInit"})
        for arguments in before_init.arguments_for(name, signatures.get(name, []))
    ]

    def answers(library):
        command = [sys.executable, before_init.__file__, library]
        hidden = {"CUDA_VISIBLE_DEVICES": "", "RGPU_LEASE": ""}
        return json.loads(run(command, hidden, input=json.dumps(calls), check=True).stdout)

    ours, real = answers(plain.shim), answers(nvidia_driver)
    if real["cuInit"] != 100:
        pytest.skip(f"cuInit gives {real['cuInit']}, as it does beside another release's module")
    assert ours["cuInit"] == 100
    excused = re.compile("|".join(OTHERWISE_BEFORE_INIT.values()))
    differences = []
    for moment in ("before", "after"):
        for (name, arguments), got, wanted in zip(calls, ours[moment], real[moment], strict=True):
            # A refused function does not look at its arguments.
            expected = NOT_INITIALIZED if entries[name].how == "refused" else wanted
            is_allowed = wanted == before_init.CRASH or excused.match(name)
            if got == before_init.CRASH or (got != expected and not is_allowed):
                differences.append((moment, name, arguments, got, wanted))
    assert differences == []
