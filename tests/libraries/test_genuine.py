"""What NVIDIA's libraries answer without a GPU: directly, and as a server's through rgpu."""

import ctypes
import random

import pytest
from support.tree import run

from . import api


class Transcript(list):
    def call(self, name, *arguments):
        """Notes the result, and each array's contents afterwards."""
        result = api.call(name, *map(api.named, arguments))
        arrays = [bytes(one).hex() for one in arguments if isinstance(one, ctypes.Array)]
        self.append([name, result.decode() if isinstance(result, bytes) else result, *arrays])

    def make(self, name, *arguments):
        return api.make(name, *map(api.named, arguments))

    def versions(self, prefix):
        for which in range(4):
            self.call(f"{prefix}GetProperty", which, room())


def room(count=1):
    """What the library leaves alone must stay as it is."""
    return api.ints(*[-77] * count)


def cublas(t):
    t.versions("cublas")
    t.call("cublasGetCudartVersion")
    for status in (0, 1, 7, 13, 15, 99):
        t.call("cublasGetStatusName", status)
        t.call("cublasGetStatusString", status)
    t.call("cublasSetMathMode", 0, 0)


def cublaslt(t):
    t.versions("cublasLt")
    t.call("cublasLtGetVersion")
    t.call("cublasLtGetStatusString", 7)
    owned = ctypes.create_string_buffer(64)
    api.do("cublasLtMatrixLayoutInit_internal", owned, 64, 2, 3, 5, 8)
    for kind, descriptor in [
        ("MatrixLayout", t.make("cublasLtMatrixLayoutCreate", 1, 4, 6, 8)),
        ("MatrixLayout", ctypes.addressof(owned)),
        ("MatmulDesc", t.make("cublasLtMatmulDescCreate", "CUBLAS_COMPUTE_32F", 0)),
        ("MatmulPreference", t.make("cublasLtMatmulPreferenceCreate")),
        ("MatrixTransformDesc", t.make("cublasLtMatrixTransformDescCreate", 0)),
    ]:
        for attribute in range(12):
            for size in (0, 4, 8):
                get = (f"cublasLt{kind}GetAttribute", descriptor, attribute)
                t.call(*get, room(3) if size else 0, size, room(2))
                t.call(f"cublasLt{kind}SetAttribute", descriptor, attribute, api.words(1), size)
                t.call(*get, room(3), size, room(2))


def cudnn(t):
    t.versions("cudnn")
    t.call("cudnnGetVersion")
    for status in (0, 1001, 2000, 3000, 12345):
        t.call("cudnnGetErrorString", status)
    tensor, filters, convolution, pooling, activation = (
        t.make(f"cudnnCreate{kind}Descriptor")
        for kind in ("Tensor", "Filter", "Convolution", "Pooling", "Activation")
    )
    for shape in [(2, 3, 9, 9), (2, 3, -9, 9), (1, 3, 8, 6)]:
        t.call("cudnnSetTensor4dDescriptor", tensor, 1, "CUDNN_DATA_HALF", *shape)
        t.call("cudnnGetTensorNdDescriptor", tensor, 6, room(), room(), room(8), room(8))
        t.call("cudnnGetTensorSizeInBytes", tensor, room(2))
    t.call("cudnnSetFilterNdDescriptor", filters, "CUDNN_DATA_HALF", 0, 4, api.ints(5, 3, 3, 3))
    t.call("cudnnGetFilter4dDescriptor", filters, *(room() for _ in range(6)))
    steps = [api.ints(1, 0), api.ints(2, 1), api.ints(1, 1)]
    t.call("cudnnSetConvolutionNdDescriptor", convolution, 2, *steps, 1, 0)
    t.call("cudnnGetConvolutionNdForwardOutputDim", convolution, tensor, filters, 4, room(5))
    t.call("cudnnSetPooling2dDescriptor", pooling, 0, 0, 2, 2, 0, 0, 2, 2)
    t.call("cudnnGetPoolingNdForwardOutputDim", pooling, tensor, 4, room(5))
    t.call("cudnnSetActivationDescriptor", activation, 3, 0, 6.25)
    t.call("cudnnGetActivationDescriptor", activation, room(), room(), room(2))
    derived = t.make("cudnnCreateTensorDescriptor")
    t.call("cudnnDeriveBNTensorDescriptor", derived, tensor, 1)
    t.call("cudnnGetTensor4dDescriptor", derived, *(room() for _ in range(9)))
    t.call("cudnnDestroyTensorDescriptor", derived)
    cudnn_backend(t)


