import io
import json
import threading

import numpy as np
import tensorrt as trt
from common import (
    LOG,
    MATRIX,
    Build,
    Log,
    NotInRelease,
    assert_close,
    bind,
    check_dense,
    dense,
    from_device,
    load,
    needs,
    new_stream,
    scenario,
    to_device,
    values,
)
from trt_infer import cuda


@scenario
def the_logger_hears_a_build_from_two_threads():
    assert dense().serialized()
    lines = LOG.take()
    assert "test double" in lines[0]
    assert lines[1:] == ["Building 3 layers", "A second thread is helping"]


@scenario
def the_logger_is_called_while_the_caller_holds_the_interpreter():
    first, second = Log(), Log()
    runtimes = trt.Runtime(first), trt.Runtime(second)
    context = runtimes[1].deserialize_cuda_engine(dense().serialized()).create_execution_context()
    first.take()
    assert not context.set_input_shape("z", (1, 4))
    second.expect_error("named z")
    assert first.take() == [] and second.threads == {threading.get_ident()}


@scenario
def the_logger_calls_tensorrt_and_cuda():
    class Curious(trt.ILogger):
        def log(self, severity, text):
            if text.startswith("Building"):
                seen.append((network.num_layers, from_device(address, (1,))[0]))

    seen, address, builder = [], to_device(np.float32([7])), trt.Builder(Curious())
    network = builder.create_network(0)
    network.mark_output(
        network.add_identity(network.add_input("x", trt.float32, (1,))).get_output(0)
    )
    assert builder.build_serialized_network(network, builder.create_builder_config())
    assert seen == [(1, 7)]


@scenario
def the_error_recorder_comes_before_the_logger():
    class Recorder(trt.IErrorRecorder):
        def report_error(self, code, text):
            errors.append((code, text))
            return False

    errors, recorder, runtime = [], Recorder(), trt.Runtime(LOG)
    runtime.error_recorder = recorder
    context = runtime.deserialize_cuda_engine(dense().serialized()).create_execution_context()
    assert context.error_recorder is recorder
    assert not context.set_input_shape("x", (9, 4))
    [(code, text)] = errors
    assert code == trt.ErrorCodeTRT.INVALID_ARGUMENT and "[9,4]" in text
    assert LOG.take(trt.ILogger.ERROR) == []
    context.error_recorder = None
    assert not context.set_input_shape("x", (9, 4))
    LOG.expect_error(text)


@scenario
def the_profiler_hears_of_each_run_before_it_returns():
    class Profiler(trt.IProfiler):
        def report_layer_time(self, name, milliseconds):
            layers.append((name, milliseconds > 0))

    layers, context, stream = [], dense().engine().create_execution_context(), new_stream()
    one_run = [("product", True), ("relu", True)]
    bind(context, values(2, 4))
    assert context.execute_async_v3(stream)
    context.profiler = Profiler()
    for runs in (1, 2, 3):
        assert context.execute_async_v3(stream) and layers == one_run * runs
    context.enqueue_emits_profile = False
    assert context.execute_async_v3(stream) and layers == one_run * 3
    assert context.report_to_profiler() and layers == one_run * 4


class Monitor(trt.IProgressMonitor):
    def __init__(self, stop_at=None):
        super().__init__()
        self.events, self.stop_at = [], stop_at

    def phase_start(self, name, parent, steps):
        self.events.append(f"{name} in {parent}: {steps}")

    def step_complete(self, name, step):
        self.events.append(step)
        return (name, step) != self.stop_at

    def phase_finish(self, name):
        self.events.append(f"end of {name}")


@scenario
def the_progress_monitor_follows_and_cancels_a_build():
    build, start = dense(), ["build in None: 2", 0, "layers in build: 3", 0, 1]
    build.config.progress_monitor = monitor = Monitor()
    assert build.serialized() and build.config.progress_monitor is monitor
    assert monitor.events == [*start, 2, "end of layers", 1, "end of build"]
    build.config.progress_monitor = monitor = Monitor(stop_at=("layers", 1))
    assert build.serialized() is None
    assert monitor.events == [*start, "end of layers", "end of build"]
    LOG.expect_error("cancelled")


@scenario
def the_output_allocator_gets_a_shape_that_depends_on_data():
    class Allocator(trt.IOutputAllocator):
        def reallocate_output_async(self, name, current, size, alignment, given_stream):
            self.asked = (name, size, given_stream)
            self.address = int(cuda("cuMemAlloc", size))
            return self.address

        def notify_shape(self, name, shape):
            self.shape = tuple(shape)

    build, stream, allocator = Build(), new_stream(), Allocator()
    build.output(build.network.add_non_zero(build.network.add_input("x", trt.float32, (2, 4))))
    context, address = build.engine().create_execution_context(), to_device(values(2, 4))
    assert context.get_tensor_shape("y") == (2, -1) and context.get_max_output_size("y") == 64
    assert context.set_tensor_address("x", address) and context.set_output_allocator("y", allocator)
    assert context.get_output_allocator("y") is allocator
    for floor in (0, -1, 0.5):
        x = np.maximum(values(2, 4) - np.float32(floor), 0)
        cuda("cuMemcpyHtoDAsync", address, x.ctypes.data, x.nbytes, stream)
        assert context.execute_async_v3(stream)
        expected = np.array(np.nonzero(x))
        assert allocator.asked == ("y", 4 * expected.size, stream)
        assert allocator.shape == expected.shape == tuple(context.get_tensor_shape("y"))
        cuda("cuStreamSynchronize", stream)
        assert_close(from_device(allocator.address, allocator.shape, np.int32), expected)


