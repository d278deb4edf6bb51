#!/usr/bin/env python3
"""Runs an ONNX model with TensorRT. Needs TensorRT 10 or 11, NumPy and cuda-python.

With --onnx it builds an engine for your model, and runs that once for each --shapes and --inputs:

  trt_infer.py --onnx resnet.onnx --shapes images:8x3x224x224 --check
  trt_infer.py --onnx bert.onnx --shapes '*:1x16' --shapes '*:4x128'
  trt_infer.py --onnx bert.onnx --inputs sentence.npz --save-outputs results

Without, it writes a small image classifier of its own, and checks every output against NumPy.
"""

import argparse
import ctypes
import importlib.util
import math
import re
import sys
import tempfile
import time
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import tensorrt as trt
from cuda.bindings import driver
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, Array]
Shape = tuple[int, ...]

IMAGE = (1, 8, 8)
HIDDEN = 16
CLASSES = 10
MAX_BATCH = 32
TOLERANCE = 1e-3


class InferenceError(Exception):
    pass


def make_weights() -> Arrays:
    random = np.random.default_rng(seed=1)
    weights = {}
    for layer, shape in (("hidden", (HIDDEN, math.prod(IMAGE))), ("scores", (CLASSES, HIDDEN))):
        weights[f"{layer}.weight"] = random.normal(0, math.sqrt(2 / shape[1]), shape)
        weights[f"{layer}.bias"] = random.normal(0, 0.1, shape[0])
    return {name: values.astype(np.float32) for name, values in weights.items()}


def classify_with_numpy(weights: Arrays, images: Array) -> Array:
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


def onnx_model(weights: Arrays) -> bytes:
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


def cuda(name: str, *arguments: Any) -> Any:
    """Calls a driver function and returns its output, if it has one."""
    try:
        status, *outputs = getattr(driver, name)(*arguments)
    except (RuntimeError, OSError) as error:  # how cuda-python reports a missing driver
        raise InferenceError(f"{name} failed: {error}") from error
    if status != driver.CUresult.CUDA_SUCCESS:
        raise InferenceError(f"{name} failed: {status.name}")
    return outputs[0] if outputs else None


def show(shape: Shape) -> str:
    return "x".join("?" if size < 0 else str(size) for size in shape) or "scalar"


def numpy_type(name: str, dtype: Any) -> Any:
    try:
        return np.dtype(trt.nptype(dtype))
    except TypeError:
        raise InferenceError(
            f"{name} is of {dtype}, which NumPy lacks. Cast it in the model"
        ) from None


@dataclass
class Input:
    """What a model says of one. A size of -1 is dynamic."""

    shape: Shape
    dtype: Any
    is_shape: bool  # its values are sizes


@dataclass
class Request:
    """One --shapes or --inputs. The name * stands for every input that is not named."""

    shapes: dict[str, Shape] = field(default_factory=dict)
    values: Arrays = field(default_factory=dict)


def parse_shapes(words: str) -> Request:
    request = Request()
    for part in words.split(","):
        name, _, sizes = part.strip().rpartition(":")
        if not re.fullmatch(r"\d+([xX]\d+)*", sizes.strip()):
            raise argparse.ArgumentTypeError(f"'{part}' is not like images:1x3x224x224")
        request.shapes[name.strip("' ") or "*"] = tuple(map(int, sizes.lower().split("x")))
    return request


def parse_inputs(words: str) -> Request:
    request = Request()
    for part in [words] if Path(words).exists() else map(str.strip, words.split(",")):
        name, _, path = ("", "", part) if Path(part).exists() else part.rpartition(":")
        try:
            loaded = np.load(Path(path.strip()).expanduser())
            is_one = isinstance(loaded, np.ndarray)
            request.values |= {name.strip("' ") or "*": loaded} if is_one else dict(loaded)
        except OSError as error:
            raise argparse.ArgumentTypeError(str(error)) from error
        except (ValueError, EOFError, zipfile.BadZipFile) as error:
            problem = f"{path} is not a file of numbers from numpy.save or numpy.savez"
            raise argparse.ArgumentTypeError(problem) from error
    return request