def cudnn_backend(t):
    def finalized(kind, attributes):
        made = ctypes.c_uint64()
        api.do(
            "cudnnBackendCreateDescriptor", api.constant(f"CUDNN_BACKEND_{kind}_DESCRIPTOR"), made
        )
        for name, (element, *values) in attributes.items():
            names = (made.value, f"CUDNN_ATTR_{kind}_{name}", f"CUDNN_TYPE_{element}")
            array = api.words(*values)
            t.call("cudnnBackendSetAttribute", *names, len(values), ctypes.addressof(array))
        t.call("cudnnBackendFinalize", made.value)
        return made.value

    def tensor(number):
        shape = {"DIMENSIONS": ("INT64", 2, 3, 4), "STRIDES": ("INT64", 12, 4, 1)}
        rest = {"UNIQUE_ID": ("INT64", number), "BYTE_ALIGNMENT": ("INT64", 16)}
        return finalized("TENSOR", shape | rest | {"DATA_TYPE": ("DATA_TYPE", 0)})

    finalized("TENSOR", {"UNIQUE_ID": ("INT64", 1)})
    relu = ("POINTWISE_MODE", api.constant("CUDNN_POINTWISE_RELU_FWD"))
    parts = {"XDESC": tensor(1), "YDESC": tensor(2)}
    parts["PW_DESCRIPTOR"] = finalized("POINTWISE", {"MODE": relu, "MATH_PREC": ("DATA_TYPE", 0)})
    operation = finalized(
        "OPERATION_POINTWISE", {name: ("BACKEND_DESCRIPTOR", one) for name, one in parts.items()}
    )
    assert t[-1] == ["cudnnBackendFinalize", 0]

    filled = ctypes.c_uint64()
    api.do("cudnnBackendCreateDescriptor", api.constant("CUDNN_BACKEND_TENSOR_DESCRIPTOR"), filled)
    names = ("CUDNN_ATTR_OPERATION_POINTWISE_YDESC", "CUDNN_TYPE_BACKEND_DESCRIPTOR")
    t.call("cudnnBackendGetAttribute", operation, *names, 1, room(2), filled)
    for name in ("UNIQUE_ID", "DIMENSIONS"):
        names = (f"CUDNN_ATTR_TENSOR_{name}", "CUDNN_TYPE_INT64")
        t.call("cudnnBackendGetAttribute", filled.value, *names, 4, room(2), room(8))


