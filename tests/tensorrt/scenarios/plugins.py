"""Scenarios with the plugin of tests/tensorrt/plugin, whose libraries are in $ANCHORS."""

import ctypes
import mmap
import os
import shutil

import numpy as np
import tensorrt as trt
from common import Build, infer, scenario, values

X = values(2, 4)


def library(stem):
    return f"{os.environ['ANCHORS']}/lib{stem}_{trt.__version__.partition('.')[0]}.so"


def creator():
    return trt.get_plugin_registry().get_creator("Anchors", "1", "")


def plugin_with(name, floats, structs, maker=None):
    field = trt.PluginField(name, floats, trt.PluginFieldType.FLOAT32)
    field.size = structs
    fields = trt.PluginFieldCollection([field])
    return (maker or creator()).create_plugin("yolo", fields, trt.TensorRTPhase.BUILD)


def before_a_guard_page(structs):
    """Small whole numbers, whose sum is exact."""
    size = -(-32 * structs // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.float32)
    guard = ctypes.c_void_p(memory.ctypes.data + size)
    assert ctypes.CDLL(None).mprotect(guard, mmap.PAGESIZE, 0) == 0
    floats = memory[size // 4 - 8 * structs : size // 4]
    floats[:] = np.random.default_rng(structs).integers(1, 9, floats.size)
    return floats


def check_anchors(name="now", floats=None):
    floats = before_a_guard_page(3) if floats is None else floats
    build = Build()
    x = build.network.add_input("x", trt.float32, X.shape)
    plugin = plugin_with(name, floats, floats.size // 8)
    engine = build.output(build.network.add_plugin_v3([x], [], plugin)).engine()
    found = infer(engine.create_execution_context(), X)
    assert np.array_equal(found, X + floats.sum()), (found, floats.sum())
    print(name, floats.sum())


def is_registered(loaded):
    return ctypes.c_bool.in_dll(loaded, "anchors_are_registered").value


@scenario
def a_library_registers_itself():
    assert is_registered(ctypes.CDLL(library("anchors")))
    check_anchors()


@scenario
def a_library_lists_its_creators():
    registry, path = trt.get_plugin_registry(), library("listed_anchors")
    for name in (path, os.path.relpath(path), os.path.basename(path)):
        handle = registry.load_library(name)
        check_anchors()
        registry.deregister_library(handle)
        assert creator() is None


@scenario
def libraries_are_refused():
    assert not is_registered(ctypes.CDLL(library("anchors")))
    assert trt.get_plugin_registry().load_library(library("listed_anchors")) is None
    assert creator() is None


@scenario
def bad_libraries_are_refused():
    with open("notes.so", "w") as file:
        file.write("private")
    shutil.copy(library("listed_anchors"), "libalone.so")
    with open(library("listed_anchors"), "rb") as whole, open("libcut.so", "wb") as cut:
        cut.write(whole.read(20))
    for name in ("absent.so", "notes.so", "libalone.so", "libcut.so"):
        assert trt.get_plugin_registry().load_library(f"./{name}") is None
    assert trt.get_plugin_registry().load_library(library("listed_anchors"))
    check_anchors()


@scenario
def fields_arrive_as_the_plugin_reads_them():
    ctypes.CDLL(library("anchors"))
    for name in ("now", "later", "threaded"):
        for structs in (1, 3, 129, 50_000):
            check_anchors(name, before_a_guard_page(structs))
    floats = before_a_guard_page(3)
    for _ in range(2):
        floats[-1] += 1  # which is past the declared length
        check_anchors("now", floats)


@scenario
def a_plugin_reads_past_the_programs_memory(name):
    ctypes.CDLL(library("anchors"))
    assert plugin_with(name, before_a_guard_page(3), 2000) is None
    if name == "now":
        check_anchors()


@scenario
def a_field_holds_a_pointer():
    ctypes.CDLL(library("anchors"))
    floats = before_a_guard_page(3)
    address = np.array([floats.ctypes.data], np.uint64)
    assert plugin_with("pointer", address.view(np.float32), 2) is None
    check_anchors()


@scenario
def a_plugin_reads_too_far():
    ctypes.CDLL(library("anchors"))
    assert plugin_with("now", np.zeros(24 << 20, np.float32), 3 << 20) is None
    check_anchors()


@scenario
def too_many_fields_are_given():
    ctypes.CDLL(library("anchors"))
    floats, found = np.ones(20_001, np.float32), creator()
    for _ in range(100):  # the same field counts once
        assert plugin_with("sum", floats[:1], 1)
    made = [plugin_with("sum", floats[at:], 1, found) is not None for at in range(floats.size)]
    assert made == [True] * 20_000 + [False]


@scenario
def fields_are_given(count, structs):
    ctypes.CDLL(library("anchors"))
    floats = before_a_guard_page(int(structs))
    for _ in range(int(count)):
        assert plugin_with("now" if int(structs) > 1 else "sum", floats, int(structs))
