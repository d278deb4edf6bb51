"""Scenarios that mean something only under rgpu. Those with arguments are measured by a test."""

import contextlib
import os
import tempfile
from pathlib import Path

import numpy as np
import tensorrt as trt
from common import (
    LOG,
    MATRIX,
    Build,
    assert_close,
    check_dense,
    dense,
    floats_at,
    from_device,
    infer,
    load,
    needs,
    new_stream,
    reshaping,
    scenario,
    to_device,
    values,
    with_plugin,
)
from trt_infer import cuda


@contextlib.contextmanager
def one_line_on_stderr(*parts):
    """rgpu calls no logger for the registry, which has none, or before it has a table."""
    with tempfile.TemporaryFile("w+") as file:
        usual = os.dup(2)
        os.dup2(file.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(usual, 2)
        file.seek(0)
        lines = file.read().splitlines()
    assert len(lines) == 1 and all(part in lines[0] for part in parts), lines
    print(lines[0])


@scenario
def memory_comes_from_the_runtime_module():
    from cuda.bindings import runtime

    def call(name, *arguments):
        status, *outputs = getattr(runtime, name)(*arguments)
        assert status == runtime.cudaError_t.cudaSuccess, status
        return outputs[0] if outputs else None

    context, stream = dense().engine().create_execution_context(), call("cudaStreamCreate")
    x, y = (floats_at(call("cudaMallocHost", 4 * count), count) for count in (8, 6))
    device_x, device_y = call("cudaMalloc", x.nbytes), call("cudaMalloc", y.nbytes)
    assert context.set_input_shape("x", (2, 4))
    assert context.set_tensor_address("x", device_x) and context.set_tensor_address("y", device_y)
    kinds = runtime.cudaMemcpyKind
    for seed in range(3):
        x[:] = values(8, seed=seed)
        call("cudaMemcpyAsync", device_x, x, x.nbytes, kinds.cudaMemcpyHostToDevice, stream)
        assert context.execute_async_v3(stream_handle=stream)
        call("cudaMemcpyAsync", y, device_y, y.nbytes, kinds.cudaMemcpyDeviceToHost, stream)
        call("cudaStreamSynchronize", stream)
        assert_close(y.reshape(2, 3), np.maximum(x.reshape(2, 4) @ MATRIX, 0))


@scenario
def a_plugin_that_is_installed_on_the_server_works():
    x = values(2, 4)
    assert_close(
        infer(with_plugin("DoubleOffset", 4).engine().create_execution_context(), x), x + 4
    )


@scenario
def a_python_plugin_is_refused_by_name():
    class Plugin(trt.IPluginV3, trt.IPluginV3OneCore):
        def __init__(self):
            trt.IPluginV3.__init__(self)
            trt.IPluginV3OneCore.__init__(self)
            self.plugin_name, self.plugin_version, self.plugin_namespace = "Mine", "1", ""

        def get_capability_interface(self, kind):
            return self

    class Creator(trt.IPluginCreatorV3One):
        def __init__(self):
            super().__init__()
            self.name, self.plugin_version, self.plugin_namespace = "MineToo", "1", ""

    build = Build()
    x = build.network.add_input("x", trt.float32, (2, 4))
    assert build.network.add_plugin_v3([x], [], Plugin()) is None
    LOG.expect_error("Mine", "implemented in this program", "plugins/")
    with one_line_on_stderr("MineToo", "implemented in this program", "plugins/"):
        assert not trt.get_plugin_registry().register_creator(Creator(), "")
    assert build.output(build.network.add_identity(x)).serialized()


@scenario
def a_library_that_the_server_lacks_is_refused():
    runtime = trt.Runtime(LOG)
    with one_line_on_stderr("loadLibrary", "libabsent.so", "Copy it"):
        assert runtime.get_plugin_registry().load_library("/opt/libabsent.so") is None
    assert runtime.load_runtime("libnvinfer_absent.so") is None
    LOG.expect_error("IRuntime::loadRuntime", "libnvinfer_absent.so")


@scenario
def a_method_that_is_not_served_names_itself():
    needs(trt.IBuilderConfig, "remote_auto_tuning_config")
    build = dense()
    build.config.remote_auto_tuning_config = "none"
    LOG.expect_error("IBuilderConfig::setRemoteAutoTuningConfig", "not served")
    check_dense(build.engine().create_execution_context())


@scenario
def creation_fails():
    with one_line_on_stderr("rgpu: "):
        for make in (trt.Runtime, trt.Builder):
            try:
                make(LOG)
            except TypeError as error:
                assert "nullptr" in str(error)
            else:
                raise AssertionError("it was created")


@scenario
def steps(count, batches):
    context, stream = dense().engine().create_execution_context(), new_stream()
    x, y = (floats_at(cuda("cuMemAllocHost", 256), 64) for _ in range(2))
    device_x, device_y = to_device(x), to_device(y)
    sizes = [int(size) for size in batches.split(",")]
    for step in range(int(count)):
        batch = sizes[step % len(sizes)]
        x[:] = values(64, seed=step)
        assert context.set_input_shape("x", (batch, 4))
        assert context.set_tensor_address("x", device_x) and context.set_tensor_address(
            "y", device_y
        )
        assert context.all_binding_shapes_specified and context.get_tensor_shape("y") == (batch, 3)
        cuda("cuMemcpyHtoDAsync", device_x, x.ctypes.data, batch * 16, stream)
        assert context.execute_async_v3(stream)
        cuda("cuMemcpyDtoHAsync", y.ctypes.data, device_y, batch * 12, stream)
        cuda("cuStreamSynchronize", stream)
        expected = np.maximum(x[: batch * 4].reshape(-1, 4) @ MATRIX, 0)
        assert_close(y[: batch * 3].reshape(-1, 3), expected)


@scenario
def steps_with_a_shape_tensor(count):
    context, stream = reshaping().engine().create_execution_context(), new_stream()
    shape = np.array([0, -1], np.int32)
    assert context.set_tensor_address("shape", shape.ctypes.data)
    assert context.set_tensor_address("x", to_device(values(12)))
    assert context.set_tensor_address("y", to_device(values(12)))
    for step in range(int(count)):
        shape[0] = rows = 2 + step % 2
        assert context.get_tensor_shape("y") == (rows, 12 // rows)
        assert context.execute_async_v3(stream)
        cuda("cuStreamSynchronize", stream)


@scenario
def questions(count):
    engine = dense().engine()
    for _ in range(int(count)):
        names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
        assert [engine.get_tensor_shape(name) for name in names] == [(-1, 4), (-1, 3)]
        assert {engine.get_tensor_dtype(name) for name in names} == {trt.float32}
        assert engine.get_tensor_mode("x") == trt.TensorIOMode.INPUT
        assert engine.get_tensor_profile_shape("x", 0)[2] == (8, 4)


def numbers(count):
    return np.arange(int(count), dtype=np.int32).view(np.float32)


@scenario
def save_an_engine(path, count):
    build, constant = Build(), numbers(count)
    Path(path).write_bytes(
        build.output(build.network.add_constant(constant.shape, constant)).serialized()
    )


@scenario
def run_a_saved_engine(path, count):
    context = load(Path(path).read_bytes()).create_execution_context()
    output = int(cuda("cuMemAlloc", 4 * int(count)))
    assert context.execute_v2([output])
    last = from_device(output + 4 * (int(count) - 3), (3,), np.int32)
    assert list(last) == [int(count) - 3, int(count) - 2, int(count) - 1]


def large_constant():
    """4 MB, so that it shows in the bytes that are sent."""
    constant = values(1_000_000)
    build = Build()
    layer = build.network.add_constant(constant.shape, constant)
    layer.name = "constant"
    return build.output(layer), layer, constant


@scenario
def a_layer_lets_go_of_weights(reused):
    build, layer, first = large_constant()
    layer.weights = second = -first
    second[0] = 5
    first += int(reused)
    assert bytes(build.serialized()).endswith(second.tobytes())


@scenario
def a_refitter_lets_go_of_weights(given, then, reused):
    build, _, constant = large_constant()
    build.config.set_flag(trt.BuilderFlag.REFIT)
    engine = build.engine()
    refitter = trt.Refitter(engine, LOG)
    [name] = refitter.get_all_weights()
    ways = {
        "role": lambda new: refitter.set_weights("constant", trt.WeightsRole.CONSTANT, new),
        "name": lambda new: refitter.set_named_weights(name, new),
        "unset": lambda _: refitter.unset_named_weights(name),
    }
    first, second = constant + 1, constant + 2
    assert ways[given](first) and refitter.refit_cuda_engine()
    assert ways[then](second)
    expected = first.copy() if then == "unset" else second
    first += int(reused)
    second[0] = 5
    assert refitter.refit_cuda_engine() and LOG.take(trt.ILogger.WARNING) == []
    assert bytes(engine.serialize()).endswith(expected.tobytes())
