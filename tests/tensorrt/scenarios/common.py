"""What the scenarios share: a logger, device memory, and small networks."""

import ctypes
import threading

import numpy as np
import tensorrt as trt
from cuda.bindings import driver
from trt_infer import (
    CLASSES,
    IMAGE,
    classify_with_numpy,
    cuda,
    make_weights,
    message,
    onnx_model,
)

SCENARIOS = {}
WEIGHTS = make_weights()
MATRIX = np.float32([[1, -2, 3], [-4, 5, 6], [7, -8, -9], [-1, 2, -3]])


class NotInRelease(Exception):
    pass


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


def needs(owner, name):
    if not hasattr(owner, name):
        raise NotInRelease(f"TensorRT {trt.__version__} has no {name}")


def start_device():
    cuda("cuInit", 0)
    cuda("cuCtxSetCurrent", cuda("cuDevicePrimaryCtxRetain", 0))


class Log(trt.ILogger):
    def __init__(self):
        super().__init__()
        self.lines = []
        self.threads = set()

    def log(self, severity, text):
        self.lines.append((severity, text))
        self.threads.add(threading.get_ident())

    def take(self, worst=trt.ILogger.VERBOSE):
        lines, self.lines = self.lines, []
        return [text for severity, text in lines if int(severity) <= int(worst)]

    def expect_error(self, *parts):
        """There has been exactly one since the last look."""
        errors = self.take(trt.ILogger.ERROR)
        assert len(errors) == 1 and all(part in errors[0] for part in parts), errors
        print(errors[0])


LOG = Log()


def new_stream():
    return int(cuda("cuStreamCreate", 1))


def to_device(array):
    address = int(cuda("cuMemAlloc", max(array.nbytes, 1)))
    cuda("cuMemcpyHtoD", address, array.ctypes.data, array.nbytes)
    return address


def from_device(address, shape, dtype=np.float32):
    array = np.empty(tuple(shape), dtype)
    cuda("cuMemcpyDtoH", array.ctypes.data, address, array.nbytes)
    return array


def floats_at(address, count):
    return np.ctypeslib.as_array((ctypes.c_float * count).from_address(int(address)))


def floats_of(weights):
    """Older bindings give NumPy 2 an array with the right address, but wrong strides."""
    return floats_at(weights.ctypes.data, weights.size).tolist()


def values(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def assert_close(found, expected):
    assert np.any(expected)  # or a run that did nothing could pass
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)
    print(found.shape, f"{np.abs(found).sum():.4f}")


class Build:
    def __init__(self):
        LOG.take()
        self.builder = trt.Builder(LOG)
        self.network = self.builder.create_network(0)
        self.config = self.builder.create_builder_config()

    def add_profile(self, name, rest, batches):
        profile = self.builder.create_optimization_profile()
        profile.set_shape(name, *((batch, *rest) for batch in batches))
        self.config.add_optimization_profile(profile)
        return profile

    def output(self, layer, name="y"):
        layer.get_output(0).name = name
        self.network.mark_output(layer.get_output(0))
        return self

    def serialized(self):
        return self.builder.build_serialized_network(self.network, self.config)

    def engine(self):
        return load(self.serialized())


def load(source):
    engine = trt.Runtime(LOG).deserialize_cuda_engine(source)
    assert engine is not None, LOG.take()
    return engine


def dense(matrix=MATRIX, batches=(1, 2, 8)):
    """y = max(x @ matrix, 0)"""
    build, plain = Build(), trt.MatrixOperation.NONE
    network = build.network
    x = network.add_input("x", trt.float32, (-1, len(matrix)))
    constant = network.add_constant(matrix.shape, matrix)
    product = network.add_matrix_multiply(x, plain, constant.get_output(0), plain)
    relu = network.add_activation(product.get_output(0), trt.ActivationType.RELU)
    constant.name, product.name, relu.name = "constant", "product", "relu"
    product.get_output(0).name = "raw"
    build.profile = build.add_profile("x", matrix.shape[:1], batches)
    return build.output(relu)


