"""Arguments that are more than their bytes, and bad ones."""

import ctypes
import mmap
import random
import struct

import pytest

from . import api
from .spy import Spy, block, pattern

NOT_INITIALIZED, ALLOC_FAILED, INVALID_VALUE = 1, 3, 7
BAD_PARAM, INVALID_PLAN = 2000, 1


def attribute(name, kind):
    return {
        "attributeName": api.constant(f"CUDNN_ATTR_{name}"),
        "attributeType": api.constant(f"CUDNN_TYPE_{kind}"),
    }


def pass_arrays_of_handles():
    spy = Spy()
    parts = [spy.make("cudnnBackendDescriptor_t") for _ in range(3)]
    theirs = struct.pack("3Q", *map(spy.on_server.get, parts))
    array = api.words(*parts)
    given = attribute("OPERATIONGRAPH_OPS", "BACKEND_DESCRIPTOR") | {"arrayOfElements": array}
    reads = {"arrayOfElements": 24}
    spy.do("cudnnBackendSetAttribute", elementCount=3, reads=reads, **given)
    assert spy.seen("arrayOfElements") == theirs

    # The library fills in descriptors that the caller has made.
    spy.do("cudnnBackendGetAttribute", requestedElementCount=3, reads=reads, **given)
    assert spy.seen("arrayOfElements") == theirs and list(array) == parts

    handle, found = spy.make("cudnnHandle_t"), api.words(0)
    spy.do(
        "cudnnBackendGetAttribute",
        **attribute("OPERATIONGRAPH_HANDLE", "HANDLE"),
        requestedElementCount=1,
        arrayOfElements=found,
        answers={"arrayOfElements": struct.pack("Q", spy.on_server[handle])},
    )
    assert found[0] == handle

    spy.do("cudnnBackendDestroyDescriptor", descriptor=parts[1])
    return spy.call("cudnnBackendSetAttribute", elementCount=3, **given)


def test_an_array_of_handles_is_translated_both_ways(spied, mode):
    assert spied(pass_arrays_of_handles, env=mode).value == BAD_PARAM


def execute_with_a_scalar():
    spy = Spy()
    scale, pack = ctypes.c_double(1.5), spy.make("cudnnBackendDescriptor_t")
    spy.do(
        "cudnnBackendSetAttribute",
        **attribute("VARIANT_PACK_DATA_POINTERS", "VOID_PTR"),
        descriptor=pack,
        elementCount=1,
        arrayOfElements=api.words(ctypes.addressof(scale)),
        reads={"arrayOfElements": 8},
    )
    # The library keeps that address, and follows it in a later call.
    spy.script.watched = int.from_bytes(spy.seen("arrayOfElements"), "little")
    seen = []
    for scale.value in (2.5, 3.5, 4.5):
        spy.do("cudnnBackendExecute", variantPack=pack)
        seen += struct.unpack("d", struct.pack("Q", spy.script.watched_word))
    spy.script.watched = 0
    return seen


def test_a_scalar_behind_a_variant_pack_is_read_at_each_execution(spied, mode):
    assert spied(execute_with_a_scalar, env=mode).value == [2.5, 3.5, 4.5]


def own_a_descriptor():
    spy = Spy()
    mine, started, changed = block(bytes(64)), pattern(1, 64), pattern(2, 64)
    spy.do(
        "cublasLtMatrixLayoutInit_internal", matLayout=mine, size=64, answers={"matLayout": started}
    )
    copy = block(mine.raw)
    options = {"reads": {"matLayout": 64}, "answers": {"matLayout": changed}}
    spy.do("cublasLtMatrixLayoutSetAttribute", matLayout=mine, **options)
    assert spy.seen("matLayout") == started
    spy.do("cublasLtMatmul", Adesc=mine, Bdesc=copy, reads={"Adesc": 64, "Bdesc": 64})
    assert (spy.seen("Adesc"), spy.seen("Bdesc")) == (changed, started)
    return spy.call("cublasLtMatmul", Adesc=block(pattern(3, 64)))


def test_a_descriptor_in_the_callers_memory_can_be_changed_and_copied(spied, mode):
    assert spied(own_a_descriptor, env=mode).value == INVALID_VALUE


def pass_long_arrays(size):
    """The library looks at the last bytes, in both directions."""
    spy = Spy()
    given = attribute("EXECUTION_PLAN_JSON_REPRESENTATION", "CHAR")
    given["descriptor"] = spy.make("cudnnBackendDescriptor_t")
    given["skips"] = {"arrayOfElements": size - 100}
    for seed in (1, 2):
        contents = random.Random(seed).randbytes(size)
        array = given["arrayOfElements"] = block(contents + b"after")
        spy.do(
            "cudnnBackendSetAttribute", elementCount=size, reads={"arrayOfElements": 100}, **given
        )
        assert spy.seen("arrayOfElements") == contents[-100:]
        answers = {"arrayOfElements": pattern(seed, 100)}
        spy.do("cudnnBackendGetAttribute", requestedElementCount=size, answers=answers, **given)
        assert array.raw == contents[:-100] + pattern(seed, 100) + b"after"
    return True


@pytest.mark.parametrize("link", ["tcp", "shm"])
@pytest.mark.parametrize("size", [256 << 10, (512 << 10) - 5, (5 << 20) + 3])
def test_a_long_array_crosses_both_ways(spied, mode, link, size):
    outcome = spied(pass_long_arrays, size, env=mode, link=link)
    assert (outcome.value, outcome.stderr) == (True, "")


