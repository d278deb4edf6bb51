"""Which calls wait, and that the others still fail and answer as they would locally."""

import ctypes
import struct

import pytest

from . import api
from .spy import Spy

INVALID_VALUE, EXECUTION_FAILED, LAUNCH_FAILED = 7, 13, 719
SYNC = "cuCtxSynchronize"


def gemm(spy, handle, alpha=1.0, m=4, offset=0):
    """Without the wait of Spy.call."""
    factor, matrix = ctypes.c_float(alpha), spy.memory + offset
    operands = (factor, matrix, 4, matrix, 4, factor, matrix, 4)
    return api.call("cublasSgemm_v2", handle, 0, 0, m, 4, 4, *operands)


def lt_step(spy, handles, step):
    """As PyTorch's linear layer: all descriptors are new each time."""
    handle, stream = handles["lt"], handles["stream"]
    operation = api.make("cublasLtMatmulDescCreate", api.constant("CUBLAS_COMPUTE_32F"), 0)
    bias = api.constant("CUBLASLT_MATMUL_DESC_BIAS_POINTER")
    api.do("cublasLtMatmulDescSetAttribute", operation, bias, api.words(spy.memory + step), 8)
    layout = api.make("cublasLtMatrixLayoutCreate", 0, 4, 4, 4)
    preference = api.make("cublasLtMatmulPreferenceCreate")
    found, count, one = api.words(*[0] * 12), api.ints(0), ctypes.c_float(step)
    question = (handle, operation, *[layout] * 4, preference, 1)
    api.do("cublasLtMatmulAlgoGetHeuristic", *question, found, count)
    matrix = (spy.memory + step, layout)
    operands = (one, *matrix, *matrix, one, *matrix, *matrix)
    api.do("cublasLtMatmul", handle, operation, *operands, found, 0, 0, stream)
    api.do("cublasLtMatmulPreferenceDestroy", preference)
    api.do("cublasLtMatrixLayoutDestroy", layout)
    api.do("cublasLtMatmulDescDestroy", operation)


def blas_step(spy, handles, step):
    handle = handles["blas"]
    api.do("cublasSetStream_v2", handle, handles["stream"])
    api.do("cublasSetMathMode", handle, 3)
    api.do("cublasGetMathMode", handle, api.ints(0))
    assert gemm(spy, handle, step, offset=step) == 0
    api.do("cublasSetMathMode", handle, 0)


def cudnn_step(spy, handles, step):
    def set_attribute(descriptor, name, kind, *elements):
        names = (api.constant(f"CUDNN_ATTR_{name}"), api.constant(f"CUDNN_TYPE_{kind}"))
        api.do("cudnnBackendSetAttribute", descriptor, *names, len(elements), api.words(*elements))

    pack = ctypes.c_uint64()
    kind = api.constant("CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR")
    api.do("cudnnBackendCreateDescriptor", kind, pack)
    set_attribute(pack.value, "VARIANT_PACK_DATA_POINTERS", "VOID_PTR", spy.memory + step)
    set_attribute(pack.value, "VARIANT_PACK_UNIQUE_IDS", "INT64", 120)
    api.do("cudnnBackendFinalize", pack.value)
    api.do("cudnnSetStream", handles["cudnn"], handles["stream"])
    api.do("cudnnBackendExecute", handles["cudnn"], handles["plan"], pack.value)
    api.do("cudnnBackendDestroyDescriptor", pack.value)


def fft_and_random_step(spy, handles, step):
    api.do("cufftSetStream", handles["fft"], handles["stream"])
    api.do("cufftExecC2C", handles["fft"], spy.memory + step, spy.memory, -1)
    api.do("curandSetPseudoRandomGeneratorSeed", handles["random"], step)
    api.do("curandGenerateUniform", handles["random"], spy.memory + step, 64)


STEPS = {step.__name__: step for step in (blas_step, lt_step, cudnn_step, fft_and_random_step)}


def take_steps(name, count):
    """Returns how many calls the library got."""
    spy = Spy()
    types = {"blas": "cublasHandle_t", "lt": "cublasLtHandle_t", "cudnn": "cudnnHandle_t"}
    types |= {"plan": "cudnnBackendDescriptor_t", "random": "curandGenerator_t"}
    handles = {name: spy.make(kind) for name, kind in (types | {"fft": "cufftHandle"}).items()}
    handles["stream"] = spy.driver.make("cuStreamCreate", 0)
    before = spy.script.calls
    for step in range(count):
        STEPS[name](spy, handles, 256 * step)
        spy.driver.do(SYNC)
    return spy.script.calls - before