def describe_at_random(seed, has_driver):
    """Gives cuDNN's status for each step towards convolutions, of which many are invalid."""
    chance, statuses = random.Random(seed), []
    if has_driver:
        api.Driver()  # without a context, every call waits

    def sizes(count):
        usual = [chance.randrange(1, 1 << chance.choice([3, 8, 16, 31])) for _ in range(count + 1)]
        if chance.random() < 0.1:
            usual[0] = chance.choice([0, -1, 1 << 31, 1 << 62])
        return ("INT64", *usual[: count + (chance.random() < 0.03)])

    def finalized(kind, prefix, attributes):
        made = ctypes.c_uint64()
        kind = api.constant(f"CUDNN_BACKEND_{kind}_DESCRIPTOR")
        api.do("cudnnBackendCreateDescriptor", kind, made)
        for name, (element, *values) in attributes.items():
            names = map(api.constant, (f"CUDNN_ATTR_{prefix}_{name}", f"CUDNN_TYPE_{element}"))
            setting = (made.value, *names, len(values), api.words(*values))
            statuses.append(api.call("cudnnBackendSetAttribute", *setting))
        statuses.append(api.call("cudnnBackendFinalize", made.value))
        return ("BACKEND_DESCRIPTOR", made.value)

    special = [
        {"IS_BY_VALUE": ("BOOLEAN", 1)},
        {"IS_VIRTUAL": ("BOOLEAN", 1)},
        {"VECTOR_COUNT": ("INT64", 4), "VECTORIZED_DIMENSION": ("INT64", 1)},
        {"DATA_TYPE": ("DATA_TYPE", api.constant("CUDNN_DATA_HALF"))},
    ]
    for _ in range(400):
        parts = {}
        for number, name in enumerate("XWY"):
            shape = {"DATA_TYPE": ("DATA_TYPE", 0), "DIMENSIONS": sizes(4), "STRIDES": sizes(4)}
            shape |= {"UNIQUE_ID": ("INT64", number), "BYTE_ALIGNMENT": ("INT64", 16)}
            shape |= chance.choice([{}] * 9 + special)
            parts[name] = finalized("TENSOR", "TENSOR", shape)
        steps = {"COMP_TYPE": ("DATA_TYPE", 0), "CONV_MODE": ("CONVOLUTION_MODE", 1)}
        steps["SPATIAL_DIMS"] = ("INT64", 2)
        for name in ("PRE_PADDINGS", "POST_PADDINGS", "DILATIONS", "FILTER_STRIDES"):
            steps[name] = sizes(2)
        parts["CONV_DESC"] = finalized("CONVOLUTION", "CONVOLUTION", steps)
        finalized("OPERATION_CONVOLUTION_FORWARD", "OPERATION_CONVOLUTION_FORWARD", parts)
    return statuses


def lay_out_at_random(seed, has_driver):
    """The same for cuBLASLt's layouts."""
    chance, statuses = random.Random(seed), []
    if has_driver:
        api.Driver()

    def size():
        return chance.choice([0, -1, 1 << 40, *[chance.randrange(1 << chance.randrange(32))] * 40])

    for _ in range(400):
        layout = api.make("cublasLtMatrixLayoutCreate", chance.randrange(3), size(), size(), size())
        name = chance.choice(["ROWS", "COLS", "LD", "BATCH_COUNT", "STRIDED_BATCH_OFFSET"])
        setting = (api.constant(f"CUBLASLT_MATRIX_LAYOUT_{name}"), api.words(size()), 8)
        statuses.append(api.call("cublasLtMatrixLayoutSetAttribute", layout, *setting))
    return statuses


def cufft(t):
    t.versions("cufft")
    t.call("cufftGetVersion", room())
    t.call("cufftDestroy", 12345)


def curand(t):
    t.versions("curand")
    t.call("curandGetVersion", room())
    t.call("curandSetPseudoRandomGeneratorSeed", 0, 1)


def cusolver(t):
    t.versions("cusolver")
    t.call("cusolverGetVersion", room())
    settings = t.make("cusolverDnIRSParamsCreate")
    for count in (17, 4):
        t.call("cusolverDnIRSParamsSetMaxIters", settings, count)
        t.call("cusolverDnIRSParamsGetMaxIters", settings, room())
    t.call("cusolverDnIRSParamsDestroy", settings)


def cusparse(t):
    t.versions("cusparse")
    for status in (0, 3, 10, 99):
        t.call("cusparseGetErrorName", status)
        t.call("cusparseGetErrorString", status)
    legacy = t.make("cusparseCreateMatDescr")
    for base in (1, 5, 0):
        t.call("cusparseSetMatIndexBase", legacy, base)
        t.call("cusparseGetMatIndexBase", legacy)
    dense = t.make("cusparseCreateDnMat", 3, 4, 5, 1 << 20, 1, "CUSPARSE_ORDER_ROW")
    for address in (2 << 20, 3 << 20):
        t.call("cusparseDnMatSetValues", dense, address)
        t.call("cusparseDnMatGet", dense, *(room(2) for _ in range(4)), room(), room())
    sparse = t.make("cusparseCreateCsr", 3, 4, 5, 1 << 20, 2 << 20, 3 << 20, 2, 2, 0, 0)
    t.call("cusparseSpMatGetSize", sparse, room(2), room(2), room(2))
    t.call("cusparseSpMatSetAttribute", sparse, 0, api.ints(1), 4)
    t.call("cusparseSpMatGetAttribute", sparse, 0, room(2), 4)
    t.call("cusparseDestroySpMat", sparse)


