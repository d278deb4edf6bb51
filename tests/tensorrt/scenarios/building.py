import os
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tensorrt as trt
from common import (
    LOG,
    MATRIX,
    WEIGHTS,
    Build,
    assert_close,
    check_classifier,
    check_dense,
    classifier,
    dense,
    external_model,
    floats_of,
    from_device,
    infer,
    needs,
    new_stream,
    one_node_model,
    parsed_classifier,
    plugin_from,
    scenario,
    to_device,
    values,
    with_plugin,
)
from trt_infer import message, onnx_model

X = values(2, 4)


def check(build, expected):
    assert_close(infer(build.engine().create_execution_context(), X), expected)


@scenario
def a_configuration_is_read_back():
    build = dense()
    config, stream = build.config, new_stream()
    config.set_flag(trt.BuilderFlag.REFIT)
    config.clear_flag(trt.BuilderFlag.TF32)
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, 1 << 35)
    config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED
    config.builder_optimization_level, config.profile_stream = 5, stream
    build.builder.max_threads, build.profile.extra_memory_target = 3, 0.25
    assert config.flags == 1 << int(trt.BuilderFlag.REFIT)
    assert config.get_memory_pool_limit(trt.MemoryPoolType.WORKSPACE) == 1 << 35
    assert (config.builder_optimization_level, config.profile_stream) == (5, stream)
    assert (build.builder.max_threads, build.profile.extra_memory_target) == (3, 0.25)
    assert build.profile.get_shape("x") == [(1, 4), (2, 4), (8, 4)]
    assert build.builder.logger is LOG and build.network.builder is build.builder
    assert build.builder.is_network_supported(build.network, config)
    engine = build.builder.build_engine_with_config(build.network, config)
    assert engine.refittable and engine.profiling_verbosity == trt.ProfilingVerbosity.DETAILED
    check_dense(engine.create_execution_context())


@scenario
def layers_are_added_and_changed():
    build, bias = Build(), values(1, 4, seed=1)
    network = build.network
    x = network.add_input("x", trt.float32, (2, 4))
    constant = network.add_constant(bias.shape, bias)
    both = network.add_elementwise(x, constant.get_output(0), trt.ElementWiseOperation.SUM)
    softmax = network.add_softmax(both.get_output(0))
    shuffle = network.add_shuffle(softmax.get_output(0))
    both.op, softmax.axes, shuffle.reshape_dims = trt.ElementWiseOperation.PROD, 2, (4, -1)
    assert (both.op, softmax.axes) == (trt.ElementWiseOperation.PROD, 2)
    assert shuffle.get_output(0).shape == (4, 2)
    assert both.get_input(0) is x and network.get_layer(1).name == both.name
    assert floats_of(constant.weights) == bias.ravel().tolist()
    odds = np.exp(X * bias)
    check(build.output(shuffle), (odds / odds.sum(axis=1, keepdims=True)).reshape(4, 2))


@scenario
def weights_are_read_at_the_build():
    matrix = np.zeros_like(MATRIX)
    build = dense(matrix)
    assert build.network.set_weights_name(matrix, "matrix")
    build.config.set_flag(trt.BuilderFlag.REFIT)
    for seed in (1, 2):
        matrix[:] = expected = values(4, 3, seed=seed)
        engine = build.engine()
        matrix[:] = 0
        check_dense(engine.create_execution_context(), matrix=expected)
    assert trt.Refitter(engine, LOG).get_all_weights() == ["matrix"]


@scenario
def weights_that_one_layer_lets_go_are_still_read_for_another():
    shared, other, build = values(2, 3), values(2, 3, seed=1), Build()
    first, second = (build.network.add_constant(shared.shape, shared) for _ in range(2))
    first.weights = other
    outputs = first.get_output(0), second.get_output(0)
    build.output(build.network.add_elementwise(*outputs, trt.ElementWiseOperation.SUM))
    shared += 1
    other += 2
    context, y = build.engine().create_execution_context(), to_device(np.zeros_like(shared))
    assert context.execute_v2([y])
    assert_close(from_device(y, shared.shape), shared + other)


@scenario
def one_changed_value_of_large_weights_reaches_the_build():
    matrix = values(4, 200_000)
    build = dense(matrix)
    for place in ((0, 0), (2, 123_457), (3, -1)):
        matrix[place] += 1
        assert bytes(build.serialized()).endswith(matrix.tobytes())


@scenario
def builds_run_on_several_threads():
    matrices = [values(4, 3, seed=seed) for seed in range(1, 5)]
    builds = [dense(matrix) for matrix in matrices]
    with ThreadPoolExecutor(4) as pool:
        engines = list(pool.map(Build.engine, builds))
    assert LOG.take().count("A second thread is helping") == 4
    for engine, matrix in zip(engines, matrices, strict=True):
        check_dense(engine.create_execution_context(), matrix=matrix)


