#!/usr/bin/env python3
"""Classifies batches of images with TensorRT, and checks every output against NumPy.

It writes a small classifier as an ONNX file and builds an engine from that, or loads an engine that
it saved earlier. Needs TensorRT 10 or 11, NumPy and cuda-python.
"""

import argparse
import ctypes
import math
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import tensorrt as trt
from cuda.bindings import driver
from numpy.typing import NDArray

Array = NDArray[Any]

IMAGE = (1, 8, 8)
HIDDEN = 16
CLASSES = 10
MAX_BATCH = 32
TOLERANCE = 1e-3


class InferenceError(Exception):
    pass


def make_weights() -> dict[str, Array]:
    random = np.random.default_rng(seed=1)
    weights = {}
    for layer, shape in (("hidden", (HIDDEN, math.prod(IMAGE))), ("scores", (CLASSES, HIDDEN))):
        weights[f"{layer}.weight"] = random.normal(0, math.sqrt(2 / shape[1]), shape)
        weights[f"{layer}.bias"] = random.normal(0, 0.1, shape[0])
    return {name: values.astype(np.float32) for name, values in weights.items()}


def classify_with_numpy(weights: dict[str, Array], images: Array) -> Array:
    flat = images.reshape(len(images), -1).astype(np.float64)
    hidden = np.maximum(flat @ weights["hidden.weight"].T + weights["hidden.bias"], 0)
    scores = hidden @ weights["scores.weight"].T + weights["scores.bias"]
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(*fields: tuple[int, int | str | bytes]) -> bytes:
    """A protobuf message, from the numbers of its fields and their values."""
    encoded = b""
    for number, value in fields:
        if isinstance(value, int):
            encoded += varint(number << 3) + varint(value)
        else:
            data = value.encode() if isinstance(value, str) else value
            encoded += varint(number << 3 | 2) + varint(len(data)) + data
    return encoded


def onnx_model(weights: dict[str, Array]) -> bytes:
    """What the onnx package would write, with the field numbers of its onnx.proto."""

    def node(operator: str, inputs: list[str], output: str, **integers: int) -> bytes:
        attributes = [(5, message((1, k), (3, v), (20, 2))) for k, v in integers.items()]
        sources = [(1, name) for name in inputs]
        return message(*sources, (2, output), (3, output), (4, operator), *attributes)

    def initializer(name: str, values: Array) -> bytes:
        sizes = [(1, size) for size in values.shape]
        return message(*sizes, (2, 1), (8, name), (9, values.tobytes()))

    def batch_of(name: str, *sizes: int) -> bytes:
        shape = message((1, message((2, "batch"))), *((1, message((1, size))) for size in sizes))
        return message((1, name), (2, message((1, message((1, 1), (2, shape))))))

    nodes = [
        node("Flatten", ["images"], "flat"),
        node("Gemm", ["flat", "hidden.weight", "hidden.bias"], "hidden", transB=1),
        node("Relu", ["hidden"], "active"),
        node("Gemm", ["active", "scores.weight", "scores.bias"], "scores", transB=1),
        node("Softmax", ["scores"], "odds", axis=1),
    ]
    graph = message(
        *((1, each) for each in nodes),
        (2, "classifier"),
        *((5, initializer(name, values)) for name, values in weights.items()),
        (11, batch_of("images", *IMAGE)),
        (12, batch_of("odds", CLASSES)),
    )
    return message((1, 8), (7, graph), (8, message((2, 17))))


def build_engine(logger: Any, model: Path) -> bytes:
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse_from_file(str(model)):
        raise InferenceError("; ".join(str(parser.get_error(i)) for i in range(parser.num_errors)))
    profile = builder.create_optimization_profile()
    profile.set_shape("images", (1, *IMAGE), (8, *IMAGE), (MAX_BATCH, *IMAGE))
    config = builder.create_builder_config()
    config.add_optimization_profile(profile)
    config.clear_flag(trt.BuilderFlag.TF32)  # which keeps only about three digits
    engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise InferenceError("TensorRT built no engine")
    return bytes(engine)


def cuda(name: str, *arguments: Any) -> Any:
    """Calls a driver function and returns its output, if it has one."""
    try:
        status, *outputs = getattr(driver, name)(*arguments)
    except (RuntimeError, OSError) as error:  # how cuda-python reports a missing driver
        raise InferenceError(f"{name} failed: {error}") from error
    if status != driver.CUresult.CUDA_SUCCESS:
        raise InferenceError(f"{name} failed: {status.name}")
    return outputs[0] if outputs else None