@pytest.mark.parametrize(
    ("name", "calls", "unsent"),
    [("blas_step", 5, 2), ("lt_step", 9, 1), ("cudnn_step", 7, 0), ("fft_and_random_step", 4, 0)],
)
def test_a_steady_step_waits_only_where_the_program_does(spied, mode, name, calls, unsent):
    few, many = (spied(take_steps, name, count, env=mode) for count in (3, 13))
    trips = (many.stats["round_trips"] - few.stats["round_trips"]) / 10
    expected = (1, calls - unsent) if mode["RGPU_SYNC"] == "0" else (calls + 1, calls)
    assert (trips, (many.value - few.value) / 10) == expected


@pytest.mark.parametrize(("kinds", "trips"), [("library", 6), ("launch,copy,tensorrt,free", 1)])
def test_the_libraries_shortcuts_have_a_switch_of_their_own(spied, kinds, trips):
    env = {"RGPU_NO_SHORTCUT": kinds}
    few, many = (spied(take_steps, "blas_step", count, env=env) for count in (3, 13))
    assert many.stats["round_trips"] - few.stats["round_trips"] == 10 * trips


def repeat_settings():
    """For each list of calls that follows PyTorch's usual four: how many reach the library."""
    spy = Spy()
    handle, streams = (
        spy.make("cublasHandle_t"),
        [spy.driver.make("cuStreamCreate", 0) for _ in "ab"],
    )
    calls = {
        "s": lambda: api.call("cublasSetStream_v2", handle, streams[0]),
        "S": lambda: api.call("cublasSetStream_v2", handle, streams[1]),
        "w": lambda: api.call("cublasSetWorkspace_v2", handle, spy.memory, 256),
        "W": lambda: api.call("cublasSetWorkspace_v2", handle, spy.memory + 256, 256),
        "m": lambda: api.call("cublasSetMathMode", handle, 0),
        "g": lambda: gemm(spy, handle),
        "x": lambda: spy.driver.call("cuStreamDestroy_v2", streams[0]),
        "d": lambda: api.call("cublasDestroy_v2", handle),
    }
    counts = {}
    for letters in [*["swmg", "sWmg", "Swmg", "smg", "wsg"] * 3, "swmg"]:
        for letter in "swmg":
            assert calls[letter]() == 0
        spy.driver.do(SYNC)
        before = spy.script.calls
        assert [calls[letter]() for letter in letters] == [0] * len(letters)
        spy.driver.do(SYNC)
        counts[letters] = spy.script.calls - before
    assert [calls[letter]() for letter in "sxd"] == [0] * 3
    return counts


def test_a_setting_is_sent_again_only_if_it_changes_something(spied):
    """Setting a stream resets the workspace, also if it is the same stream."""
    outcome = spied(repeat_settings)
    assert outcome.value == {"swmg": 1, "sWmg": 2, "Swmg": 3, "smg": 2, "wsg": 2}
    assert outcome.stderr == ""


def fail_at_new_size(name, accepted, change):
    """Whether the library's failure came at the call itself."""
    spy = Spy()
    given = accepted | {"handle": spy.make("cublasHandle_t")}
    spy.do(name, **given)
    return spy.call(name, gives=INVALID_VALUE, **given | change) == INVALID_VALUE


SQUARE = dict.fromkeys(("m", "n", "k", "lda", "ldb", "ldc"), 32)
BYTES = SQUARE | {"Atype": 3, "algo": -1}
SYMMETRIC = dict.fromkeys(("m", "n", "lda", "ldb", "ldc"), 32)
UPDATE = dict.fromkeys(("n", "k", "lda", "ldc"), 32)
OUTER = {"m": 32, "n": 32, "lda": 32, "incx": 1, "incy": 1}


@pytest.mark.parametrize(
    ("name", "accepted", "deferred", "waiting"),
    [
        ("Sgemm_v2", SQUARE, {"n": 65535}, [{"n": 65536}, {"n": 1}, {"k": 33}, {"m": 0}]),
        ("Sgemm_v2_64", SQUARE, {"ldc": 35}, [{"ldc": 2**32 + 32}, {"ldb": 65535, "n": 65535}]),
        ("Hgemm", SQUARE, {"n": 48}, [{"n": 40}]),
        ("GemmEx", BYTES, {"lda": 48}, [{"lda": 34}, {"m": 30}]),
        ("GemmEx", BYTES | {"algo": 3}, {}, [{"lda": 48}]),
        ("Ssymm_v2", SYMMETRIC, {"n": 40}, [{"lda": 31}, {"ldb": 31}, {"ldc": 31}]),
        ("Ssyrk_v2", UPDATE, {"k": 40}, [{"lda": 31}, {"ldc": 31}]),
        ("Sger_v2", OUTER, {"n": 40}, [{"lda": 31}, {"incx": 0}]),
        ("Saxpy_v2", {"n": 5, "incx": 1, "incy": 1}, {"n": 40}, [{"n": -5}, {"incy": 0}]),
    ],
)
def test_a_size_waits_where_a_rule_may_be_broken(spied, name, accepted, deferred, waiting):
    changes = [deferred, *waiting]
    waits = [spied(fail_at_new_size, f"cublas{name}", accepted, one).value for one in changes]
    assert waits == [False] + [True] * len(waiting)