def pass_many_arrays():
    """Each fits into one command, and together they do not."""
    spy = Spy()
    count = 50_000
    names = [f"{name}_array" for name in ("m", "n", "k", "lda", "ldb", "ldc")]
    arrays = {name: api.ints(*[0] * (count - 1), at + 1) for at, name in enumerate(names)}
    last = {"reads": dict.fromkeys(names, 4), "skips": dict.fromkeys(names, 4 * (count - 1))}
    spy.do("cublasSgemmGroupedBatched", group_count=count, **last, **arrays)
    return [spy.seen(name)[0] for name in names]


def test_many_arrays_cross_in_one_call(spied, mode):
    assert spied(pass_many_arrays, env=mode).value == [1, 2, 3, 4, 5, 6]


def give_a_host_workspace(size):
    spy = Spy()
    mine = mmap.mmap(-1, 1 << 24)
    address = ctypes.addressof(ctypes.c_char.from_buffer(mine))
    given = {"bufferOnHost": address, "workspaceInBytesOnHost": size}
    status = spy.call("cusolverDnXgetrf", answers={"bufferOnHost": pattern(1)}, **given)
    assert mine[:8] == bytes(8)
    return status


def test_a_host_workspace_is_the_servers(spied):
    outcome = spied(give_a_host_workspace, 1 << 24)
    assert outcome.value == 0 and outcome.stats["bytes_sent"] < 1 << 16
    huge = spied(give_a_host_workspace, 1 << 50)
    assert huge.value == api.constant("CUSOLVER_STATUS_INVALID_VALUE")
    assert "a host workspace that is larger than the server's memory" in huge.stderr


def use_bad_handles():
    spy = Spy()
    ended, plan = spy.make("cublasHandle_t"), spy.make("cufftHandle")
    spy.do("cublasDestroy_v2", handle=ended)
    spy.do("cufftDestroy", plan=plan)
    another_kind = spy.make("cudnnFilterDescriptor_t")
    statuses = []
    for name, given in [
        ("cublasSetMathMode", {"handle": ended}),
        ("cublasSetMathMode", {"handle": another_kind}),
        ("cufftExecC2C", {"plan": plan}),
        ("cudnnSetTensor4dDescriptor", {"tensorDesc": another_kind}),
        ("cudnnSetTensor4dDescriptor", {"tensorDesc": 0x1234}),
    ]:
        statuses.append(spy.call(name, **given))
        assert not spy.was_called and spy.wait_status == 0
    spy.do("cublasLtMatmul", lightHandle=spy.make("cublasHandle_t"))
    return statuses


def test_a_bad_handle_gets_a_status_and_never_reaches_the_library(spied, mode):
    expected = [NOT_INITIALIZED, NOT_INITIALIZED, INVALID_PLAN, BAD_PARAM, BAD_PARAM]
    assert spied(use_bad_handles, env=mode).value == expected


def use_bad_pointers():
    spy = Spy()
    pages = mmap.mmap(-1, 2 * mmap.PAGESIZE)
    end = ctypes.addressof(ctypes.c_char.from_buffer(pages)) + mmap.PAGESIZE
    ctypes.CDLL(None).mprotect(ctypes.c_void_p(end), mmap.PAGESIZE, 0)
    return [
        spy.call("cublasSgemm_v2", alpha=spy.memory),
        spy.call("cublasSgemmGroupedBatched", group_count=1 << 29, m_array=end - 8),
        spy.call("cublasSgemmGroupedBatched", group_count=3, n_array=end - 8),
        spy.call("cublasSgemmGroupedBatched", group_count=2, n_array=end - 8),
    ]


def test_a_bad_pointer_gets_a_status_and_a_cause(spied):
    outcome = spied(use_bad_pointers)
    assert outcome.value == [INVALID_VALUE] * 3 + [0]
    assert outcome.stderr.splitlines() == [
        "rgpu: argument 7 of cublasSgemm_v2 is in device memory, and must be on the host. "
        "Check the pointer mode",
        "rgpu: argument 4 of cublasSgemmGroupedBatched has over 1 GiB, which is more than rgpu "
        "forwards. Check the count, or split the call",
        "rgpu: argument 5 of cublasSgemmGroupedBatched is shorter than the other arguments say. "
        "Check its count",
    ]


def read_variables(*names):
    spy = Spy()
    spy.script.gives_variable = 1
    found = []
    for index, spy.script.text in enumerate(map(str.encode, names)):
        found.append(spy.call("cublasGetStatusName", status=index).decode())
    return found


def test_the_servers_library_gets_the_variables_that_change_results(spied):
    own = {
        "NVIDIA_TF32_OVERRIDE": "0",
        "CUBLAS_WORKSPACE_CONFIG": ":16:8",
        "CUBLAS_LOGDEST_DBG": "x",
    }
    outcome = spied(read_variables, *own, env=own)
    assert outcome.value == ["0", ":16:8", ""]
    assert "CUBLAS_LOGDEST_DBG is not served with a file" in outcome.stderr


def fail_to_start(status):
    return Spy().call("cublasCreate_v2", handle=ctypes.c_void_p(), gives=status)


def test_a_library_that_cannot_start_gets_a_cause(spied):
    outcome = spied(fail_to_start, ALLOC_FAILED)
    assert outcome.value == ALLOC_FAILED
    assert outcome.stderr.startswith("rgpu: cublasCreate_v2 returns CUBLAS_STATUS_ALLOC_FAILED: ")
    assert "MiB of the GPU is free for this program" in outcome.stderr
