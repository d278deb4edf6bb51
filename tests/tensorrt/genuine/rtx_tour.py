"""Calls as much of TensorRT-RTX as works without a GPU, and prints every result and complaint."""

import hashlib
import json
import re
import sys
from pathlib import Path

import numpy as np
import tensorrt_rtx_bindings as trt

report = {}
complaints = []

# Arguments that TensorRT accepts.
BY_NAME = {"index": 0, "indices_type": trt.int32, "block_size": 16, "rotary_embedding_dim": 0}
BY_KIND = {"Dims": (1, 1), "Weights": np.arange(4, dtype="f4"), "str": "abcd->abcd", "bool": False}
TENSORS = {
    None: (trt.float32, (1, 4, 2, 2)),
    "scale": (trt.float32, ()),
    **dict.fromkeys(["cos_cache", "sin_cache"], (trt.float32, (1, 2, 1))),
    "axis": (trt.int32, ()),
    **dict.fromkeys(["write_indices", "sequence_lens"], (trt.int32, (1,))),
    **dict.fromkeys(["boxes", "scores", "hidden_states"], (trt.float32, (1, 4, 4))),
    "selected_experts_for_tokens": (trt.int32, (1, 4, 2)),
    "scores_for_selected_experts": (trt.float32, (1, 4, 2)),
    "max_output_boxes_per_class": (trt.int32, ()),
}


class Logger(trt.ILogger):
    def log(self, severity, message):
        if severity.value <= trt.ILogger.WARNING.value:
            # Why CUDA does not start differs between no driver and the CPU device.
            complaints.append(re.sub(r"cudaError \d+: [^)]*", "cudaError", message))


def shown(value):
    if isinstance(value, np.ndarray | trt.IHostMemory | bytes):
        return hashlib.sha256(bytes(value)).hexdigest()
    if isinstance(value, list | tuple):
        return [shown(element) for element in value]
    if isinstance(value, trt.ITensor | trt.ILayer):
        return [type(value).__name__, value.name]
    return re.sub(r" at 0x\w+", "", repr(value))


def step(title, function, *arguments):
    try:
        result = function(*arguments)
    except (AttributeError, TypeError, ValueError, IndexError, RuntimeError) as error:
        result, outcome = None, type(error).__name__
    else:
        outcome = shown(result)
    report[f"{len(report)} {title}"] = [outcome, *complaints]
    complaints.clear()
    return result


def argument(kind, name):
    """A value for a parameter, by the type that the bindings document."""
    kind = kind.rpartition(".")[2]
    if kind.startswith("ITensor"):
        tensor = network.add_input(f"in{network.num_inputs}", *TENSORS.get(name, TENSORS[None]))
        return [tensor] if kind.endswith("]") else tensor
    if kind == "ILayer":
        return network.get_layer(0)
    if name in BY_NAME or kind in BY_KIND:
        return BY_NAME.get(name, BY_KIND.get(kind))
    if members := getattr(getattr(trt, kind, None), "__members__", None):
        return next(iter(members.values()))
    return 0.5 if "Float" in kind else 1


def call(subject, name):
    """Calls each overload. Gives the results."""
    results = []
    method = getattr(subject, name)
    for signature in re.findall(rf"^(?:\d\. )?{name}\(self(.*)\) ->", method.__doc__ or "", re.M):
        parameters = re.findall(r", (\w+): ([\w.\[\]]+)", signature)
        arguments = [argument(kind, parameter) for parameter, kind in parameters]
        results.append(step(f"{type(subject).__name__}.{name}", method, *arguments))
    return results


def changed(value):
    if members := getattr(value, "__members__", None):
        return list(members.values())[1 % len(members)]
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value + 1
    return value + "'" if isinstance(value, str) else value


def visit(subject, leaving=()):
    """Reads, changes and reads again each property, and calls each setter and getter."""
    kind = type(subject)
    for name in dir(kind):
        title = f"{kind.__name__}.{name}"
        if name.startswith("_") or name in leaving:
            continue
        if isinstance(member := getattr(kind, name), property):
            value = step(title, getattr, subject, name)
            if member.fset and value is not None:
                step(f"{title} =", setattr, subject, name, changed(value))
                step(title, getattr, subject, name)
        elif re.match("get_|set_|is_|clear_|reset_|add_|mark_|unmark_|are_|can_", name):
            call(subject, name)


def tour_layers():
    global network
    for name in dir(trt.INetworkDefinition):
        if name.startswith("add_"):
            network = builder.create_network()
            for added in filter(None, call(network, name)):
                visit(added)
    network = builder.create_network()
    network.mark_output(network.add_identity(argument("ITensor", "")).get_output(0))
    visit(network, [name for name in dir(network) if name.startswith("add_")])
    visit(builder.create_optimization_profile())
    visit(builder.create_builder_config(), ["add_optimization_profile"])


class Writer(trt.IStreamWriter):
    data = b""

    def write(self, data):
        self.data += data
        return len(data)


class Monitor(trt.IProgressMonitor):
    def __init__(self):
        super().__init__()
        self.phases = []

    def phase_start(self, name, parent, steps):
        self.phases.append([name, parent, steps])

    def phase_finish(self, name):
        self.phases.append([name])

    def step_complete(self, name, number):
        self.phases.append([name, number])
        return True


def tour_builds(path):
    """The model has its weights in a file beside it."""
    global network
    model = Path(path).read_bytes()
    for title, parse in {
        "parse": lambda parser: parser.parse(model, path),
        "supports_model_v2": lambda parser: parser.supports_model_v2(model, path),
        "load_model_proto": lambda parser: (
            parser.load_model_proto(model, path) and parser.parse_model_proto()
        ),
        "parse_from_file": lambda parser: parser.parse_from_file(path),
    }.items():
        network = builder.create_network()
        parser = trt.OnnxParser(network, logger)
        step(title, parse, parser)
        step("layers", list, network)
    step("supports_operator", parser.supports_operator, "Relu")
    step("get_layer_output_tensor", parser.get_layer_output_tensor, "product", 0)
    step("get_used_vc_plugin_libraries", parser.get_used_vc_plugin_libraries)
    for layer in network:
        if layer.type == trt.LayerType.CONSTANT:
            layer.__class__ = trt.IConstantLayer
            step("weights", getattr, layer, "weights")

    config = builder.create_builder_config()
    config.progress_monitor = monitor = Monitor()
    cache = step("create_timing_cache", config.create_timing_cache, b"")
    step("set_timing_cache", config.set_timing_cache, cache, False)
    config.num_compute_capabilities = 1
    step("set_compute_capability", config.set_compute_capability, trt.ComputeCapability.SM89, 0)
    step("is_network_supported", builder.is_network_supported, network, config)
    plan = step("build", builder.build_serialized_network, network, config)
    step("phases", lambda: monitor.phases)
    step("stream", builder.build_serialized_network_to_stream, network, config, writer := Writer())
    step("streamed", lambda: writer.data)

    runtime = trt.Runtime(logger)
    step("get_engine_validity", runtime.get_engine_validity, bytes(64))
    step("deserialize_cuda_engine", runtime.deserialize_cuda_engine, bytes(plan)[:40])
    visit(runtime, ["get_engine_validity", "engine_host_code_allowed", "temporary_directory"])
    visit(builder)
    step("creators", lambda: sorted(each.name for each in trt.get_plugin_registry().all_creators))


logger = Logger()
builder = trt.Builder(logger)
tour_builds(sys.argv[1])
tour_layers()
print(json.dumps(report))