def converse(name):
    """Twice, since the second time rgpu remembers and defers."""
    transcript = Transcript()
    for _ in range(2):
        globals()[name](transcript)
    return transcript


def newest(file):
    return f"{file}.{max(api.files()[file])}"


@pytest.mark.parametrize("file", api.files())
def test_the_answers_are_the_librarys_own(plain, inside, genuine, mode, file):
    folder = genuine(newest(file))
    env, name = {"LIBRARIES": str(folder), "LD_LIBRARY_PATH": str(folder)}, file[3:-3].lower()
    native = inside(None, converse, name, env=env)
    # A sanitizer cannot follow NVIDIA's libraries.
    with plain.serve("--device", "cpu", "--library-path", folder, env=env) as server:
        ours = inside(server, converse, name, env=env | mode)
    assert (ours.value, ours.stderr) == (native.value, native.stderr)
    assert ours.stats["round_trips"] > 4 and [call[1] for call in native.value[:3]] == [0] * 3


@pytest.mark.parametrize(
    ("file", "program"),
    [("libcudnn.so.9", describe_at_random), ("libcublasLt.so.13", lay_out_at_random)],
)
def test_random_sizes_get_the_statuses_that_they_do_directly(plain, inside, genuine, file, program):
    folder = genuine(file)
    env = {"LIBRARIES": str(folder), "LD_LIBRARY_PATH": str(folder)}
    native = inside(None, program, 1, False, env=env).value
    assert 0.5 * len(native) < native.count(0) < 0.98 * len(native)
    with plain.serve("--device", "cpu", "--library-path", folder, env=env) as server:
        env = {"LD_LIBRARY_PATH": str(folder)}
        ours, exact = (
            inside(server, program, 1, True, env=env | {"RGPU_NO_SHORTCUT": off})
            for off in ("", "shape")
        )
    assert (ours.value, exact.value, ours.stderr) == (native, native, "")
    assert ours.stats["round_trips"] < 0.7 * exact.stats["round_trips"]


@pytest.mark.parametrize("file", api.files())
def test_each_function_that_both_have_has_the_same_symbol_version(plain, genuine, file):
    def exports(folder):
        listing = run(["nm", "-D", "--defined-only", "-j", folder / newest(file)], check=True)
        return dict(line.split("@@") for line in listing.stdout.split() if "@@" in line)

    theirs, ours = exports(genuine(newest(file))), exports(plain.root / "lib/rgpu/libraries")
    shared = theirs.keys() & ours.keys()
    assert len(shared) > 25 and all(theirs[name] == ours[name] for name in shared)


def test_cudnn_takes_overridden_shapes_as_it_does_directly(plain, genuine, mode, tmp_path):
    folder, program = genuine("libcudnn.so.9"), tmp_path / "program"
    parts = [plain.program("liboverride_shapes.a"), folder / "libcudnn.so.9"]
    run(["c++", "-o", program, *parts], check=True)
    env = {"LD_LIBRARY_PATH": str(folder)}
    native = run([program], env, check=True).stdout
    with plain.serve("--device", "cpu", "--library-path", folder, env=env) as server:
        ours = run([*plain.through(server), program], env | mode)
    assert (ours.returncode, ours.stdout, ours.stderr) == (0, native, "")
    statuses = [line.split()[:5] for line in native.splitlines()]
    assert statuses == [["0"] * 5] * 2 + [["0"] * 4 + ["2000"]] * 2
