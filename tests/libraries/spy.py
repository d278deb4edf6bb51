"""The program's side of tests/spies/spy_library.c."""

import ctypes
import functools
import itertools
import mmap
import os
from ctypes import c_char, c_uint8, c_uint32, c_uint64

from . import api

ROOM = 1024


class Argument(ctypes.Structure):
    _fields_ = (
        *((name, c_uint64) for name in ("word", "skips")),
        *((name, c_uint32) for name in ("reads", "writes", "follows", "vectors")),
        *((name, c_uint8 * ROOM) for name in ("seen", "answer")),
    )


class Script(ctypes.Structure):
    _fields_ = (
        *((name, c_uint64) for name in ("calls", "result", "watched", "watched_word")),
        *((name, c_uint32) for name in ("function", "count", "gives_text", "gives_variable")),
        ("text", c_char * 64),
        ("arguments", Argument * 40),
    )


def pattern(seed, size=ROOM):
    """No byte is 0."""
    return (bytes(range(1, 256)) * 6)[seed % 255 :][:size]


def block(contents):
    return ctypes.create_string_buffer(contents, len(contents))


class Spy:
    def __init__(self):
        with open(os.environ["SPY_LIBRARY_SCRIPT"], "r+b") as file:
            self.script = Script.from_buffer(mmap.mmap(file.fileno(), 0))
        self.driver = api.Driver()
        self.memory = self.driver.make("cuMemAlloc_v2", 1 << 16)
        self.major = None
        self.on_server = {}  # for each handle, the library's
        self._handles = itertools.count(0x1000, 8)

    def call(
        self, name, /, *, reads=(), answers=(), follows=(), skips=(), vectors=(), gives=0, **given
    ):
        """Calls a function and waits for the server. What is not given is 0, or a new handle.

        The arguments before `gives` say by parameter what the library does with its memory.
        """
        described = api.functions()[name]
        parameters = described["parameters"]
        names = [one["name"] for one in parameters]
        assert {*given, *reads, *answers, *follows} <= set(names), f"{name} has only {names}"
        for one in parameters:
            if one["role"] in ("object", "changed", "ended") and one["name"] not in given:
                given[one["name"]] = self.make(one["handle"])

        script = self.script
        script.count, script.result = len(names), gives
        script.gives_text = described["result"] == "text"
        self.arguments = dict(zip(names, script.arguments, strict=False))
        for parameter, argument in self.arguments.items():
            answer = dict(answers).get(parameter, b"")
            argument.reads, argument.writes = dict(reads).get(parameter, 0), len(answer)
            argument.follows = dict(follows).get(parameter, 0)
            argument.skips, argument.vectors = dict(skips).get(parameter, 0), parameter in vectors
            ctypes.memmove(argument.answer, answer, len(answer))
        before = script.calls
        major = self.major if self.major in described["sonames"] else None
        result = api.call(name, *(given.get(one, 0) for one in names), major=major)
        self.wait_status = self.driver.call("cuCtxSynchronize")
        self.was_called = script.calls == before + 1 and script.function == described["index"]
        script.count = script.result = script.gives_text = 0
        return result

    def do(self, name, /, **given):
        assert (self.call(name, **given), self.wait_status) == (0, 0), name

    def word(self, parameter):
        return self.arguments[parameter].word

    def seen(self, parameter):
        argument = self.arguments[parameter]
        return bytes(argument.seen)[: argument.reads or 8 * argument.follows]

    def create(self, name, /, **given):
        [new] = [one for one in api.functions()[name]["parameters"] if one["role"] == "new"]
        handle, theirs = c_uint64(), next(self._handles)
        answer = theirs.to_bytes(new["element"], "little")
        self.do(name, answers={new["name"]: answer}, **{new["name"]: handle}, **given)
        self.on_server[handle.value] = theirs
        return handle.value

    def make(self, handle_type):
        return self.create(maker_of(handle_type))


@functools.cache
def maker_of(handle_type):
    return min(
        (len(function["parameters"]), function["name"])
        for function in api.functions().values()
        for one in function["parameters"]
        if (one["role"], one["handle"]) == ("new", handle_type) and function["mode"] != "home"
    )[1]