def reshaping():
    """y = x, in the shape that the host tensor "shape" gives."""
    build = Build()
    shuffle = build.network.add_shuffle(build.network.add_input("x", trt.float32, (12,)))
    shuffle.set_input(1, build.network.add_input("shape", trt.int32, (2,)))
    build.profile = build.builder.create_optimization_profile()
    build.profile.set_shape_input("shape", (1, -1), (3, -1), (6, -1))
    build.config.add_optimization_profile(build.profile)
    return build.output(shuffle)


def classifier():
    """For the example's model, which is still to be parsed."""
    build = Build()
    build.parser = trt.OnnxParser(build.network, LOG)
    build.add_profile("images", IMAGE, (1, 2, 4))
    return build


def parsed_classifier():
    build = classifier()
    assert build.parser.parse(onnx_model(WEIGHTS)), LOG.take()
    return build


def bind(context, x, names=("x", "y")):
    """Returns the output's address, whose memory holds no valid result."""
    assert context.set_input_shape(names[0], x.shape), LOG.take()
    output = to_device(np.full(tuple(context.get_tensor_shape(names[1])), np.nan, np.float32))
    assert context.set_tensor_address(names[0], to_device(x))
    assert context.set_tensor_address(names[1], output)
    return output


def infer(context, x, names=("x", "y")):
    output, stream = bind(context, x, names), new_stream()
    assert context.execute_async_v3(stream), LOG.take()
    cuda("cuStreamSynchronize", stream)
    return from_device(output, context.get_tensor_shape(names[1]))


def check_dense(context, batch=2, matrix=MATRIX):
    x = values(batch, len(matrix), seed=batch)
    assert_close(infer(context, x), np.maximum(x @ matrix, 0))


def check_classifier(engine, weights=WEIGHTS):
    images = values(2, *IMAGE)
    odds = infer(engine.create_execution_context(), images, ("images", "odds"))
    assert odds.shape == (2, CLASSES)
    assert_close(odds, classify_with_numpy(weights, images))


def one_node_model(operator, inputs=("x",), initializer=None, attribute=None):
    """An ONNX model from x, of 2 by 4 floats, to y."""
    shape = message((1, message((1, 2))), (1, message((1, 4))))
    tensor = message((1, message((1, 1), (2, shape))))
    node = [*((1, name) for name in inputs), (2, "y"), (3, "only"), (4, operator)]
    node += [(5, attribute)] if attribute else []
    graph = [(1, message(*node)), (11, message((1, "x"), (2, tensor))), (12, message((1, "y")))]
    graph += [(5, initializer)] if initializer else []
    return message((1, 8), (7, message(*graph)))


def external_model(location, offset=0):
    """y = x @ MATRIX, whose values are in a file."""
    notes = {"location": location, "offset": str(offset), "length": str(MATRIX.nbytes)}
    entries = [(13, message((1, key), (2, value))) for key, value in notes.items()]
    matrix = message((1, 4), (1, 3), (2, 1), (8, "matrix"), *entries, (14, 1))
    return one_node_model("MatMul", ("x", "matrix"), matrix)


def plugin_from(creator, amount, *phase):
    value = np.array([amount], np.float32)
    fields = [trt.PluginField("amount", value, trt.PluginFieldType.FLOAT32)]
    return creator.create_plugin("plugin", trt.PluginFieldCollection(fields), *phase)


def with_plugin(name, amount):
    build = Build()
    creator = trt.get_plugin_registry().get_creator(name, "1", "")
    x = build.network.add_input("x", trt.float32, (2, 4))
    plugin = plugin_from(creator, amount, trt.TensorRTPhase.BUILD)
    return build.output(build.network.add_plugin_v3([x], [], plugin))


def capture(stream, work):
    cuda("cuStreamBeginCapture", stream, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL)
    assert work(), LOG.take()
    return cuda("cuGraphInstantiate", cuda("cuStreamEndCapture", stream), 0)
