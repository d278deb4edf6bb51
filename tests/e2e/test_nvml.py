"""NVML through rgpu: on the CPU device, and every forwarded call against a recording library."""

import json
import os
import signal
import struct
import sys
import sysconfig
from pathlib import Path

import pytest
from clang.cindex import TypeKind
from generator import libclang
from generator.nvml import table
from support import wire
from support.libraries import compile_to
from support.tree import TOP, run

PROGRAM = [sys.executable, TOP / "tests/programs/nvml_program.py"]
HEADER = Path(sysconfig.get_path("purelib")) / "nvidia/cu13/include/nvml.h"
OPEN = "import ctypes as c; nvml = c.CDLL('libnvidia-ml.so.1'); device = c.c_void_p()\n"
MONITOR = 6


@pytest.fixture
def server(serve):
    return serve("--device", "cpu:2")


@pytest.mark.parametrize("check", ["identity", "bad_input", "utilisation", "in_a_forked_child"])
def test_on_the_cpu_device(plain, server, check):
    settings = {"KERNELS": str(plain.program("kernels.ptx")), "CUDA_VISIBLE_DEVICES": "0"}
    result = run([*plain.through(server), *PROGRAM, check], settings, timeout=60)
    assert (result.returncode, result.stderr) == (0, "")


def test_memory_is_the_whole_devices_and_processes_are_the_leases(plain, server, launch):
    launch([*plain.through(server), *PROGRAM, "holds_memory"])
    result = run([*plain.through(server), *PROGRAM, "memory_and_processes"], timeout=60)
    assert (result.returncode, result.stderr) == (0, "")


def test_a_refused_call_names_itself_once(plain, server):
    script = OPEN + "print(nvml.nvmlInit_v2(), *(nvml.nvmlDeviceSetEccMode(0, 0) for _ in 'ab'))"
    result = run([*plain.through(server), sys.executable, "-c", script])
    [line] = result.stderr.splitlines()
    assert result.stdout == "0 3 3\n" and "nvmlDeviceSetEccMode is not supported: only the" in line


def test_without_a_lease_or_an_nvml_on_the_server(plain, serve, tmp_path):
    command = [sys.executable, "-c", OPEN + "print(nvml.nvmlInit_v2())"]
    result = run(command, {"LD_LIBRARY_PATH": str(plain.shim.parent)})
    assert result.stdout == "9\n" and "rgpu run" in result.stderr
    (tmp_path / "libnvidia-ml.so.1").touch()
    (tmp_path / "driver.so").symlink_to(plain.null_driver)
    result = run([*plain.through(serve("--driver", tmp_path / "driver.so")), *command])
    assert result.stdout == "9\n" and "NVML cannot start: the server has none" in result.stderr


def test_a_lost_worker_is_said_once_and_nvml_can_start_again(plain, serve, launch):
    server = serve("--device", "cpu", "--grace", "0")
    script = f"""{OPEN}
nvml.nvmlInit_v2(); print("ready", flush=True); input()
ask = lambda: nvml.nvmlSystemGetCudaDriverVersion(c.byref(device))
print(ask(), ask(), nvml.nvmlInit_v2(), ask())"""
    process = launch([*plain.through(server), sys.executable, "-c", script])
    os.kill(*server.workers(), signal.SIGKILL)
    output, errors = process.communicate("\n")
    assert output == "15 15 0 0\n" and errors.count("NVML lost the server") == 1


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        (struct.pack("<HI", 14, 1), bytes(4) + wire.sized(b"rgpu CPU device")),
        (struct.pack("<H", 9999), struct.pack("<i", 3)),
        (struct.pack("<HI", 14, 2), b"no device 2"),
        (struct.pack("<H", 14), b"a message ends before its contents do"),
        (
            struct.pack("<HIII", 33, 0, 4, 0x2000028),
            b"a struct is not of the size that its version gives",
        ),
    ],
)
def test_the_monitors_wire(server, question, answer):
    opening = struct.pack("<H", 1), struct.pack("<iI", 0, 2)
    with wire.Client(server) as client:
        monitor = wire.Channel(server, wire.preamble(MONITOR, client.lease))
        for body, expected in (opening, (question, answer)):
            monitor.send(wire.COMMANDS_FRAME, body)
            assert monitor.receive()[1] == expected
        monitor.close()