def follow_advice():
    """Whether each product got the library's failure at its own call."""
    spy = Spy()
    given = {"lightHandle": spy.make("cublasLtHandle_t")}
    operation, preference = spy.make("cublasLtMatmulDesc_t"), spy.make("cublasLtMatmulPreference_t")
    found, count = api.words(*[0] * 12), api.ints(0)
    answers = {"heuristicResultsArray": struct.pack("12Q", *[5] * 8, 300, 0, 0, 0)}
    answers["returnAlgoCount"] = struct.pack("i", 1)

    def multiply(rows, is_asked, workspace, gives):
        layout = spy.create("cublasLtMatrixLayoutCreate", rows=rows, cols=4, ld=rows)
        layouts = given | dict.fromkeys(("Adesc", "Bdesc", "Cdesc", "Ddesc"), layout)
        if is_asked:
            question = {"operationDesc": operation, "preference": preference, "answers": answers}
            results = {"heuristicResultsArray": found, "returnAlgoCount": count}
            spy.do(
                "cublasLtMatmulAlgoGetHeuristic",
                requestedAlgoCount=1,
                **layouts,
                **question,
                **results,
            )
        product = {"computeDesc": operation, "algo": found, "workspaceSizeInBytes": workspace}
        return spy.call("cublasLtMatmul", gives=gives, **layouts, **product) == INVALID_VALUE

    multiply(10, True, 400, 0)
    tries = [(111, False, 400), (212, True, 299), (313, True, 300)]
    return [multiply(*one, INVALID_VALUE) for one in tries]


def test_a_new_size_waits_unless_its_algorithm_was_proposed_and_has_room(spied):
    assert spied(follow_advice, env={"RGPU_NO_SHORTCUT": "prefetch"}).value == [True, True, False]


def fail_after_success():
    spy = Spy()
    handle = spy.make("cublasHandle_t")
    assert gemm(spy, handle) == 0
    spy.script.result = INVALID_VALUE
    misaligned = gemm(spy, handle, offset=2)
    return [misaligned, *(gemm(spy, handle, m=-1) for _ in range(2)), spy.driver.call(SYNC)]


def test_new_values_get_the_librarys_status_at_that_call(spied):
    outcome = spied(fail_after_success)
    assert (outcome.value, outcome.stderr) == ([INVALID_VALUE] * 3 + [0], "")


def fail_late():
    spy = Spy()
    handle = spy.make("cublasHandle_t")
    assert gemm(spy, handle) == 0
    spy.script.result = EXECUTION_FAILED
    return [gemm(spy, handle), spy.driver.call(SYNC), gemm(spy, handle), spy.driver.call(SYNC)]


def test_a_deferred_failure_names_its_call_and_sticks(spied):
    outcome = spied(fail_late)
    assert outcome.value == [0, LAUNCH_FAILED, EXECUTION_FAILED, LAUNCH_FAILED]
    [line] = outcome.stderr.splitlines()
    assert line.startswith(
        "rgpu: cublasSgemm_v2 failed on the server with CUBLAS_STATUS_EXECUTION_FAILED after it "
    )
    assert spied(fail_late, env={"RGPU_SYNC": "1"}).value == [EXECUTION_FAILED, 0] * 2


def ask_about_changing_descriptors():
    """The library's answer is another each time that it is asked."""
    spy = Spy()
    first, second = (spy.make("cudnnTensorDescriptor_t") for _ in range(2))
    sizes = []
    for answer, (tensor, width) in enumerate([(first, 3), (first, 5), (second, 3), (second, 5)]):
        spy.do("cudnnSetTensor4dDescriptor", tensorDesc=tensor, w=width)
        size, answers = ctypes.c_size_t(), {"size": struct.pack("Q", 100 + answer)}
        spy.do("cudnnGetTensorSizeInBytes", tensorDesc=tensor, size=size, answers=answers)
        sizes.append(size.value)
    return sizes