class Buffer:
    """Room for the largest batch of a tensor, in pinned memory and on the device."""

    def __init__(self, *sizes: int) -> None:
        size = 4 * MAX_BATCH * math.prod(sizes)
        floats = ctypes.cast(cuda("cuMemAllocHost", size), ctypes.POINTER(ctypes.c_float))
        self.host = np.ctypeslib.as_array(floats, (MAX_BATCH, *sizes))
        self.device = int(cuda("cuMemAlloc", size))


class Classifier:
    def __init__(self, logger: Any, serialized: bytes) -> None:
        self.runtime = trt.Runtime(logger)
        self.engine = self.runtime.deserialize_cuda_engine(serialized)
        if self.engine is None:
            raise InferenceError("TensorRT could not load the engine")
        self.context = self.engine.create_execution_context()
        self.stream = cuda("cuStreamCreate", driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
        self.images, self.odds = Buffer(*IMAGE), Buffer(CLASSES)

    def classify(self, batch: Array) -> Array:
        context, stream = self.context, self.stream
        images, odds = self.images.host[: len(batch)], self.odds.host[: len(batch)]
        images[:] = batch
        if not (
            context.set_input_shape("images", batch.shape)
            and context.set_tensor_address("images", self.images.device)
            and context.set_tensor_address("odds", self.odds.device)
        ):
            raise InferenceError("the engine does not take this batch")
        cuda("cuMemcpyHtoDAsync", self.images.device, images.ctypes.data, images.nbytes, stream)
        if not context.execute_async_v3(int(stream)):
            raise InferenceError("TensorRT could not run the engine")
        cuda("cuMemcpyDtoHAsync", odds.ctypes.data, self.odds.device, odds.nbytes, stream)
        cuda("cuStreamSynchronize", stream)
        return odds.copy()


def run(options: argparse.Namespace) -> None:
    cuda("cuInit", 0)
    device = cuda("cuDeviceGet", 0)
    name = cuda("cuDeviceGetName", 256, device).split(b"\0")[0].decode()
    cuda("cuCtxSetCurrent", cuda("cuDevicePrimaryCtxRetain", device))

    logger = trt.Logger(trt.Logger.INFO if options.verbose else trt.Logger.WARNING)
    weights = make_weights()
    with tempfile.TemporaryDirectory() as folder:
        model = options.save_onnx or Path(folder, "classifier.onnx")
        model.write_bytes(onnx_model(weights))
        saved = options.load_engine
        serialized = saved.read_bytes() if saved else build_engine(logger, model)
    if options.save_engine:
        options.save_engine.write_bytes(serialized)
    classifier = Classifier(logger, serialized)

    random = np.random.default_rng(seed=2)
    wins = np.zeros(CLASSES, int)
    seconds = []
    for step in range(options.steps):
        images = random.normal(size=(options.batch, *IMAGE)).astype(np.float32)
        start = time.perf_counter()
        found = classifier.classify(images)
        seconds.append(time.perf_counter() - start)
        expected = classify_with_numpy(weights, images)
        if not np.allclose(found, expected, rtol=TOLERANCE, atol=TOLERANCE / 100):
            raise InferenceError(f"step {step}: TensorRT gave\n{found}\nbut NumPy\n{expected}")
        wins += np.bincount(found.argmax(axis=1), minlength=CLASSES)

    print(f"device: {name}")
    print(f"images per class: {' '.join(map(str, wins))}")
    print(f"all {options.steps} batches of {options.batch} match NumPy")
    print(f"time per step: {1000 * np.median(seconds):.3f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200, metavar="N", help="default: 200")
    parser.add_argument("--batch", type=int, default=8, metavar="N", help="default: 8")
    parser.add_argument("--save-onnx", type=Path, metavar="FILE", help="keep the ONNX file")
    parser.add_argument("--save-engine", type=Path, metavar="FILE", help="keep the engine")
    parser.add_argument("--load-engine", type=Path, metavar="FILE", help="use a kept engine")
    parser.add_argument("--verbose", action="store_true", help="show more of TensorRT's log")
    options = parser.parse_args()
    if options.steps < 1:
        parser.error("--steps must be at least 1")
    if not 1 <= options.batch <= MAX_BATCH:
        parser.error(f"--batch must be from 1 to {MAX_BATCH}")
    try:
        run(options)
    except (InferenceError, OSError) as error:
        sys.exit(f"trt_infer.py: {error}")
    except TypeError as error:
        if "factory function returned nullptr" not in str(error):
            raise
        sys.exit("trt_infer.py: TensorRT did not start; its log says why")


if __name__ == "__main__":
    main()
