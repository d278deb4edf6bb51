"""rgpu's CUDA runtime: its results natively and through rgpu, its exports and its messages."""

import ctypes
import functools
import json
import re
import sys
import tempfile
from pathlib import Path

import pytest
from generator.runtime.table import MAJORS, parse
from support.tree import TOP, run, without_device_lines


@pytest.fixture(params=MAJORS)
def major(request):
    return request.param


def table(major):
    return parse((TOP / "proto/api/runtime/runtime.txt").read_text(), major)


def symbols(library, *flags):
    listing = run(["nm", "--dynamic", *flags, library], check=True).stdout
    return {line.split()[-1] for line in listing.splitlines() if line.split()[-2] != "A"}


def nvidia_runtime(major):
    """It loads without a GPU. It is asked only for what needs no driver."""
    home = Path(run([TOP / "deploy/find-cuda"]).stdout.strip())
    home = home if major == 13 else TOP / "build/cuda12/nvidia/cuda_runtime"
    return next(home.glob(f"lib*/libcudart.so.{major}"))


@functools.cache
def natively(tree, major, case):
    """What the case prints, and the runtime's functions that it calls."""
    with tempfile.TemporaryDirectory() as folder:
        env = {
            "LD_LIBRARY_PATH": f"{tree.runtime(major).parent}:{tree.cpu_device.parent}",
            "RGPU_CPU_DEVICES": "2",
            "LD_DEBUG": "bindings",
            "LD_DEBUG_OUTPUT": f"{folder}/log",
        }
        result = run([tree.program(f"runtime_cases_{major}"), case], env)
        log = "".join(path.read_text() for path in Path(folder).iterdir())
    assert (result.returncode, without_device_lines(result.stderr)) == (0, ""), result.stdout
    assert "passed\n" in result.stdout
    # The rest of a line is a second write, and another thread's may come between.
    bound = r"runtime_cases_\d+ \S+ to \S*libcudart\S* \S+ normal symbol `(\w+?)(?:_pt..)?'"
    return result.stdout, set(re.findall(bound, log))


@pytest.fixture(scope="module")
def two_devices(tree):
    with tree.serve("--device", "cpu:2") as server:
        yield server
        assert "Sanitizer" not in server.log()


@pytest.mark.parametrize(("link", "sync"), [("tcp", "0"), ("shm", "0"), ("tcp", "1")])
def test_c_program(tree, two_devices, runtime_case, major, link, sync):
    command = [tree.program(f"runtime_cases_{major}"), runtime_case]
    result = run([*tree.through(two_devices, "--transport", link), *command], {"RGPU_SYNC": sync})
    assert (result.returncode, without_device_lines(result.stderr)) == (0, ""), result.stdout
    assert result.stdout == natively(tree, major, runtime_case)[0]


def test_every_served_function_is_called_by_a_case(tree, major):
    """The loader binds a function at its first call, and says so under LD_DEBUG."""
    called = {name for case in tree.runtime_cases() for name in natively(tree, major, case)[1]}
    served = {name for name, entry in table(major).items() if entry.how != "refused"}
    assert served - called == set()


def test_exports_are_the_real_librarys(plain, major):
    """The toolkit may be older than 13.2, whose names the table has too."""
    ours, real = (
        symbols(f, "--defined-only") for f in (plain.runtime(major), nvidia_runtime(major))
    )
    later = [entry for entry in table(major).values() if "after CUDA 13.0" in entry.reason]
    assert ours == real | {f"{name}@@libcudart.so.13" for entry in later for name in entry.symbols}


def test_it_needs_only_the_driver_of_its_own_time(plain):
    needed = re.findall(r"NEEDED.*\[(\w+)", run(["readelf", "-d", plain.runtime(12)]).stdout)
    assert set(needed) <= {"libcuda", "libc", "libdl", "libm", "libpthread", "ld"}
    header = (TOP / "build/cuda12/nvidia/cuda_runtime/include/cuda.h").read_text()
    used = {re.sub("_ptds$", "", name) for name in symbols(plain.runtime(12), "--undefined-only")}
    unknown = {name for name in used if name.startswith("cu")} - set(re.findall(r"\w+", header))
    assert unknown <= {"cuProfilerStart", "cuProfilerStop"}


def in_python(tree, server, major, code):
    script = f"from ctypes import *; rt = CDLL('{tree.runtime(major)}'); {code}"
    return run([*tree.through(server), sys.executable, "-c", script])


def test_error_names_and_strings(plain, two_devices, major):
    real = ctypes.CDLL(nvidia_runtime(major))
    real.cudaGetErrorName.restype = real.cudaGetErrorString.restype = ctypes.c_char_p
    words = "[(rt.cudaGetErrorName(n), rt.cudaGetErrorString(n)) for n in {}]"
    code = "rt.cudaGetErrorName.restype = rt.cudaGetErrorString.restype = c_char_p; print({})"
    if major == 13 and len(symbols(nvidia_runtime(13), "--defined-only")) > 422:
        pytest.skip("the table has the words of CUDA 13.0, and this toolkit is newer")
    codes = range(-1, 1100)
    ours = in_python(plain, two_devices, major, code.format(words.format(codes)))
    assert (
        ours.stdout
        == f"{[(real.cudaGetErrorName(n), real.cudaGetErrorString(n)) for n in codes]}\n"
    )


def test_a_refused_call_names_itself_once(plain, two_devices, major):
    refused = {s: e.reason for e in table(major).values() if e.reason for s in e.symbols}
    code = f"print({{(rt[n](), rt.cudaGetLastError()) for n in {list(refused)} * 2}})"
    result = in_python(plain, two_devices, major, code)
    assert result.stdout == "{(801, 801)}\n"
    assert result.stderr.splitlines() == [
        f"rgpu: {name} is not supported: {reason}" for name, reason in refused.items()
    ]


def test_a_runtime_that_is_newer_than_the_driver_says_so(plain, tree, serve):
    server = serve("--driver", tree.program("libold_driver.so"))
    code = "n = c_int(7); print(rt.cudaGetDeviceCount(byref(n)), n.value, rt.cudaSetDevice(0))"
    assert in_python(plain, server, 12, code).stdout == "0 1 0\n"
    result = in_python(plain, server, 13, code)
    assert result.stdout == "35 0 35\n"
    [message] = result.stderr.splitlines()
    assert "runtime of CUDA 13" in message and "only CUDA 12.0" in message


def test_registration_makes_no_call(tree, two_devices, tmp_path):
    stats = tmp_path / "stats.json"
    command = [tree.program("runtime_cases_13"), "--list"]
    run([*tree.through(two_devices, "--stats", stats), *command], check=True)
    assert json.loads(stats.read_text())["calls"] == 0


def test_a_step_costs_only_the_drivers_calls_and_one_round_trip(tree, two_devices, tmp_path):
    def measure(steps):
        flags = ["--transport", "tcp", "--stats", tmp_path / "stats.json"]
        command = [tree.program("runtime_cases_13"), "repeats_a_step", str(steps)]
        run([*tree.through(two_devices, *flags), *command], check=True)
        return json.loads((tmp_path / "stats.json").read_text())

    few, many = measure(2), measure(12)
    assert many["round_trips"] - few["round_trips"] == 10
    assert many["calls"] - few["calls"] == 10 * 23


def test_no_served_function_rests_on_a_refused_one(plain, major):
    listing = run([plain.rgpu, "coverage"], check=True).stdout
    served = set(re.findall(r"^driver +served +(\w+)", listing, re.M))
    used = {s for s in symbols(plain.runtime(major), "--undefined-only") if s.startswith("cu")}
    assert len(used) > 200 and used - served == set()
