"""A TensorRT engine with several inputs and outputs, as a language model has."""

import numpy as np
import tensorrt as trt
from libraries.api import Driver

from .steps import Report, Steps

INPUTS, OUTPUTS = ("a", "b", "c"), ("a+b", "b+c")
WIDTH, MOST_ROWS = 4, 64


def build(logger: trt.ILogger) -> trt.ICudaEngine:
    builder = trt.Builder(logger)
    network, config = builder.create_network(0), builder.create_builder_config()
    profile = builder.create_optimization_profile()
    inputs = {name: network.add_input(name, trt.float32, (-1, WIDTH)) for name in INPUTS}
    for name in INPUTS:
        profile.set_shape(name, (1, WIDTH), (2, WIDTH), (MOST_ROWS, WIDTH))
    config.add_optimization_profile(profile)
    for name in OUTPUTS:
        terms = map(inputs.get, name.split("+"))
        output = network.add_elementwise(*terms, trt.ElementWiseOperation.SUM).get_output(0)
        output.name = name
        network.mark_output(output)
    plan = builder.build_serialized_network(network, config)
    return trt.Runtime(logger).deserialize_cuda_engine(plan)


def tensorrt_step() -> Report:
    gpu, logger = Driver(), trt.Logger()
    context = build(logger).create_execution_context()
    stream, values = gpu.make("cuStreamCreate", 0), np.ones((MOST_ROWS, WIDTH), np.float32)
    addresses = {name: gpu.upload(values) for name in INPUTS + OUTPUTS}
    steps = Steps(40, 4, needed=1)
    for step in steps:
        shape = (1 + step, WIDTH)
        assert all(context.set_input_shape(name, shape) for name in INPUTS)
        assert all(context.get_tensor_shape(name) == shape for name in OUTPUTS)
        assert all(context.set_tensor_address(*tensor) for tensor in addresses.items())
        assert context.execute_async_v3(stream)
        assert np.all(gpu.download(addresses["b+c"], values[: shape[0]]) == 2)
    return steps.report()