def converted(name: str, values: Array, dtype: Any) -> Array:
    """Floats may be rounded, but nothing else may change."""
    if values.dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            result = values.astype(dtype)
        kept = np.isinf(result) == np.isinf(values) if dtype.kind == "f" else result == values
        if np.all(kept):
            return result
    raise InferenceError(f"{name} takes {dtype}, which cannot hold the {values.dtype} values given")


def make_values(inputs: dict[str, Input], request: Request, batch: int) -> Arrays:
    """Those that the request has no values for are random. Integers are then 0 or 1, which suits
    indices and masks alike."""
    known = ", ".join(f"{name} ({show(each.shape)})" for name, each in inputs.items())
    for name in (request.shapes | request.values).keys() - {"*", *inputs}:
        raise InferenceError(f"the model has no input {name}. It has {known}")
    if "*" in request.values and len(inputs.keys() - request.values.keys()) != 1:
        raise InferenceError(f"say which input a file is for, as NAME:FILE. The model has {known}")
    random, made = np.random.default_rng(seed=2), {}
    for name, wanted in inputs.items():
        values = request.values.get(name, request.values.get("*"))
        if values is None:
            if wanted.is_shape:
                raise InferenceError(f"the values of {name} are sizes. Give them with --inputs")
            usual = [batch if axis == 0 else 1 for axis in range(len(wanted.shape))]
            shape = tuple(a if a >= 0 else b for a, b in zip(wanted.shape, usual, strict=True))
            if -1 in wanted.shape or len(inputs) == 1:
                shape = request.shapes.get("*", shape)
            shape = request.shapes.get(name, shape)
            is_float = wanted.dtype.kind == "f"
            values = random.normal(size=shape) if is_float else random.integers(2, size=shape)
        pairs = zip(wanted.shape, values.shape, strict=False)
        if values.ndim != len(wanted.shape) or any(a not in (-1, b) for a, b in pairs):
            raise InferenceError(f"{name} takes {show(wanted.shape)}, not {show(values.shape)}")
        made[name] = converted(name, values, wanted.dtype)
    return made


class Network:
    def __init__(self, logger: Any, model: Path) -> None:
        model.open("rb").close()  # for the system's own message
        self.builder = trt.Builder(logger)
        strongly_typed = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
        self.network = self.builder.create_network(strongly_typed)
        self.parser = parser = trt.OnnxParser(self.network, logger)
        if not parser.parse_from_file(str(model)):
            errors = "; ".join(str(parser.get_error(i)) for i in range(parser.num_errors))
            raise InferenceError(f"TensorRT could not parse {model}: {errors or 'see its log'}")
        self.inputs = {
            each.name: Input(
                tuple(each.shape), numpy_type(each.name, each.dtype), each.is_shape_tensor
            )
            for each in map(self.network.get_input, range(self.network.num_inputs))
        }

    def build(self, samples: list[Arrays]) -> bytes:
        """An engine that takes all sizes between the samples', and is tuned for the first."""
        profile = self.builder.create_optimization_profile()
        for name, each in self.inputs.items():
            if each.is_shape or -1 in each.shape:
                given = [sample[name] for sample in samples]
                sizes = np.array([np.ravel(x) if each.is_shape else x.shape for x in given])
                bounds = (row.tolist() for row in (sizes.min(axis=0), sizes[0], sizes.max(axis=0)))
                (profile.set_shape_input if each.is_shape else profile.set_shape)(name, *bounds)
        config = self.builder.create_builder_config()
        config.add_optimization_profile(profile)
        config.clear_flag(trt.BuilderFlag.TF32)  # which keeps only about three digits
        engine = self.builder.build_serialized_network(self.network, config)
        if engine is None:
            raise InferenceError("TensorRT built no engine")
        return bytes(engine)