@scenario
def a_timing_cache_serves_the_next_build():
    first, second = dense(), dense()
    cache = first.config.create_timing_cache(b"")
    assert first.config.set_timing_cache(cache, False) and first.serialized()
    assert "The timing cache had 0 layers" in LOG.take()
    assert first.config.get_timing_cache() is cache
    key, _ = cache.queryKeys()
    assert cache.update(key, trt.TimingCacheValue(77, 1.5))
    loaded = second.config.create_timing_cache(bytes(cache.serialize()))
    assert (loaded.query(key).tacticHash, loaded.query(key).timingMSec) == (77, 1.5)
    assert second.config.set_timing_cache(loaded, False) and second.serialized()
    assert "The timing cache had 2 layers" in LOG.take()
    assert cache.reset() and cache.queryKeys() == [] and cache.combine(loaded, False)
    print(*cache.queryKeys())


@scenario
def a_parsed_network_shows_its_layers():
    build = parsed_classifier()
    network = build.network
    assert (network.get_input(0).shape, network.get_output(0).name) == ((-1, 1, 8, 8), "odds")
    for layer in network:
        print(type(layer).__name__, layer.type, layer.name, layer.get_output(0).shape)
    assert build.parser.get_layer_output_tensor("active", 0).shape == (-1, 16)
    assert build.parser.supports_operator("Gemm") and not build.parser.supports_operator("Loop")
    assert build.parser.get_used_vc_plugin_libraries() == []
    check_classifier(build.engine())


@scenario
def a_model_is_read_from_a_file():
    build = classifier()
    Path("classifier.onnx").write_bytes(onnx_model(WEIGHTS))
    assert build.parser.parse_from_file("classifier.onnx")
    os.remove("classifier.onnx")
    check_classifier(build.engine())


@scenario
def external_weights_are_read_beside_the_model():
    model = external_model("parts/weights.bin", offset=40)
    Path("model/parts").mkdir(parents=True)
    Path("model/model.onnx").write_bytes(model)
    for sign, parse in (
        (1, lambda parser: parser.parse_from_file("model/model.onnx")),
        (-1, lambda parser: parser.parse(model, "model/model.onnx")),
    ):
        Path("model/parts/weights.bin").write_bytes(bytes(40) + (sign * MATRIX).tobytes())
        build = Build()
        assert parse(trt.OnnxParser(build.network, LOG)), LOG.take()
        check(build, X @ MATRIX * sign)


@scenario
def the_program_gives_the_parser_its_weights():
    needs(trt.OnnxParser, "load_initializer")
    build = Build()
    parser, matrix = trt.OnnxParser(build.network, LOG), MATRIX.copy()
    assert parser.load_model_proto(external_model("absent.bin"))
    assert parser.load_initializer("matrix", matrix.ctypes.data, matrix.nbytes)
    assert parser.parse_model_proto()
    check(build, X @ MATRIX)


@scenario
def a_plugin_of_tensorrts_own_is_added():
    assert trt.init_libnvinfer_plugins(LOG, "")
    registry = trt.get_plugin_registry()
    creator = registry.get_creator("DoubleScale", "1", "")
    assert (creator.name, creator.plugin_version) == ("DoubleScale", "1")
    assert [(f.name, f.type) for f in creator.field_names] == [
        ("amount", trt.PluginFieldType.FLOAT32)
    ]
    assert {"DoubleScale", "DoubleScaleV2"} <= {each.name for each in registry.all_creators}
    assert registry.get_creator("Absent", "1", "") is None
    check(with_plugin("DoubleScale", 3), X * 3)


@scenario
def a_plugin_of_the_second_version_is_added():
    assert trt.init_libnvinfer_plugins(LOG, "")
    build = Build()
    plugin = plugin_from(trt.get_plugin_registry().get_creator("DoubleScaleV2", "1", ""), -2)
    assert (plugin.plugin_type, plugin.num_outputs) == ("DoubleScaleV2", 1)
    assert bytes(plugin.serialize()) == struct.pack("f", -2)
    x = build.network.add_input("x", trt.float32, X.shape)
    check(build.output(build.network.add_plugin_v2([x], plugin)), X * -2)


@scenario
def the_parser_finds_a_plugin():
    assert trt.init_libnvinfer_plugins(LOG, "")
    build = Build()
    amount = message((1, "amount")) + struct.pack("<Bf", 2 << 3 | 5, 0.5)
    assert trt.OnnxParser(build.network, LOG).parse(one_node_model("DoubleScale", attribute=amount))
    check(build, X / 2)


@scenario
def a_plugin_library_is_loaded():
    runtime, registry = trt.Runtime(LOG), trt.get_plugin_registry()
    library = registry.load_library(f"{os.environ['PLUGIN_FOLDER']}/libdouble_shift.so")
    build = with_plugin("DoubleShift", 10)
    check(build, X + 10)
    registry.deregister_library(library)
    assert runtime.deserialize_cuda_engine(build.serialized()) is None
    LOG.expect_error("no creator of the plugin DoubleShift")
