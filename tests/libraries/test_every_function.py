"""Each function crosses the wire to a library that records its arguments."""

import ctypes
import os
import struct

import pytest

from . import api
from .spy import Spy, block, pattern

FILES = [(file, major) for file, majors in api.files().items() for major in sorted(majors)]
ELSEWHERE = ("home", "copy")  # these never reach the server's library; see test_in_the_client.py
STRUCT_BYTES = 64


def of_file(file, major):
    return [f for f in api.functions().values() if f["file"] == file and major in f["sonames"]]


def as_word(parameter, value):
    if parameter["role"] != "real":
        return value % 2**64
    return int.from_bytes(struct.pack(parameter["c_type"][0], value), "little")


class Trial:
    """One call, whose arguments all differ."""

    def __init__(self, spy, function, driver_objects):
        self.spy, self.function, self.parameters = spy, function, function["parameters"]
        self.given, self.reads, self.answers = {}, {}, {}
        self.words, self.results = {}, {}  # what the library and the program must get
        for at, one in enumerate(self.parameters):
            if one["role"] in ("value", "any", "size", "real"):
                self.add_number(at, one)
        for at, one in enumerate(self.parameters):
            name, role = one["name"], one["role"]
            if role == "device":
                self.given[name] = self.words[name] = spy.memory + 256 * at
            elif role in ("stream", "graph"):
                self.given[name], self.words[name] = driver_objects[role]
            elif role in ("object", "changed", "ended"):
                self.given[name] = spy.make(one["handle"])
                self.words[name] = spy.on_server[self.given[name]]
            elif role in ("new", "started", "scratch"):
                self.given[name] = block(bytes(STRUCT_BYTES))
                self.answers[name] = pattern(at, one["element"] if role == "new" else 2)
            elif name not in self.given:
                self.add_block(at, one, driver_objects["stream"])

    def add_number(self, at, one):
        name, kind = one["name"], one["c_type"]
        users = [other for other in self.parameters if name in other["count"] + other["form"]]
        if users:
            value = STRUCT_BYTES if users[0]["role"] == "started" else at + 2
        elif one["role"] == "real":
            value = at + 0.3
        else:
            value = (at + 2 + ("64" in kind) * 2**40) * (1 if kind.startswith("u") else -1)
            value = value if "Mode" not in self.function["name"] else 0
        self.given[name] = value
        self.words[name] = as_word(one, value)

    def add_block(self, at, one, stream):
        """test_sizes.py has the exact sizes that follow from more than a number."""
        name, count, form = one["name"], one["count"], one["form"]
        is_exact = count.isdigit() or count in self.given
        size = int(self.given.get(count, count)) * one["element"] if is_exact else 1
        size = 0 if "length(" in count else min(size, 1000)
        before, answer = pattern(at, 1024) * 8, pattern(100 + at, size)
        after = answer + before[size:]
        if form == "STREAM":
            answer, after = struct.pack("Q", stream[1]), struct.pack("Q", stream[0])
        elif form.startswith("found("):
            handle = self.spy.make(form[6:-1])
            answer, after = struct.pack("Q", self.spy.on_server[handle]), struct.pack("Q", handle)
        self.given[name] = block(before)
        if one["role"] != "out":
            self.reads[name] = size
        if one["role"] in ("out", "inout"):
            self.answers[name], self.results[name] = answer, after[: 2000 if is_exact else size]

    def check(self, is_first):
        spy, function = self.spy, self.function
        sent = {name: self.given[name].raw[:size] for name, size in self.reads.items()}
        gives = 2**40 + 7 if function["result"] == "number" else 0
        spy.script.text = function["name"].encode()[:60]
        result = spy.call(
            function["name"], reads=self.reads, answers=self.answers, gives=gives, **self.given
        )
        expected = {"text": spy.script.text, "none": None}.get(function["result"], gives)
        assert (result, spy.wait_status) == (expected, 0)

        has_shortcuts = os.environ["RGPU_SYNC"] == "0"
        if has_shortcuts and "STREAM" in (one["form"] for one in self.parameters):
            assert not spy.was_called and self.given[self.parameters[1]["name"]].raw[:8] == bytes(8)
            return
        for name, contents in self.results.items():
            assert self.given[name].raw.startswith(contents), name
        may_remember = function["mode"] in ("ask", "repeat") or "Init_" in function["name"]
        if not spy.was_called:
            assert has_shortcuts and may_remember and not is_first
            return
        assert {name: spy.word(name) for name in self.words} == self.words
        assert {name: spy.seen(name) for name in sent} == sent
        for one in self.parameters:
            if one["role"] in ("new", "started"):
                assert self.given[one["name"]].raw != bytes(STRUCT_BYTES)


def driver_objects(spy):
    """A stream and a graph: the program's handle, and the one that a library gets for it."""
    stream, graph = (spy.driver.make(name, 0) for name in ("cuStreamCreate", "cuGraphCreate"))
    spy.do("cublasSetStream_v2", streamId=stream)
    found = {"stream": (stream, spy.word("streamId"))}
    spy.do("cudnnBackendPopulateCudaGraph", graph=graph)
    found["graph"] = (graph, spy.word("graph"))
    assert all(theirs not in (0, ours) for ours, theirs in found.values())
    return found


def call_each(file, major):
    spy = Spy()
    objects = driver_objects(spy)
    spy.major = major
    called = []
    for function in of_file(file, major):
        if function["refusal"] or function["mode"] in ELSEWHERE:
            continue
        is_maker = any(one["role"] == "new" for one in function["parameters"])
        try:
            # The second may be deferred, or answered from memory.
            for is_first in (not is_maker, False):
                Trial(spy, function, objects).check(is_first)
        except AssertionError as error:
            raise AssertionError(function["name"]) from error
        called.append(function["name"])
    return called


@pytest.mark.parametrize(("file", "major"), FILES)
def test_arguments_and_results_arrive(spied, mode, file, major):
    outcome = spied(call_each, file, major, env=mode)
    served = [f for f in of_file(file, major) if not f["refusal"] and f["mode"] not in ELSEWHERE]
    assert outcome.value == [function["name"] for function in served] != []
    assert outcome.stderr == ""


def call_refused(file, major):
    library = ctypes.CDLL(f"{api.BUILD}/lib/rgpu/libraries/{file}.{major}")
    refused = [function for function in of_file(file, major) if function["refusal"]]
    return {f["name"]: getattr(library, f["name"])() for f in refused if f["result"] == "status"}


@pytest.mark.parametrize(("file", "major"), [one for one in FILES if one[0] != "libcurand.so"])
def test_a_refused_function_fails_and_names_itself(spied, file, major):
    outcome = spied(call_refused, file, major)
    assert outcome.value and all(outcome.value.values())
    assert outcome.stderr.splitlines() == [
        f"rgpu: {name} is not served: {api.functions()[name]['refusal']}" for name in outcome.value
    ]