class Buffer:
    """Room for a tensor, in pinned memory and on the device. It grows as needed."""

    def __init__(self) -> None:
        self.size = self.host = self.device = 0

    def reserve(self, size: int) -> None:
        if self.size >= max(size, 1):
            return
        if self.size:
            cuda("cuMemFreeHost", self.host)
            cuda("cuMemFree", self.device)
        self.size = max(size, 1)
        self.host = int(cuda("cuMemAllocHost", self.size))
        self.device = int(cuda("cuMemAlloc", self.size))

    def array(self, shape: Shape, dtype: Any) -> Array:
        self.reserve(math.prod(shape) * dtype.itemsize)
        memory = (ctypes.c_char * self.size).from_address(self.host)
        return np.ndarray(shape, dtype, memoryview(memory))


class Allocator(trt.IOutputAllocator):  # type: ignore[misc]
    """For an output whose shape depends on the data, which TensorRT learns as it runs."""

    def __init__(self, buffer: Buffer) -> None:
        super().__init__()
        self.buffer = buffer
        self.shape: Shape = ()

    def reallocate_output_async(self, name: str, address: int, size: int, *_: Any) -> int:
        self.buffer.reserve(size)
        return self.buffer.device

    def notify_shape(self, name: str, shape: Any) -> None:
        self.shape = tuple(shape)


