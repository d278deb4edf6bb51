"""How many bytes each pointer carries, where that follows from types, modes or other arguments.

The sizes here are written from the libraries' manuals, and not from the tables.
"""

import pytest

from . import api
from .spy import Spy, block, pattern

ON_DEVICE = "on the device"
# cudaDataType
R_32F, R_64F, R_16F, C_32F, C_64F, R_32I, R_16BF = 0, 1, 2, 4, 5, 10, 14


def made(maker, *changes, **given):
    """An object. Each change is a function that takes it first, and its other arguments."""

    def make(spy):
        handle = spy.create(maker, **values(spy, given))
        for name, arguments in changes:
            first = api.functions()[name]["parameters"][0]["name"]
            spy.do(name, **{first: handle}, **values(spy, arguments))
        return handle

    return make


def values(spy, given):
    return {name: one(spy) if callable(one) else api.named(one) for name, one in given.items()}


def lt(kind, scale, **attributes):
    numbers = {"SCALE_TYPE": 1, "POINTER_MODE": 2} if kind == "Matmul" else {"POINTER_MODE": 1}
    changes = [
        (
            f"cublasLt{kind}DescSetAttribute",
            {"attr": numbers[name], "buf": api.ints(value), "sizeInBytes": 4},
        )
        for name, value in attributes.items()
    ]
    return made(f"cublasLt{kind}DescCreate", *changes, scaleType=scale)


def cudnn(kind, setter, element, **given):
    change = (f"cudnnSet{setter}", given | {"dataType": f"CUDNN_DATA_{element}"})
    return made(f"cudnnCreate{kind}Descriptor", change)


def tensor(element, *dimensions):
    shape = {"nbDims": len(dimensions), "dimA": api.ints(*dimensions)}
    return cudnn("Tensor", "TensorNdDescriptor", element, **shape)


def sequences(element, steps):
    shape = {"nbDims": 4, "dimA": api.ints(steps, 1, 1, 1)}
    return cudnn("SeqData", "SeqDataDescriptor", element, **shape)


def vector(element):
    return made("cusparseCreateDnVec", valueType=element)


def row(function, sizes, **given):
    return function, sizes, given


def both(size, names="alpha beta"):
    return dict.fromkeys(names.split(), size)


BLAS_ON_DEVICE = made("cublasCreate_v2", ("cublasSetPointerMode_v2", {"mode": 1}))
SPARSE_ON_DEVICE = made("cusparseCreate", ("cusparseSetPointerMode", {"mode": 1}))

