import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tensorrt as trt
from common import (
    LOG,
    MATRIX,
    WEIGHTS,
    assert_close,
    bind,
    capture,
    check_classifier,
    check_dense,
    dense,
    floats_at,
    floats_of,
    from_device,
    infer,
    load,
    needs,
    new_stream,
    parsed_classifier,
    reshaping,
    scenario,
    start_device,
    to_device,
    values,
)
from trt_infer import cuda, onnx_model

Strategy = trt.ExecutionContextAllocationStrategy


@scenario
def an_engine_describes_itself():
    build = dense()
    build.network.name = "dense"
    engine = build.engine()
    for _ in range(2):  # the second time, from what the client remembers
        assert (engine.name, list(engine), engine.num_layers) == ("dense", ["x", "y"], 3)
        assert [engine.get_tensor_shape(name) for name in engine] == [(-1, 4), (-1, 3)]
        modes = [engine.get_tensor_mode(name).name for name in ("x", "y", "z")]
        assert modes == ["INPUT", "OUTPUT", "NONE"]
        assert engine.get_tensor_profile_shape("x", 0) == [(1, 4), (2, 4), (8, 4)]
        for fact in ("dtype", "location", "format", "format_desc", "bytes_per_component"):
            print(getattr(engine, f"get_tensor_{fact}")("y"))
        print(engine.device_memory_size_v2, engine.refittable, engine.num_aux_streams)


@scenario
def batches_of_every_size():
    engine = dense().engine()
    context = engine.create_execution_context()
    assert context.engine is engine
    assert context.infer_shapes() == ["x"] and not context.all_binding_shapes_specified
    assert context.get_tensor_shape("y") == (-1, 3)
    for batch in (1, 8, 3, 8, 1):
        check_dense(context, batch)
        assert context.get_tensor_strides("y") == (3, 1)
        assert context.get_max_output_size("y") == batch * 12
    assert context.infer_shapes() == [] and context.all_binding_shapes_specified


@scenario
def settings_are_read_back():
    context = dense().engine().create_execution_context()
    output, event = bind(context, values(2, 4)), int(cuda("cuEventCreate", 0))
    context.name, context.persistent_cache_limit = "first", 1 << 33
    assert context.set_input_consumed_event(event)
    context.set_aux_streams([new_stream(), new_stream()])
    assert (context.name, context.persistent_cache_limit) == ("first", 1 << 33)
    assert (context.get_tensor_address("y"), context.get_input_consumed_event()) == (output, event)
    assert LOG.take(trt.ILogger.ERROR) == []


@scenario
def the_consumed_event_follows_each_run():
    context, stream = dense().engine().create_execution_context(), new_stream()
    event = cuda("cuEventCreate", 0)
    output = bind(context, values(8, 4))
    x = context.get_tensor_address("x")
    assert context.set_input_consumed_event(int(event))
    for seed in range(4):
        fresh = values(8, 4, seed=seed)
        cuda("cuMemcpyHtoDAsync", x, fresh.ctypes.data, fresh.nbytes, stream)
        assert context.execute_async_v3(stream)
        cuda("cuEventSynchronize", event)  # the double records it after its last kernel
        assert_close(from_device(output, (8, 3)), np.maximum(fresh @ MATRIX, 0))


@scenario
def profiles_have_their_own_ranges():
    build = dense(batches=(1, 1, 2))
    build.add_profile("x", (4,), (20, 24, 40))
    engine, stream = build.engine(), new_stream()
    assert engine.num_optimization_profiles == 2
    print([engine.get_device_memory_size_for_profile_v2(number) for number in (0, 1)])
    context = engine.create_execution_context(Strategy.ON_PROFILE_CHANGE)
    for profile, fits, does_not in [(0, 2, 40), (1, 40, 2)] * 2:
        context.set_optimization_profile_async(profile, stream)
        assert context.active_optimization_profile == profile
        assert not context.execute_async_v3(stream)
        LOG.expect_error("the shape of x is not set")
        check_dense(context, fits)
        assert not context.set_input_shape("x", (does_not, 4))
        LOG.expect_error("is not between")