def test_an_answer_is_remembered_by_what_the_descriptors_say(spied):
    assert spied(ask_about_changing_descriptors).value == [100, 101, 100, 101]
    waiting = spied(ask_about_changing_descriptors, env={"RGPU_SYNC": "1"})
    assert waiting.value == [100, 101, 102, 103]


def take_results():
    spy = Spy()
    handle, result, results = spy.make("cublasHandle_t"), ctypes.c_float(), []
    for answer in (1.5, 2.5, 3.5):
        answers = {"result": struct.pack("f", answer)}
        spy.do("cublasSdot_v2", handle=handle, n=4, result=result, answers=answers)
        results.append(result.value)
    return results


def test_a_computed_result_is_never_remembered(spied):
    assert spied(take_results).value == [1.5, 2.5, 3.5]


def ask_thrice(spy, function, result, **given):
    """The library's answer is another each time."""
    answer, seen = ctypes.c_uint64(), []
    for value in (1, 2, 3):
        spy.do(function, answers={result: bytes([value, 0, 0, 0])}, **{result: answer}, **given)
        seen.append(answer.value)
    return seen


def ask_for_attribute(name):
    spy = Spy()
    given = {"descriptor": spy.make("cudnnBackendDescriptor_t"), "attributeName": api.named(name)}
    return ask_thrice(spy, "cudnnBackendGetAttribute", "elementCount", **given)


@pytest.mark.parametrize(
    ("name", "answers"),
    [
        ("CUDNN_ATTR_KERNEL_CACHE_JSON_REPRESENTATION", [1, 2, 3]),
        ("CUDNN_ATTR_KERNEL_CACHE_IS_ENGINECFG_KERNEL_CACHED", [1, 2, 3]),
        (2403, [1, 2, 3]),  # the cache's revision, from cuDNN 9.27 on
        ("CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION", [1, 2, 3]),
        ("CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE", [1, 1, 1]),
    ],
)
def test_what_another_call_may_change_is_never_remembered(spied, name, answers):
    assert spied(ask_for_attribute, name).value == answers


def ask_past_the_key():
    spy = Spy()
    operation, layout = spy.make("cublasLtMatmulDesc_t"), spy.make("cublasLtMatrixLayout_t")
    given = dict.fromkeys(("Adesc", "Bdesc", "Cdesc", "Ddesc"), layout)
    given |= {"lightHandle": spy.make("cublasLtHandle_t"), "operationDesc": operation}
    given["preference"] = spy.make("cublasLtMatmulPreference_t")
    seen = [ask_thrice(spy, "cublasLtMatmulAlgoGetHeuristic", "returnAlgoCount", **given)]
    spy.do(
        "cublasLtMatmulDescSetAttribute",
        matmulDesc=operation,
        attr=api.constant("CUBLASLT_MATMUL_DESC_EMULATION_DESCRIPTOR"),
        buf=api.words(spy.make("cublasLtEmulationDesc_t")),
        sizeInBytes=8,
    )
    seen.append(ask_thrice(spy, "cublasLtMatmulAlgoGetHeuristic", "returnAlgoCount", **given))
    return [*seen, ask_thrice(spy, "cudnnGetDropoutDescriptor", "seed")]


def test_nor_is_what_depends_on_a_seed_or_a_linked_descriptor(spied):
    assert spied(ask_past_the_key).value == [[1, 1, 1], [1, 2, 3], [1, 2, 3]]


def solve_twice():
    """Gives the functions whose second status, which is a failure, comes at the call itself."""
    spy = Spy()
    objects, waited = {}, []
    for name, function in api.functions().items():
        if not name.startswith("cusolverDn") or function["mode"] != "run":
            continue
        handles = [one for one in function["parameters"] if one["role"] == "object"]
        for one in handles:
            objects[one["handle"]] = objects.get(one["handle"]) or spy.make(one["handle"])
        given = {one["name"]: objects[one["handle"]] for one in handles}
        spy.do(name, **given)
        if spy.call(name, gives=6, **given) == 6:
            waited.append(name)
        else:  # the failure has stuck to the context
            spy.driver.do("cuDevicePrimaryCtxReset_v2", 0)
            spy, objects = Spy(), {}
    return waited


def test_a_status_that_depends_on_the_matrix_comes_at_its_call(spied):
    waited = set(spied(solve_twice).value)
    routines = ("syev", "heev", "sygv", "hegv", "geev", "gesvd")
    spectral = {
        name
        for name, function in api.functions().items()
        if function["mode"] == "run" and any(routine in name.lower() for routine in routines)
    }
    assert waited == spectral
    assert {"cusolverDnXsyevd", "cusolverDnXgeev", "cusolverDnSgesvdjBatched"} < waited
