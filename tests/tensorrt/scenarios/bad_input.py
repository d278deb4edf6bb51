"""The library's own message reaches the logger, and the call fails where it does without rgpu."""

from pathlib import Path

import tensorrt as trt
from common import (
    LOG,
    MATRIX,
    WEIGHTS,
    Build,
    bind,
    check_dense,
    dense,
    external_model,
    new_stream,
    one_node_model,
    scenario,
    values,
)
from trt_infer import onnx_model


@scenario
def a_damaged_or_foreign_engine():
    good, runtime = bytes(dense().serialized()), trt.Runtime(LOG)
    for bad, words in (
        (good[:-1] + b"?", "is damaged"),
        (good[:-9], "is cut short"),
        (good[:16] + b"8.6.1".ljust(16, b"\0") + good[32:], "built by release 8.6.1"),
        (bytes(2 << 20), "is no engine"),
        (b"", "is no engine"),
    ):
        assert runtime.deserialize_cuda_engine(bad) is None
        LOG.expect_error(words)
    check_dense(runtime.deserialize_cuda_engine(good).create_execution_context())


@scenario
def a_bad_onnx_file():
    for model, code, words in (
        (b"This is text.", "MODEL_DESERIALIZE_FAILED", "no ONNX model"),
        (b"", "MODEL_DESERIALIZE_FAILED", "no nodes"),
        (onnx_model(WEIGHTS)[:-50], "MODEL_DESERIALIZE_FAILED", "cut short"),
        (external_model("absent.bin"), "MODEL_DESERIALIZE_FAILED", "cannot open absent.bin"),
        (one_node_model("Unheard"), "UNSUPPORTED_NODE", "Unheard"),
        (None, "MODEL_DESERIALIZE_FAILED", "cannot open bad.onnx"),
    ):
        build = Build()
        parser = trt.OnnxParser(build.network, LOG)
        Path("bad.onnx").unlink() if model is None else Path("bad.onnx").write_bytes(model)
        assert not parser.parse_from_file("bad.onnx")
        LOG.expect_error(words)
        assert (parser.num_errors, parser.get_error(0).code()) == (1, getattr(trt.ErrorCode, code))
        print(parser.get_error(0), parser.get_error(0).local_function_stack())
        parser.clear_errors()
        assert parser.num_errors == 0


@scenario
def a_wrong_shape():
    context = dense().engine().create_execution_context()
    for shape in ((9, 4), (9, 4), (2, 5), (2,), (0, 4)):
        check_dense(context)
        assert not context.set_input_shape("x", shape)
        LOG.expect_error("is not between [1,4] and [8,4]")
        assert context.get_tensor_shape("y") == (2, 3)


@scenario
def a_wrong_tensor_name():
    engine = dense().engine()
    context = engine.create_execution_context()
    for _ in range(2):  # a failure is not remembered in place of its message
        for fails in (
            lambda: not context.set_input_shape("z", (1, 4)),
            lambda: not context.set_tensor_address("z", 256),
            lambda: context.get_tensor_address("z") == 0,
            lambda: context.get_max_output_size("z") == -1,
            lambda: engine.get_tensor_bytes_per_component("z") == -1,
        ):
            assert fails()
            LOG.expect_error("named z")


@scenario
def a_run_that_worked_before_lacks_an_address():
    context, stream = dense().engine().create_execution_context(), new_stream()
    output = bind(context, values(2, 4))
    for _ in range(2):
        assert context.set_tensor_address("y", output)
        assert context.execute_async_v3(stream) and context.execute_async_v3(stream)
        assert not context.set_tensor_address("y", output + 1)
        LOG.expect_error("misaligned")
        assert context.set_tensor_address("y", 0)
        assert not context.execute_async_v3(stream)
        LOG.expect_error("the address of y is not set")


@scenario
def shapes_that_each_worked_do_not_fit_together():
    build = Build()
    a, b = (build.network.add_input(name, trt.float32, (-1, 4)) for name in "xb")
    build.add_profile("x", (4,), (2, 2, 3)).set_shape("b", (2, 4), (2, 4), (3, 4))
    build.output(build.network.add_elementwise(a, b, trt.ElementWiseOperation.SUM))
    context = build.engine().create_execution_context()
    assert context.set_tensor_address("b", bind(context, values(3, 4)))
    for first, second in ((2, 2), (3, 3), (2, 3), (3, 3), (2, 3)):
        assert context.set_input_shape("x", (first, 4)) and context.set_input_shape(
            "b", (second, 4)
        )
        assert context.execute_async_v3(0) == (first == second)
        if first != second:
            LOG.expect_error("[2,4] does not fit [3,4]")


@scenario
def a_network_that_cannot_be_built():
    build = Build()
    x = build.network.add_input("x", trt.float32, (-1, 4))
    assert build.network.add_constant((5,), MATRIX) is None
    LOG.expect_error("12 weights do not fill [5]")
    assert build.output(build.network.add_identity(x)).serialized() is None
    LOG.expect_error("x is dynamic")
    assert build.config.create_timing_cache(b"no cache") is None
    LOG.expect_error("no timing cache")