@scenario
def a_shape_tensor_is_read_at_each_run():
    build = reshaping()
    assert build.profile.get_shape_input("shape") == [[1, -1], [3, -1], [6, -1]]
    engine = build.engine()
    assert engine.is_shape_inference_io("shape")
    assert engine.get_tensor_location("shape") == trt.TensorLocation.HOST
    assert engine.get_tensor_profile_values(0, "shape") == [[1, -1], [3, -1], [6, -1]]
    context, shape, x = engine.create_execution_context(), np.array([2, -1], np.int32), values(12)
    assert context.set_tensor_address("shape", shape.ctypes.data)
    assert context.get_tensor_address("shape") == shape.ctypes.data
    for rows in (2, 6, 2, 2):
        shape[0] = rows
        assert_close(infer(context, x), x.reshape(rows, -1))
    shape[0] = 5
    assert not context.execute_async_v3(0)
    LOG.expect_error("cannot reshape [12] to [5,-1]")


@scenario
def the_program_owns_the_device_memory():
    engine, x = dense().engine(), values(2, 4)
    context = engine.create_execution_context(Strategy.USER_MANAGED)
    bind(context, x)
    assert not context.execute_async_v3(0)
    LOG.expect_error("bytes of device memory")
    size = context.update_device_memory_size_for_shapes()
    assert 0 < size <= engine.device_memory_size_v2
    for _ in range(2):
        memory = to_device(np.zeros(size, np.uint8))
        context.set_device_memory(memory, size)
        check_dense(context)
        assert_close(from_device(memory, (2, 3)), values(2, 4, seed=2) @ MATRIX)


@scenario
def a_runtime_config_makes_a_context():
    needs(trt.ICudaEngine, "create_runtime_config")
    engine = dense().engine()
    config = engine.create_runtime_config()
    check_dense(engine.create_execution_context(config))
    assert config.get_execution_context_allocation_strategy() == Strategy.STATIC


@scenario
def execute_v2_waits():
    context, x = dense().engine().create_execution_context(), values(3, 4)
    assert context.set_input_shape("x", x.shape)
    for _ in range(2):
        output = to_device(np.zeros((3, 3), np.float32))
        assert context.execute_v2([to_device(x), output])
        assert_close(from_device(output, (3, 3)), np.maximum(x @ MATRIX, 0))


@scenario
def kernels_read_and_write_managed_and_pinned_memory():
    context, stream = dense().engine().create_execution_context(), new_stream()
    assert context.set_input_shape("x", (2, 4))
    for allocate in (("cuMemAllocManaged", 256, 1), ("cuMemAllocHost", 256)):
        x, y = (floats_at(cuda(*allocate), count) for count in (8, 6))
        assert context.set_tensor_address("x", x.ctypes.data)
        assert context.set_tensor_address("y", y.ctypes.data)
        for seed in range(3):
            x[:] = values(8, seed=seed)
            assert context.execute_async_v3(stream)
            cuda("cuStreamSynchronize", stream)
            assert_close(y.reshape(2, 3), np.maximum(x.reshape(2, 4) @ MATRIX, 0))


@scenario
def the_inspector_follows_its_context():
    engine = dense().engine()
    inspector, context = engine.create_engine_inspector(), engine.create_execution_context()
    formats = trt.LayerInformationFormat
    assert "test double" in json.loads(inspector.get_engine_information(formats.JSON))["Maker"]
    assert inspector.get_layer_information(2, formats.ONELINE) == "relu [-1,3]"
    inspector.execution_context = context
    assert inspector.execution_context is context
    for batch in (5, 6, 5):
        assert context.set_input_shape("x", (batch, 4))
        assert inspector.get_layer_information(2, formats.ONELINE) == f"relu [{batch},3]"


@scenario
def an_engine_is_serialized_again():
    serialized = dense().serialized()
    assert (serialized.dtype, serialized.nbytes) == (trt.int8, len(bytes(serialized)))
    again = load(serialized).serialize()
    assert bytes(again) == bytes(serialized)
    check_dense(load(again).create_execution_context())


def refittable(build):
    build.config.set_flag(trt.BuilderFlag.REFIT)
    return build.engine()


@scenario
def weights_are_read_at_the_refit():
    engine = refittable(dense())
    context, refitter = engine.create_execution_context(), trt.Refitter(engine, LOG)
    assert refitter.get_all() == (["constant"], [trt.WeightsRole.CONSTANT])
    [name] = refitter.get_all_weights()
    assert refitter.get_weights_prototype(name).size == MATRIX.size
    matrix = np.zeros_like(MATRIX)
    assert refitter.set_weights("constant", trt.WeightsRole.CONSTANT, matrix)
    check_dense(context)
    for seed in (1, 2):
        matrix[:] = values(4, 3, seed=seed)
        assert refitter.refit_cuda_engine()
        check_dense(context, matrix=matrix)
    assert floats_of(refitter.get_named_weights(name).numpy()) == matrix.ravel().tolist()
    check_dense(load(engine.serialize()).create_execution_context(), matrix=matrix)


