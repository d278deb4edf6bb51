"""Scenarios that spoil their process or need a fresh one, so that each gets its own."""

import ctypes
import mmap
import os
import signal
import threading
import time

import numpy as np
import tensorrt as trt
from common import LOG, bind, check_dense, dense, new_stream, reshaping, scenario, to_device, values
from cuda.bindings import driver
from trt_infer import cuda


@scenario
def a_run_that_did_not_wait_fails():
    context, stream = dense().engine().create_execution_context(), new_stream()
    bind(context, values(2, 4))
    assert context.execute_async_v3(stream)
    cuda("cuStreamSynchronize", stream)
    assert context.set_tensor_address("x", context.get_tensor_address("x") + (1 << 40))
    LOG.threads.clear()
    deadline = time.monotonic() + 30
    while not LOG.take(trt.ILogger.ERROR):  # until a launch meets the fault of an earlier one
        assert context.execute_async_v3(stream) and time.monotonic() < deadline
        time.sleep(0.02)
    assert LOG.threads == {threading.get_ident()}
    print(driver.cuStreamSynchronize(stream)[0].name)


@scenario
def a_shape_tensor_becomes_a_guard_page():
    context = reshaping().engine().create_execution_context()
    page = np.frombuffer(mmap.mmap(-1, mmap.PAGESIZE), np.int32)
    page[:2] = 3, -1
    assert context.set_tensor_address("shape", page.ctypes.data)
    page[0] = 2  # another's by now, and of no concern to the next call
    assert context.set_tensor_address("x", to_device(values(12)))
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(page.ctypes.data), mmap.PAGESIZE, 0) == 0
    print(context.get_tensor_shape("y"))


@scenario
def a_thread_without_a_context_gets_the_primary_one():
    serialized, primary = dense().serialized(), int(cuda("cuCtxGetCurrent"))
    cuda("cuCtxSetCurrent", None)
    engine = trt.Runtime(LOG).deserialize_cuda_engine(serialized)
    assert int(cuda("cuCtxGetCurrent")) == primary
    check_dense(engine.create_execution_context())


@scenario
def a_forked_child_has_only_its_own_objects():
    engine = dense().engine()
    if (child := os.fork()) == 0:
        failed = engine.create_execution_context() is None
        cuda("cuInit", 0)
        failed = failed and engine.create_execution_context() is None
        os._exit(0 if failed and dense().engine().num_io_tensors == 2 else 1)
    assert os.waitpid(child, 0)[1] == 0
    check_dense(engine.create_execution_context())


@scenario
def host_code_is_asked_for():
    runtime = trt.Runtime(LOG)
    runtime.engine_host_code_allowed = True
    print(runtime.engine_host_code_allowed, LOG.take(trt.ILogger.WARNING))


@scenario
def the_registry_is_there_without_tensorrt():
    print(trt.get_plugin_registry().get_creator("DoubleOffset", "1", ""))


@scenario
def the_server_dies_in_a_callback(server):
    class Killer(trt.IProfiler):
        def report_layer_time(self, name, milliseconds):
            if not killed:
                killed.append(os.kill(int(server), signal.SIGKILL))
                time.sleep(0.5)

    killed = []
    engine = dense().engine()
    context, stream = engine.create_execution_context(), new_stream()
    bind(context, values(2, 4))
    context.profiler = profiler = Killer()
    assert not context.execute_async_v3(stream) and killed and profiler
    assert engine.create_execution_context() is None and engine.serialize() is None
    assert not context.set_input_shape("x", (3, 4))