ROWS = [
    row("cublasZgemm_v2", both(16)),
    row("cublasHgemm", both(2)),
    row("cublasCherk_v2", both(4)),
    row("cublasSgemm_v2", both(ON_DEVICE), handle=BLAS_ON_DEVICE),
    row("cublasIdamax_v2_64", {"result": 8}),
    row("cublasDdot_v2", {"result": ON_DEVICE}, handle=BLAS_ON_DEVICE),
    row("cublasDotEx", {"result": 16}, resultType=C_64F),
    row("cublasNrm2Ex", {"result": 2}, resultType=R_16BF),
    row("cublasAxpyEx", {"alpha": 8}, alphaType=C_32F),
    row("cublasRotEx", {"c": 8, "s": 16}, csType=C_64F),
    row("cublasRotgEx", {"a": 8, "b": 8, "c": 4, "s": 8}, abType=C_32F, csType=C_32F),
    row("cublasDrotm_v2", {"param": 40}),
    row("cublasRotmEx", {"param": 20}, paramType=R_32F),
    row(
        "cublasRotmgEx",
        {"d1": 8, "d2": 4, "x1": 2, "y1": 8, "param": 40},
        d1Type=R_64F,
        x1Type=R_16F,
        y1Type=R_64F,
        paramType=R_64F,
    ),
    row("cublasGemmEx", both(2), computeType="CUBLAS_COMPUTE_16F", Ctype=R_16F),
    row("cublasGemmEx", both(4), computeType="CUBLAS_COMPUTE_32F", Ctype=R_16F),
    row("cublasGemmEx", both(8), computeType="CUBLAS_COMPUTE_32F_FAST_TF32", Ctype=C_32F),
    row("cublasGemmEx", both(4), computeType="CUBLAS_COMPUTE_32I", Ctype=R_32I),
    row("cublasGemmBatchedEx", both(16), computeType="CUBLAS_COMPUTE_64F", Ctype=C_64F),
    row("cublasGemmStridedBatchedEx", both(8), computeType=R_64F, Ctype=R_64F),
    row(
        "cublasGemmGroupedBatchedEx",
        {"alpha_array": 24, "m_array": 12, "Aarray": ON_DEVICE},
        computeType="CUBLAS_COMPUTE_64F",
        Ctype=R_64F,
        group_count=3,
    ),
    row("cublasLtMatmul", both(8), computeDesc=lt("Matmul", R_64F)),
    row("cublasLtMatmul", both(2), computeDesc=lt("Matmul", R_64F, SCALE_TYPE=R_16F)),
    row("cublasLtMatmul", both(ON_DEVICE), computeDesc=lt("Matmul", R_32F, POINTER_MODE=1)),
    row(
        "cublasLtMatmul",
        {"alpha": ON_DEVICE, "beta": 4},
        computeDesc=lt("Matmul", R_32F, POINTER_MODE=4),
    ),
    row("cublasLtMatrixTransform", both(16), transformDesc=lt("MatrixTransform", C_64F)),
    row(
        "cublasLtMatrixTransform",
        both(ON_DEVICE),
        transformDesc=lt("MatrixTransform", R_32F, POINTER_MODE=1),
    ),
    row("cudnnConvolutionForward", both(8), xDesc=tensor("DOUBLE", 1, 1, 1)),
    row("cudnnConvolutionForward", both(4), xDesc=tensor("HALF", 1, 1, 1)),
    row("cudnnOpTensor", both(8, "alpha1 alpha2 beta"), cDesc=tensor("DOUBLE", 1, 1, 1)),
    row("cudnnScaleTensor", {"alpha": 8}, yDesc=tensor("DOUBLE", 1, 1, 1)),
    row("cudnnTransformFilter", both(8), destDesc=cudnn("Filter", "Filter4dDescriptor", "DOUBLE")),
    row("cudnnConvolutionBackwardData", both(8), dyDesc=tensor("DOUBLE", 1, 1, 1)),
    row("cudnnSetTensor", {"valuePtr": 2}, yDesc=tensor("BFLOAT16", 1, 1, 1)),
    row("cudnnSetTensor", {"valuePtr": 1}, yDesc=tensor("INT8", 1, 1, 1)),
    row("cudnnSetTensorNdDescriptor", both(20, "dimA strideA"), nbDims=5),
    row("cudnnSetTensorNdDescriptor", both(32, "dimA strideA"), nbDims=1000),
    row("cudnnGetTensorNdDescriptor", both(12, "dimA strideA"), nbDimsRequested=3),
    row("cudnnSetConvolutionNdDescriptor", both(8, "padA filterStrideA dilationA"), arrayLength=2),
    row("cudnnGetConvolutionNdDescriptor", both(12, "padA dilationA"), arrayLengthRequested=3),
    row("cudnnSetRNNDataDescriptor", {"paddingFill": 8}, dataType="CUDNN_DATA_DOUBLE"),
    row(
        "cudnnGetRNNDataDescriptor",
        {"paddingFill": 2},
        rnnDataDesc=cudnn("RNNData", "RNNDataDescriptor", "HALF"),
    ),
    row("cudnnGetSeqDataDescriptor", {"paddingFill": 4}, seqDataDesc=sequences("FLOAT", 3)),
    *(
        row(
            "cudnnMultiHeadAttnForward",
            both(size, "loWinIdx hiWinIdx"),
            currIdx=step,
            qDesc=sequences("FLOAT", 7),
        )
        for step, size in [(-1, 28), (2, 12)]
    ),
    row(
        "cudnnMultiHeadAttnBackwardData",
        both(20, "loWinIdx hiWinIdx"),
        dqDesc=sequences("FLOAT", 5),
    ),
    row(
        "cudnnCTCLoss",
        {"hostLabels": 36, "hostInputLengths": 12},
        probsDesc=tensor("FLOAT", 9, 3, 5),
        hostLabelLengths=api.ints(2, 3, 4),
    ),
    row(
        "cudnnGetCTCLossWorkspaceSize",
        {"labels": 24, "inputLengths": 8},
        probsDesc=tensor("FLOAT", 9, 2, 5),
        labelLengths=api.ints(5, 1),
    ),
    *(
        row(name, {"arrayOfElements": 3 * size}, attributeType=f"CUDNN_TYPE_{kind}", **{count: 3})
        for name, count in [
            ("cudnnBackendSetAttribute", "elementCount"),
            ("cudnnBackendGetAttribute", "requestedElementCount"),
        ]
        for kind, size in [("BOOLEAN", 1), ("DATA_TYPE", 4), ("INT64", 8), ("FRACTION", 16)]
    ),
    row("cufftPlanMany", both(8, "n inembed onembed"), rank=2),
    row("cufftMakePlanMany64", both(24, "n inembed onembed"), rank=3),
    row("cusolverDnXsyevdx", both(8, "vl vu"), dataTypeW=R_64F),
    row("cusparseSpMV", both(16), computeType=C_64F),
    row("cusparseSpMM", both(ON_DEVICE), handle=SPARSE_ON_DEVICE),
    row("cusparseSpVV", {"result": 8}, computeType=R_64F),
    row("cusparseAxpby", both(4), vecY=vector(R_16F)),
    row("cusparseAxpby", both(16), vecY=vector(C_64F)),
]
PATTERN = pattern(7)