@scenario
def a_refit_takes_weights_on_the_device():
    engine, stream, matrix = refittable(dense()), new_stream(), values(4, 3)
    refitter = trt.Refitter(engine, LOG)
    [name] = refitter.get_all_weights()
    weights = trt.Weights(trt.float32, to_device(matrix), matrix.size)
    assert refitter.set_named_weights(name, weights, trt.TensorLocation.DEVICE)
    assert refitter.get_weights_location(name) == trt.TensorLocation.DEVICE
    assert refitter.refit_cuda_engine_async(stream)
    cuda("cuStreamSynchronize", stream)
    check_dense(engine.create_execution_context(), matrix=matrix)


@scenario
def an_engine_without_weights_is_refitted_from_onnx():
    whole = refittable(parsed_classifier())
    config = whole.create_serialization_config()
    config.set_flag(trt.SerializationFlag.EXCLUDE_WEIGHTS)
    engine = load(whole.serialize_with_config(config))
    refitter = trt.Refitter(engine, LOG)
    assert sorted(refitter.get_missing_weights()) == sorted(WEIGHTS)
    reader = trt.OnnxParserRefitter(refitter, LOG)
    others = {name: -array for name, array in WEIGHTS.items()}
    Path("others.onnx").write_bytes(onnx_model(others))
    assert reader.refit_from_file("others.onnx") and refitter.refit_cuda_engine()
    check_classifier(engine, others)
    assert reader.refit_from_bytes(onnx_model(WEIGHTS)) and refitter.refit_cuda_engine()
    check_classifier(engine)


@scenario
def contexts_run_on_several_threads():
    engine = dense().engine()

    def work(seed):
        if seed % 2:
            start_device()  # the others leave that to TensorRT
        context = engine.create_execution_context()
        inputs = [values(1 + (seed + step) % 3, 4, seed=seed * 100 + step) for step in range(10)]
        return np.concatenate(inputs), np.concatenate([infer(context, x) for x in inputs])

    with ThreadPoolExecutor(4) as pool:
        for x, y in pool.map(work, range(4)):
            assert_close(y, np.maximum(x @ MATRIX, 0))


@scenario
def a_context_moves_to_another_thread_and_ends_with_work_queued():
    context, stream, x = dense().engine().create_execution_context(), new_stream(), values(2, 4)
    check_dense(context)
    output = bind(context, x)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(context.execute_async_v3, stream).result()
    del context
    cuda("cuStreamSynchronize", stream)
    assert_close(from_device(output, (2, 3)), np.maximum(x @ MATRIX, 0))


@scenario
def a_run_is_captured_into_a_graph():
    context, stream = dense().engine().create_execution_context(), new_stream()
    output = bind(context, values(2, 4))
    x = context.get_tensor_address("x")
    assert context.execute_async_v3(stream)
    cuda("cuStreamSynchronize", stream)
    cuda("cuMemsetD8", output, 0, 24)
    cuda("cuCtxSynchronize")
    graph = capture(stream, lambda: context.execute_async_v3(stream))
    cuda("cuCtxSynchronize")
    assert not from_device(output, (2, 3)).any()
    for seed in (1, 2):
        fresh = values(2, 4, seed=seed)
        cuda("cuMemcpyHtoDAsync", x, fresh.ctypes.data, fresh.nbytes, stream)
        cuda("cuGraphLaunch", graph, stream)
        cuda("cuStreamSynchronize", stream)
        assert_close(from_device(output, (2, 3)), np.maximum(fresh @ MATRIX, 0))


@scenario
def memory_comes_from_pycuda():
    from pycuda import driver

    driver.init()
    own = driver.Device(0).make_context()
    try:
        context, stream = dense().engine().create_execution_context(), driver.Stream()
        x, y = (driver.pagelocked_empty(shape, np.float32) for shape in ((2, 4), (2, 3)))
        device_x, device_y = driver.mem_alloc(x.nbytes), driver.mem_alloc(y.nbytes)
        assert context.set_input_shape("x", x.shape)
        assert context.set_tensor_address("x", int(device_x))
        assert context.set_tensor_address("y", int(device_y))
        for seed in range(3):
            x[:] = values(2, 4, seed=seed)
            driver.memcpy_htod_async(device_x, x, stream)
            assert context.execute_async_v3(stream.handle)
            driver.memcpy_dtoh_async(y, device_y, stream)
            stream.synchronize()
            assert_close(y, np.maximum(x @ MATRIX, 0))
    finally:
        own.pop()
