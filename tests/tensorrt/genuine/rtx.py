"""Builds a plan with TensorRT-RTX, and prints its digest, what was logged and the time taken.

A plan holds a count of the process's networks, so only equal programs give equal plans.
"""

import hashlib
import json
import os
import sys
import time
from pathlib import Path

import numpy as np

# Loading the library is part of the time. Through rgpu that happens later, at the first call.
start = time.perf_counter()
import tensorrt_rtx_bindings as trt  # noqa: E402


class Logger(trt.ILogger):
    def __init__(self):
        super().__init__()
        self.lines = []

    def log(self, severity, message):
        self.lines.append((severity.name, message))


def build(network):
    config = builder.create_builder_config()
    inputs = [network.get_input(index) for index in range(network.num_inputs)]
    profile = builder.create_optimization_profile()
    for tensor in inputs:
        shapes = ([free if size < 0 else size for size in tensor.shape] for free in (1, 4, 32))
        profile.set_shape(tensor.name, *shapes)
    config.add_optimization_profile(profile)
    return memoryview(builder.build_serialized_network(network, config))


def parsed(parse):
    network = builder.create_network()
    parser = trt.OnnxParser(network, logger)
    if parse(parser):
        return build(network)
    report["errors"] = [str(parser.get_error(index)) for index in range(parser.num_errors)]
    return None


def from_file(path):
    return parsed(lambda parser: parser.parse_from_file(path))


def from_bytes(path):
    return parsed(lambda parser: parser.parse(Path(path).read_bytes()))


def by_layers():
    """A block of a convolutional network, and a classifier."""
    draw = np.random.default_rng(0)
    filters, bias, scale, matrix = (
        draw.standard_normal(shape, np.float32)
        for shape in ((32, 3, 3, 3), (32,), (32,), (64, 1000))
    )
    network = builder.create_network()
    image = network.add_input("image", trt.float32, (-1, 3, 32, 32))
    convolution = network.add_convolution_nd(image, 32, (3, 3), filters, bias)
    convolution.padding_nd, convolution.stride_nd = (1, 1), (2, 2)
    convolution.name = "stem"
    scaled = network.add_scale(convolution.get_output(0), trt.ScaleMode.CHANNEL, bias, scale)
    active = network.add_activation(scaled.get_output(0), trt.ActivationType.RELU).get_output(0)
    total = network.add_elementwise(active, scaled.get_output(0), trt.ElementWiseOperation.SUM)
    joined = network.add_concatenation([active, total.get_output(0)])
    joined.axis = 1
    pooled = network.add_pooling_nd(joined.get_output(0), trt.PoolingType.MAX, (2, 2))
    mean = network.add_reduce(pooled.get_output(0), trt.ReduceOperation.AVG, 0b1100, True)
    flat = network.add_shuffle(mean.get_output(0))
    flat.reshape_dims = (-1, 64)
    constant = network.add_constant(matrix.shape, matrix).get_output(0)
    as_is = trt.MatrixOperation.NONE
    product = network.add_matrix_multiply(flat.get_output(0), as_is, constant, as_is)
    softmax = network.add_softmax(product.get_output(0))
    softmax.axes = 0b10
    softmax.get_output(0).name = "classes"
    network.mark_output(softmax.get_output(0))
    report["layers"] = [
        [layer.name, layer.type.name, list(layer.get_output(0).shape)] for layer in network
    ]
    matrix *= 2  # TensorRT reads weights as it builds
    return build(network)


def with_tf32(*values):
    """Builds under each value of the variable, with "" for none."""
    report["warned"] = []
    for value in values:
        os.environ.pop("NVIDIA_TF32_OVERRIDE", None)
        if value:
            os.environ["NVIDIA_TF32_OVERRIDE"] = value
        logger.lines.clear()
        plan = by_layers()
        report["warned"].append(any("NVIDIA_TF32_OVERRIDE" in line for _, line in logger.lines))
    return plan


report = {}
logger = Logger()
builder = trt.Builder(logger)
plan = globals()[sys.argv[1]](*sys.argv[2:])
report["seconds"] = time.perf_counter() - start
report["plan"] = plan and [len(plan), hashlib.sha256(plan).hexdigest()]
report["log"] = logger.lines
report["runs_here"] = "tensorrt_rtx_libs/libtensorrt_rtx" in Path("/proc/self/maps").read_text()
print(json.dumps(report))