def measure(spy, function, sizes, given):
    """The library reads and writes one byte too many. The worker has zeros there."""
    roles = {one["name"]: one["role"] for one in api.functions()[function]["parameters"]}
    hosts = {name: block(PATTERN) for name, size in sizes.items() if size != ON_DEVICE}
    reads = {name: sizes[name] + 1 for name in hosts if roles[name] != "out"}
    answers = {name: pattern(99, sizes[name] + 1) for name in hosts if "out" in roles[name]}
    pointers = dict.fromkeys(sizes, spy.memory) | hosts
    spy.do(function, reads=reads, answers=answers, **pointers, **values(spy, given))
    assert spy.was_called
    for name in sizes.keys() - hosts:
        assert spy.word(name) == spy.memory, name
    for name in reads:
        assert spy.seen(name) == PATTERN[: sizes[name]] + b"\0", name
    for name, answer in answers.items():
        assert hosts[name].raw == answer[:-1] + PATTERN[sizes[name] :], name


def measure_all(file):
    spy = Spy()
    rows = [one for one in ROWS if api.functions()[one[0]]["file"] == file]
    for function, sizes, given in rows:
        try:
            measure(spy, function, sizes, given)
        except AssertionError as error:
            raise AssertionError(f"{function} {sizes}") from error
    return len(rows)


@pytest.mark.parametrize("file", [file for file in api.files() if file != "libcurand.so"])
def test_each_pointer_carries_its_bytes_and_no_more(spied, mode, file):
    assert spied(measure_all, file, env=mode).value > 0


def test_each_rule_for_a_size_has_a_row():
    def rules(function, names=None):
        known = [one["name"] for one in function["parameters"]]
        return {
            (function["file"], one["count"])
            for one in function["parameters"]
            if one["name"] in (names or known)
            and one["role"] != "size"
            and not (one["count"].isdigit() or one["count"] in known)
        }

    tried = [rules(api.functions()[function], sizes) for function, sizes, _ in ROWS]
    assert set().union(*map(rules, api.functions().values())) == set().union(*tried)