@scenario
def the_gpu_allocator_gives_and_takes_back():
    class Allocator(trt.IGpuAllocator):
        def allocate(self, size, alignment, flags):
            address = int(cuda("cuMemAlloc", size))
            held[address] = size
            print("allocate", size, alignment)
            return address

        def deallocate(self, address):
            print("deallocate", held.pop(address))
            cuda("cuMemFree", address)
            return True

    held, build, runtime = {}, dense(), trt.Runtime(LOG)
    build.builder.gpu_allocator = runtime.gpu_allocator = Allocator()
    engine = runtime.deserialize_cuda_engine(build.serialized())
    [weights] = held
    assert_close(from_device(weights, MATRIX.shape), MATRIX)
    check_dense(engine.create_execution_context())
    assert list(held) == [weights]
    del engine
    assert held == {}


@scenario
def the_debug_listener_sees_an_inner_tensor():
    class Listener(trt.IDebugListener):
        def process_debug_tensor(self, address, location, dtype, shape, name, stream):
            cuda("cuStreamSynchronize", stream)
            seen.append((name, dtype, from_device(address, shape)))

    seen, build, listener = [], dense(), Listener()
    assert build.network.mark_debug(build.network.get_layer(1).get_output(0))
    engine = build.engine()
    context = engine.create_execution_context()
    assert engine.is_debug_tensor("raw") and context.set_debug_listener(listener)
    for state in (True, False):
        assert context.set_tensor_debug_state("raw", state)
        check_dense(context)
    [(name, dtype, raw)] = seen
    assert (name, dtype) == ("raw", trt.float32)
    assert_close(raw, values(2, 4, seed=2) @ MATRIX)


def reader_of(base, data):
    class Reader(base):
        def read(self, size, stream=None):
            print("read", size)
            return file.read(size)

        def seek(self, offset, where):
            return file.seek(offset, int(where)) >= 0

    file = io.BytesIO(data)
    return Reader()


@scenario
def a_stream_reader_gives_an_engine():
    needs(trt, "IStreamReader")
    serialized = bytes(dense().serialized())
    check_dense(load(reader_of(trt.IStreamReader, serialized)).create_execution_context())
    assert (
        trt.Runtime(LOG).deserialize_cuda_engine(reader_of(trt.IStreamReader, serialized[:-1]))
        is None
    )
    LOG.expect_error("cut short")


@scenario
def a_stream_reader_reads_into_device_memory():
    if [int(part) for part in trt.__version__.split(".")] < [10, 9]:
        raise NotInRelease("before 10.9, the bindings' reader writes only to host memory")
    matrix = values(4, 3, seed=5)
    engine = load(reader_of(trt.IStreamReaderV2, bytes(dense(matrix).serialized())))
    check_dense(engine.create_execution_context(), matrix=matrix)


@scenario
def a_stream_writer_takes_an_engine():
    needs(trt, "IStreamWriter")

    class Writer(trt.IStreamWriter):
        def write(self, data):
            return file.write(data)

    file, build = io.BytesIO(), dense(values(4, 100_000))
    assert build.builder.build_serialized_network_to_stream(build.network, build.config, Writer())
    assert file.getvalue() == bytes(build.serialized())


@scenario
def the_calibrator_gives_batches_and_keeps_a_cache():
    needs(trt, "IInt8EntropyCalibrator2")

    class Calibrator(trt.IInt8EntropyCalibrator2):
        cache = None

        def get_batch_size(self):
            return 2

        def get_batch(self, names):
            assert names == ["x"]
            if not batches:
                return None
            batch = batches.pop()
            cuda("cuMemcpyHtoD", address, batch.ctypes.data, batch.nbytes)
            return [address]

        def read_calibration_cache(self):
            return self.cache

        def write_calibration_cache(self, cache):
            self.cache = bytes(cache)

    batches = [np.full((2, 4), value, np.float32) for value in (1, -6.5, 3)]
    address, build, calibrator = to_device(batches[0]), dense(), Calibrator()
    build.config.set_flag(trt.BuilderFlag.INT8)
    build.config.int8_calibrator = calibrator
    assert build.config.set_calibration_profile(build.profile) and build.serialized()
    assert calibrator.cache == b"algorithm 2, batches of 2, x up to 6.500000" and not batches
    calibrator.cache = b"from an earlier build"
    report = (
        build.engine()
        .create_engine_inspector()
        .get_engine_information(trt.LayerInformationFormat.JSON)
    )
    assert json.loads(report)["Calibration"] == "from an earlier build"