def described(parameter):
    """A parameter of nvml.h, in the table's words."""
    pointee = parameter.type.get_canonical().get_pointee()
    if parameter.type.spelling == "nvmlDevice_t":
        return "device", 0
    if pointee.kind == TypeKind.INVALID:
        return "in", parameter.type.get_size() - 4
    if pointee.spelling == "char":
        return "text", 0
    fields = list(pointee.get_fields()) if pointee.kind == TypeKind.RECORD else []
    assert all(field.type.get_canonical().kind != TypeKind.POINTER for field in fields)
    return "versioned" if fields and fields[0].spelling == "version" else "out", pointee.get_size()


def test_the_table_agrees_with_nvidias_header():
    compiler = run(["cc", "-print-file-name=include"]).stdout.strip()
    flags = "-xc", "-DNVML_NO_UNVERSIONED_FUNC_DEFS"
    top = libclang.parse(HEADER, [compiler], *flags, error=AssertionError)
    declared = {function.spelling: function for function in libclang.functions(top)}
    assert len(declared) > 400 and set(declared) <= set(table.entries())
    for query in table.queries():
        # The old forms of PciInfo give 36 of its 68 bytes.
        listed = [(kind, 68 if size == 36 else size) for kind, size in query.parameters]
        listed += [("in", 0)] * (listed[-1][0] == "text")
        assert listed == [*map(described, declared[query.name].get_arguments())], query.name


def recording_function(query):
    """Fills each output with a digest of the function's number and of all its inputs."""
    parameters, inputs, outputs = [], [str(query.number)], []
    for index, (kind, size) in enumerate(query.parameters):
        name = f"p{index}"
        parameters.append(f"unsigned {name}" if kind == "in" else f"char *{name}")
        if kind in ("in", "device", "versioned"):
            value = f"{name}[{size} - 1]" if kind == "versioned" else f"(long){name}"
            inputs.append(f"{index + 1} * {value}")
        if kind == "text":
            outputs.append(f'sprintf({name}, "%d", digest);')
        elif size:
            outputs.append(f"memset({name} + {4 * (kind != 'out')}, digest + {index}, 100);")
    body = f"unsigned char digest = {' + '.join(inputs)}; {' '.join(outputs)}"
    return f"int {query.name}({', '.join(parameters)}) {{ {body} return 0; }}"


CALLS_ALL = """
import ctypes as c, json, sys
nvml, device = c.CDLL(sys.argv[1]), c.c_void_p()
assert nvml.nvmlInit_v2() == nvml.nvmlDeviceGetHandleByIndex_v2(0, c.byref(device)) == 0
for name, parameters in json.load(sys.stdin):
    arguments, outputs = [], []
    for index, (kind, size) in enumerate(parameters):
        version = (size + (1 << 24)).to_bytes(4, "little")
        outputs.append(c.create_string_buffer(version + b"x" * 200))
        own = {"in": [index + 5], "device": [device], "text": [outputs[-1], 96]}
        arguments += own.get(kind, [outputs[-1]])
    result = nvml[name](*arguments)
    print(name, result, [o.raw[:size] or o.value for o, (_, size) in zip(outputs, parameters)])
    if "/rgpu/shim/" in sys.argv[1]:
        assert all(o.raw[n : n + 4] == b"xxxx" for o, (_, n) in zip(outputs, parameters) if n)
"""


def test_every_forwarded_call_gives_what_the_servers_library_does(plain, serve, tmp_path):
    source = """#include <stdio.h>
    #include <string.h>
    int nvmlInit_v2(void) { return 0; }
    int nvmlDeviceGetHandleByUUID(char *uuid, long *device) { *device = 77; return 0; }
    int nvmlDeviceGetHandleByIndex_v2(int index, long *device) { *device = 77; return 0; }
    """ + "\n".join(map(recording_function, table.queries()))
    library = compile_to(tmp_path / "libnvidia-ml.so.1", source, "-shared")
    (tmp_path / "driver.so").symlink_to(plain.null_driver)
    server = serve("--driver", tmp_path / "driver.so")
    calls = json.dumps([(query.name, query.parameters) for query in table.queries()])
    command = [sys.executable, "-c", CALLS_ALL]
    direct = run([*command, library], input=calls, check=True)
    remote = run(
        [*plain.through(server), *command, plain.shim.with_name(library.name)], input=calls
    )
    assert (remote.stdout.splitlines(), remote.stderr) == (direct.stdout.splitlines(), "")
    assert len(direct.stdout.splitlines()) == len(table.queries())
