"""Attributes have no declared type, so only the tables know which are pointers, and whose."""

import ctypes
import mmap
import struct

import pytest

from . import api
from .spy import Spy, block, pattern
from .test_arguments import BAD_PARAM, attribute

NOT_SUPPORTED = 3000
SET, GET = "cudnnBackendSetAttribute", "cudnnBackendGetAttribute"
ARRAY = "arrayOfElements"
VOID_PTR = {"attributeType": 6}
# These came after the release whose headers the build has.
CONSTANT_VALUE, IDENTITY_VALUES = 910, 1641


def vector_of(array):
    """A std::vector over this array."""
    start = ctypes.addressof(array)
    return [start, *[start + ctypes.sizeof(array)] * 2]


def override(name):
    spy = Spy()
    pack = spy.make("cudnnBackendDescriptor_t")
    given = attribute(f"VARIANT_PACK_OVERRIDE_{name}", "VOID_PTR") | {"descriptor": pack}
    # The program's vectors stay where they are, and only their numbers change.
    shapes = [api.words(2, 8, 128, 64), api.words(), api.words(5)]
    inner = api.words(*(word for shape in shapes for word in vector_of(shape)))
    outer = api.words(*vector_of(inner))
    for shapes[2][0] in (5, 6, 6):
        spy.do(SET, elementCount=1, arrayOfElements=outer, vectors=[ARRAY], **given)
        seen = bytes(spy.arguments[ARRAY].seen)
        assert struct.unpack_from("8Q", seen) == (32, 2, 8, 128, 64, 0, 8, shapes[2][0])

    nowhere = api.words(8, 16, 16)
    wrong = [api.words(*vector_of(nowhere)), api.words(8, 32, 32), api.words(32, 8, 8)]
    return [spy.call(SET, elementCount=1, arrayOfElements=one, **given) for one in wrong]


@pytest.mark.parametrize("name", ["SHAPES", "STRIDES"])
def test_vectors_of_vectors_arrive(spied, mode, name):
    outcome = spied(override, name, env=mode)
    assert outcome.value == [BAD_PARAM] * 3
    assert outcome.stderr == (
        "rgpu: argument 5 of cudnnBackendSetAttribute must point at a "
        "std::vector<std::vector<int64_t>> of less than 1 GiB\n"
    )


def set_scalars():
    spy = Spy()
    values = block(pattern(1, 32))
    first = ctypes.addressof(values)
    for element, size in [("HALF", 2), ("FLOAT", 4), ("INT64", 8), ("BOOLEAN", 1)]:
        given = {"descriptor": spy.make("cudnnBackendDescriptor_t"), "elementCount": 1}
        data_type = api.ints(api.constant(f"CUDNN_DATA_{element}"))
        spy.do(SET, **attribute("TENSOR_DATA_TYPE", "DATA_TYPE"), **given, **{ARRAY: data_type})
        given |= VOID_PTR | {"attributeName": CONSTANT_VALUE, "follows": {ARRAY: 1}}
        spy.do(SET, arrayOfElements=api.words(first + 1), **given)
        assert spy.seen(ARRAY) == values.raw[1 : 1 + size].ljust(8, b"\0"), element

    # The second value ends where readable memory does.
    pages = mmap.mmap(-1, 2 * mmap.PAGESIZE)
    pages[mmap.PAGESIZE - 2 : mmap.PAGESIZE] = b"ab"
    end = ctypes.addressof(ctypes.c_char.from_buffer(pages)) + mmap.PAGESIZE
    ctypes.CDLL(None).mprotect(ctypes.c_void_p(end), mmap.PAGESIZE, 0)
    given = VOID_PTR | {"attributeName": IDENTITY_VALUES, "elementCount": 2}
    spy.do(SET, arrayOfElements=api.words(first, end - 2), follows={ARRAY: 2}, **given)
    assert spy.seen(ARRAY) == values.raw[:8] + b"ab".ljust(8, b"\0")
    return spy.call(SET, arrayOfElements=api.words(first, spy.memory), **given)


def test_scalars_on_the_host_arrive(spied, mode):
    outcome = spied(set_scalars, env=mode)
    assert outcome.value == BAD_PARAM
    assert "must hold the addresses of values on the host" in outcome.stderr


def use_unknown_pointers():
    spy = Spy()
    given = VOID_PTR | {ARRAY: api.words(spy.memory)}
    workspace = api.constant("CUDNN_ATTR_VARIANT_PACK_WORKSPACE")
    spy.do(SET, attributeName=workspace, elementCount=1, reads={ARRAY: 8}, **given)
    assert spy.seen(ARRAY) == struct.pack("Q", spy.memory)
    statuses = []
    for name, arguments in [
        (SET, {"attributeName": 9999, "elementCount": 1}),
        (SET, {"attributeName": api.constant("CUDNN_ATTR_TENSOR_UNIQUE_ID"), "elementCount": 1}),
        (GET, {"attributeName": CONSTANT_VALUE, "requestedElementCount": 1}),
    ]:
        statuses.append(spy.call(name, **arguments, **given))
        assert not spy.was_called
    return statuses


def refusal(function, what):
    return (
        f"rgpu: {function} is not served for {what}: rgpu does not know what its pointer leads to. "
        "Do without it, or upgrade rgpu"
    )


def test_an_unknown_pointer_of_cudnn_is_refused_by_name(spied, mode):
    outcome = spied(use_unknown_pointers, env=mode)
    assert outcome.value == [NOT_SUPPORTED] * 3
    assert outcome.stderr.splitlines() == [
        refusal(SET, "attribute 9999"),
        refusal(SET, "CUDNN_ATTR_TENSOR_UNIQUE_ID"),
        refusal(GET, "CUDNN_ATTR_TENSOR_CONSTANT_VALUE"),
    ]


def set_unknown_attribute(function):
    spy = Spy()
    *_, which, array, size = (one["name"] for one in api.functions()[function]["parameters"])
    given, host = {which: 200, size: 8}, block(b"host")
    spy.do(function, reads={array: 8}, **{array: api.words(12345)}, **given)
    assert spy.seen(array) == struct.pack("Q", 12345)
    for address in (spy.memory, ctypes.addressof(host), spy.make("cublasLtEmulationDesc_t")):
        assert spy.call(function, **{array: api.words(address)}, **given) != 0
        assert not spy.was_called
    # What the room for an answer holds beforehand is no argument.
    getter, room = function.replace("Set", "Get"), api.words(spy.memory)
    spy.do(getter, answers={array: struct.pack("Q", 12345)}, **{array: room}, **given)
    return room[0] == 12345


SETTERS = [name for name in api.functions() if name.endswith("SetAttribute") and name != SET]


@pytest.mark.parametrize("function", SETTERS)
def test_an_unknown_attribute_may_be_a_number_but_no_address(spied, function):
    outcome = spied(set_unknown_attribute, function)
    assert (outcome.value, outcome.stderr) == (True, refusal(function, "attribute 200") + "\n")
