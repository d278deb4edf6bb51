"""Memory, registers and virtual tables, through recorder.cpp. It reads data, and never code."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import pickle
import resource
import signal
import struct
from collections.abc import Callable
from ctypes import addressof, byref, c_bool, c_size_t, c_uint8, c_uint64, c_void_p
from pathlib import Path
from typing import TypeVar

from table_file import Method

T = TypeVar("T")

WORD = 8
MAX_SLOTS = 256
MAX_STACK_WORDS = 32
TRIAL_SECONDS = 5


class Frame(ctypes.Structure):
    _fields_ = (
        ("integers", c_uint64 * 6),
        ("floats", c_uint64 * 8),
        ("stack", c_uint64),
        ("results", c_uint64 * 3),
    )


class ResultPlace(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("in_memory", c_bool), ("is_float", c_bool * 2))


Place = c_uint8 * 2
Handler = ctypes.CFUNCTYPE(None, c_size_t, ctypes.POINTER(Frame))

_kept: list[object] = []


def store(data: bytes) -> int:
    """The address of a copy that is never freed."""
    _kept.append(copy := ctypes.create_string_buffer(data, len(data) + WORD))
    return addressof(copy)


def words(*values: int) -> bytes:
    return struct.pack(f"{len(values)}Q", *values)


@functools.cache
def _own_memory(pid: int) -> int:
    return os.open(f"/proc/{pid}/mem", os.O_RDONLY)


def peek(address: int, size: int) -> bytes:
    """Gives zeros for what is not mapped: a wrong signature takes any number for an address."""
    data = b""
    with contextlib.suppress(OSError, OverflowError):
        data = os.pread(_own_memory(os.getpid()), size, address)
    return data.ljust(size, b"\0")


def poke(address: int, data: bytes) -> None:
    ctypes.memmove(address, data, len(data))


def word_at(address: int) -> int:
    return int.from_bytes(peek(address, WORD), "little")


def text_at(address: int) -> str:
    return peek(address, 128).partition(b"\0")[0].decode(errors="replace")


@functools.cache
def _type_info_class(name: str) -> int:
    """The virtual pointer of one of the C++ ABI's classes for type information."""
    symbol = f"_ZTVN10__cxxabiv1{len(name)}{name}E"
    return addressof(c_uint8.in_dll(ctypes.CDLL("libstdc++.so.6"), symbol)) + 2 * WORD


def type_info(*mangled: str) -> int:
    """Makes that of a class, given its name and then its bases' names."""
    name = store(mangled[0].encode())
    if len(mangled) == 1:
        return store(words(_type_info_class("__class_type_info"), name))
    return store(words(_type_info_class("__si_class_type_info"), name, type_info(*mangled[1:])))


def type_names(address: int) -> list[str]:
    """What `typeid` gives for the object there, and then for each of its bases."""
    names: list[str] = []
    info = word_at(word_at(address) - WORD)
    while word_at(info) == _type_info_class("__si_class_type_info"):
        names.append(text_at(word_at(info + WORD)))
        info = word_at(info + 2 * WORD)
    if word_at(info) == _type_info_class("__class_type_info"):
        names.append(text_at(word_at(info + WORD)))
    return names


def virtual_functions(address: int) -> list[int]:
    """A virtual table ends where the next one's header, or any other data, begins."""
    maps = [line.split() for line in Path("/proc/self/maps").read_text().splitlines()]
    code = [range(*(int(end, 16) for end in row[0].split("-"))) for row in maps if "x" in row[1]]
    found: list[int] = []
    while True:
        function = word_at(word_at(address) + WORD * len(found))
        if not any(function in mapping for mapping in code):
            return found
        found.append(function)


class Recorder:
    """The library of recorder.cpp."""

    def __init__(self, path: Path, structs: list[str]) -> None:
        self.path = path
        self._library = ctypes.CDLL(str(path))
        self._library.recorder_thunk.restype = self._library.recorder_argument.restype = c_void_p
        self._library.recorder_places.restype = c_bool
        self._structs = "\n".join(["format 1", "release 0", *structs, ""]).encode()
        self._thunks = words(*map(self._library.recorder_thunk, range(MAX_SLOTS)))
        self._places: dict[Method, tuple[list[ctypes.Array[c_uint8]], ResultPlace] | None] = {}
        self.on_call: Callable[[int, Frame], None] = lambda slot, frame: None
        self._handler = Handler(lambda slot, frame: self.on_call(slot, frame.contents))
        self._library.recorder_set_handler(self._handler)

    def create_next(self, address: int) -> None:
        """Sets what TensorRT's entry points return."""
        c_void_p.in_dll(self._library, "recorder_next_object").value = address

    def virtual_table(self, info: int) -> int:
        """Makes one in which each slot calls `on_call`."""
        return store(words(0, info) + self._thunks) + 2 * WORD

    def _layout(self, method: Method) -> tuple[list[ctypes.Array[c_uint8]], ResultPlace] | None:
        if method not in self._places:
            function = Method("", "f", ("void*", *method.parameters), method.result)
            places, result = (Place * len(function.parameters))(), ResultPlace()
            fits = self._library.recorder_places(
                self._structs, str(function).encode(), places, byref(result)
            )
            self._places[method] = (list(places), result) if fits else None
        return self._places[method]

    def can_pass(self, method: Method) -> bool:
        return self._layout(method) is not None

    def result_place(self, method: Method) -> ResultPlace:
        layout = self._layout(method)
        assert layout is not None
        return layout[1]

    def arguments(self, method: Method, frame: Frame) -> list[int]:
        """Where `this` is in the frame, and then each argument."""
        layout = self._layout(method)
        assert layout is not None
        return [self._library.recorder_argument(byref(frame), place) for place in layout[0]]

    def set_result(self, method: Method, frame: Frame, value: bytes) -> None:
        place = self.result_place(method)
        if place.in_memory:
            self._library.recorder_set_result(byref(frame), byref(place), value)
        else:
            # Whole registers, so that a caller that reads more than was declared shows it.
            whole = ResultPlace(max(place.size, WORD), False, place.is_float)
            self._library.recorder_set_result(byref(frame), byref(whole), value.ljust(16, b"\0"))

    def invoke(self, function: int, method: Method, arguments: list[bytes]) -> int:
        """Calls it with `this` and these arguments. Gives the address of its result."""
        place = self.result_place(method)
        result = store(bytes(max(place.size, 2 * WORD)))
        frame = Frame(stack=store(bytes(MAX_STACK_WORDS * WORD)))
        frame.integers[0] = result
        for address, value in zip(self.arguments(method, frame), arguments, strict=True):
            poke(address, value)
        self._library.recorder_invoke(
            c_void_p(function), byref(frame), byref(place), c_void_p(result)
        )
        return result


def in_child(trial: Callable[[], T]) -> T | None:
    """Runs it in a copy of this process. Gives None if that crashed, hung or raised."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            signal.alarm(TRIAL_SECONDS)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            for output in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), output)
            os.write(writing, pickle.dumps(trial()))
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        answer = pipe.read()
    os.waitpid(child, 0)
    return pickle.loads(answer) if answer else None