class Engine:
    def __init__(self, logger: Any, serialized: bytes) -> None:
        self.runtime = trt.Runtime(logger)
        self.engine = engine = self.runtime.deserialize_cuda_engine(serialized)
        if engine is None:
            raise InferenceError("TensorRT could not load the engine")
        self.context = engine.create_execution_context()
        if self.context is None:
            raise InferenceError("TensorRT made no execution context")
        self.stream = cuda("cuStreamCreate", driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
        names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
        self.types = {name: numpy_type(name, engine.get_tensor_dtype(name)) for name in names}
        self.buffers = {name: Buffer() for name in names}
        self.on_host = {
            n for n in names if engine.get_tensor_location(n) == trt.TensorLocation.HOST
        }
        self.inputs = {
            n: Input(
                tuple(engine.get_tensor_shape(n)), self.types[n], engine.is_shape_inference_io(n)
            )
            for n in names
            if engine.get_tensor_mode(n) == trt.TensorIOMode.INPUT
        }
        self.outputs = [name for name in names if name not in self.inputs]
        self.allocators: dict[str, Allocator] = {}

    def bind(self, name: str, shape: Shape) -> Array:
        buffer = self.buffers[name]
        array = buffer.array(shape, self.types[name])
        address = buffer.host if name in self.on_host else buffer.device
        if not self.context.set_tensor_address(name, address):
            raise InferenceError(f"the engine does not take the address of {name}")
        return array

    def infer(self, inputs: Arrays) -> Arrays:
        context, stream = self.context, self.stream
        for name, values in inputs.items():
            if not context.set_input_shape(name, values.shape):
                least, _, most = map(show, self.engine.get_tensor_profile_shape(name, 0))
                raise InferenceError(
                    f"the engine takes {name} from {least} to {most}, not {show(values.shape)}"
                )
            self.bind(name, values.shape)[...] = values
            buffer = self.buffers[name]
            if name not in self.on_host:
                cuda("cuMemcpyHtoDAsync", buffer.device, buffer.host, values.nbytes, stream)
        outputs = {}
        for name in self.outputs:
            try:
                shape = tuple(context.get_tensor_shape(name))
            except (RuntimeError, ValueError):  # the release decides which
                raise InferenceError("the inputs' shapes do not fit each other") from None
            if name not in self.allocators and -1 in shape:
                self.allocators[name] = Allocator(self.buffers[name])
                context.set_output_allocator(name, self.allocators[name])
            if name not in self.allocators:
                outputs[name] = self.bind(name, shape)
        if not context.execute_async_v3(int(stream)):
            raise InferenceError("TensorRT could not run the engine")
        for name, allocator in self.allocators.items():
            outputs[name] = allocator.buffer.array(allocator.shape, self.types[name])
        for name in outputs.keys() - self.on_host:
            buffer = self.buffers[name]
            cuda("cuMemcpyDtoHAsync", buffer.host, buffer.device, outputs[name].nbytes, stream)
        cuda("cuStreamSynchronize", stream)
        return {name: outputs[name].copy() for name in self.outputs}

    def timed(self, inputs: Arrays, seconds: list[float]) -> Arrays:
        start = time.perf_counter()
        outputs = self.infer(inputs)
        seconds.append(time.perf_counter() - start)
        return outputs


def report_time(seconds: list[float]) -> None:
    print(f"time per step: {1000 * np.median(seconds):.3f} ms")


def run_classifier(engine: Engine, steps: int, batch: int) -> None:
    weights, random = make_weights(), np.random.default_rng(seed=2)
    wins = np.zeros(CLASSES, int)
    seconds: list[float] = []
    for step in range(steps):
        images = random.normal(size=(batch, *IMAGE)).astype(np.float32)
        found = engine.timed({"images": images}, seconds)["odds"]
        expected = classify_with_numpy(weights, images)
        if not np.allclose(found, expected, rtol=TOLERANCE, atol=TOLERANCE / 100):
            raise InferenceError(f"step {step}: TensorRT gave\n{found}\nbut NumPy\n{expected}")
        wins += np.bincount(found.argmax(axis=1), minlength=CLASSES)
    print(f"images per class: {' '.join(map(str, wins))}")
    print(f"all {steps} batches of {batch} match NumPy")
    report_time(seconds)


def check_with_onnx_runtime(model: Path, inputs: Arrays, outputs: Arrays) -> None:
    """Floats may differ by a share of the output's largest magnitude."""
    import onnxruntime

    try:
        session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
        results = session.run(list(outputs), inputs)
    except Exception as error:  # its errors have no other base
        raise InferenceError(f"ONNX Runtime could not run the model: {error}") from error
    for (name, found), expected in zip(outputs.items(), results, strict=True):
        limit = 0.0
        if found.dtype.kind == "f":
            share = max(TOLERANCE, 10 * float(np.finfo(found.dtype).resolution))
            limit = share * float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
        if found.shape != expected.shape or not np.allclose(found, expected, 0, limit, True):
            raise InferenceError(f"{name}: TensorRT gave\n{found}\nbut ONNX Runtime\n{expected}")
    print("the outputs match ONNX Runtime's")


def run_model(engine: Engine, samples: list[Arrays], options: argparse.Namespace) -> None:
    for number, inputs in enumerate(samples, 1):
        print(f"run {number}: " + ", ".join(f"{n} {show(x.shape)}" for n, x in inputs.items()))
        seconds: list[float] = []
        for _ in range(options.steps or 10):
            outputs = engine.timed(inputs, seconds)
        for name, values in outputs.items():
            span = f", from {values.min():.4g} to {values.max():.4g}" if values.size else ""
            print(f"{name}: {show(values.shape)} {values.dtype}{span}")
        if options.save_outputs:
            with zipfile.ZipFile(options.save_outputs / f"run{number}.npz", "w") as archive:
                for name, values in outputs.items():  # numpy.savez keeps some names for itself
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                        np.save(file, values)
        if options.check:
            check_with_onnx_runtime(options.onnx, inputs, outputs)
        report_time(seconds)


def run(options: argparse.Namespace) -> None:
    cuda("cuInit", 0)
    device = cuda("cuDeviceGet", 0)
    name = cuda("cuDeviceGetName", 256, device).split(b"\0")[0].decode()
    cuda("cuCtxSetCurrent", cuda("cuDevicePrimaryCtxRetain", device))
    if options.save_outputs:
        options.save_outputs.mkdir(parents=True, exist_ok=True)

    logger = trt.Logger(trt.Logger.INFO if options.verbose else trt.Logger.WARNING)
    is_yours = bool(options.onnx or options.requests or options.save_outputs)
    if is_yours:
        trt.init_libnvinfer_plugins(logger, "")
    for path in options.plugins:
        library = str(path.resolve() if path.exists() else path)
        if hasattr(ctypes.CDLL(library), "getCreators"):
            trt.get_plugin_registry().load_library(library)

    def samples_for(inputs: dict[str, Input]) -> list[Arrays]:
        requests = options.requests or [Request()]
        return [make_values(inputs, request, options.batch or 1) for request in requests]

    if options.save_onnx:
        options.save_onnx.write_bytes(onnx_model(make_weights()))
    if options.load_engine:
        serialized = options.load_engine.read_bytes()
    elif options.onnx:
        network = Network(logger, options.onnx)
        serialized = network.build(samples_for(network.inputs))
    else:
        with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
            Path(file.name).write_bytes(onnx_model(make_weights()))
            batches = [{"images": np.empty((size, *IMAGE))} for size in (8, 1, MAX_BATCH)]
            serialized = Network(logger, Path(file.name)).build(batches)
    if options.save_engine:
        options.save_engine.write_bytes(serialized)
    engine = Engine(logger, serialized)

    print(f"device: {name}")
    if is_yours or list(engine.types) != ["images", "odds"]:
        run_model(engine, samples_for(engine.inputs), options)
    else:
        run_classifier(engine, options.steps or 200, options.batch or 8)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--onnx", type=Path, metavar="FILE", help="your model")
    runs: dict[str, Any] = {"dest": "requests", "action": "append", "default": []}
    add("--shapes", type=parse_shapes, metavar="NAME:1x2,...", help="run on random values", **runs)
    add("--inputs", type=parse_inputs, metavar="[NAME:]FILE,...", help="run on .npz, .npy", **runs)
    add("--save-outputs", type=Path, metavar="DIR", help="write run1.npz, run2.npz and so on")
    add("--check", action="store_true", help="compare the outputs with ONNX Runtime's")
    add("--plugins", type=Path, action="append", default=[], metavar="FILE", help="load a library")
    add("--steps", type=int, metavar="N", help="default: 200, or 10 for each run of your model")
    add("--batch", type=int, metavar="N", help="default: 8, or 1 for your model")
    add("--save-onnx", type=Path, metavar="FILE", help="keep the classifier's ONNX file")
    add("--save-engine", type=Path, metavar="FILE", help="keep the engine")
    add("--load-engine", type=Path, metavar="FILE", help="use a kept engine")
    add("--verbose", action="store_true", help="show more of TensorRT's log")
    options = parser.parse_args()
    for flag in ("steps", "batch"):
        if vars(options)[flag] is not None and vars(options)[flag] < 1:
            parser.error(f"--{flag} must be at least 1")
    if not options.onnx and not options.load_engine:
        if options.requests or options.save_outputs:
            parser.error("--shapes, --inputs and --save-outputs need --onnx or --load-engine")
        if (options.batch or 1) > MAX_BATCH:
            parser.error(f"--batch must be from 1 to {MAX_BATCH}")
    if options.onnx and options.save_onnx:
        parser.error("--save-onnx writes the built-in classifier, and does not go with --onnx")
    if options.check and not (options.onnx and importlib.util.find_spec("onnxruntime")):
        parser.error("--check needs --onnx, and `pip install onnxruntime`")
    return options


def main() -> None:
    try:
        run(parse_options())
    except (InferenceError, OSError, MemoryError) as error:
        sys.exit(f"trt_infer.py: {error}")
    except TypeError as error:
        if "factory function returned nullptr" not in str(error):
            raise
        sys.exit("trt_infer.py: TensorRT did not start; its log says why")


if __name__ == "__main__":
    main()
