"""Programs on nvidia-cudnn-frontend. cuDNN needs no GPU to plan for a device that is described."""

import hashlib
import json
from pathlib import Path

from support.tree import children

from . import api

H100 = {
    "deviceName": "NVIDIA H100 80GB HBM3",
    "deviceVer": 900,
    "driverVer": 13000,
    "multiProcessorCount": 132,
    "warpSize": 32,
    "maxSharedMemoryPerBlock": 49152,
    "maxSharedMemoryPerBlockOptin": 232448,
    "reservedSharedMemoryPerBlock": 1024,
    "oversizedSharedMemoryPerBlock": 0,
    "maxRegistersPerSM": 65536,
    "regsPerBlock": 65536,
    "maxCtasPerSM": 32,
    "maxThreadsPerBlock": 1024,
    "maxThreadsPerSM": 2048,
    "maxBlockSize": [1024, 1024, 64],
    "maxGridSize": [2147483647, 65535, 65535],
    "totalGlobalMem": 85029158912,
    "l2CacheSize": 52428800,
    "smClockRateKHz": 1980000,
    "memClockRateKHz": 2619000,
    "pciDeviceId": 0,
    "isTccDriver": 0,
    "cudaDeviceId": 0,
    "supportCoopLaunch": 1,
}
BATCH = 32


def resnet50():
    """Its distinct convolutions: channels in and out, the input's and filter's sides, stride."""
    layers = [(3, 64, 224, 7, 2)]
    channels, side = 64, 56
    for width, stride in [(64, 1), (128, 2), (256, 2), (512, 2)]:
        small = side // stride
        layers += [
            (channels, width, side, 1, 1),
            (width, width, side, 3, stride),
            (width, 4 * width, small, 1, 1),
            (channels, 4 * width, side, 1, stride),
            (4 * width, width, small, 1, 1),
            (width, width, small, 3, 1),
        ]
        channels, side = 4 * width, small
    return list(dict.fromkeys(layers))


def new_graph():
    import cudnn

    return cudnn.pygraph(
        io_data_type=cudnn.data_type.HALF,
        intermediate_data_type=cudnn.data_type.FLOAT,
        compute_data_type=cudnn.data_type.FLOAT,
        sm_version=90,
        device_property=cudnn.create_device_properties(json.dumps(H100)),
    )


def plan(graph):
    """What each step gives, up to the first that fails."""
    import cudnn

    steps = {
        "validate": graph.validate,
        "operation graph": graph.build_operation_graph,
        "heuristics": lambda: graph.create_execution_plans(
            [cudnn.heur_mode.A, cudnn.heur_mode.FALLBACK]
        ),
        "candidates": lambda: [
            graph.get_plan_name_at_index(i) for i in range(graph.get_execution_plan_count())
        ],
        "support": graph.check_support,
        "build": graph.build_plans,
        "workspace": graph.get_workspace_size,
        "plan": lambda: hashlib.sha256(bytes(graph.serialize())).hexdigest(),
    }
    outcome = {}
    for name, step in steps.items():
        try:
            outcome[name] = step()
        except (RuntimeError, cudnn.cudnnGraphNotSupportedError) as error:
            return outcome | {"failed": name, "error": str(error)}
    return outcome


def channels_last(n, c, side):
    return [n, c, side, side], [c * side * side, 1, c * side, c]


def convolution(direction, channels, filters, side, window, stride):
    graph = new_graph()
    x, w = channels_last(BATCH, channels, side), channels_last(filters, channels, window)
    y = channels_last(BATCH, filters, side // stride)
    first, second, result = {"fprop": (x, w, y), "dgrad": (y, w, x), "wgrad": (x, y, w)}[direction]
    output = getattr(graph, f"conv_{direction}")(
        graph.tensor(*first),
        graph.tensor(*second),
        padding=[window // 2] * 2,
        stride=[stride] * 2,
        dilation=[1, 1],
    )
    output.set_output(True).set_dim(result[0]).set_stride(result[1])
    return plan(graph)


def attention(length, is_causal, is_training):
    import cudnn

    graph = new_graph()
    shape = [2, 8, length, 64], [8 * length * 64, length * 64, 64, 1]
    output, statistics = graph.sdpa(
        *(graph.tensor(*shape) for _ in "qkv"),
        generate_stats=is_training,
        attn_scale=0.125,
        use_causal_mask=is_causal,
    )
    output.set_output(True).set_dim(shape[0]).set_stride(shape[1])
    if is_training:
        statistics.set_output(True).set_data_type(cudnn.data_type.FLOAT)
    return plan(graph)


def mapped_libraries(server):
    """NVIDIA's files in the processes of the rgpud that has this pid."""
    lines = [
        line
        for worker in children(server)
        for line in Path(f"/proc/{worker}/maps").read_text().splitlines()
    ]
    names = ("/libcudnn", "/libcublas", "/libnvrtc")
    return sorted({line.split()[-1] for line in lines if any(name in line for name in names)})


def play(convolutions, attentions, server):
    import cudnn

    if cudnn.backend_version() == 0:
        return None
    driver, plans = server and api.Driver(), []
    for one in convolutions:
        plans.append(convolution(*one))
        if driver:
            driver.mark()
    return {
        "convolutions": plans,
        "attentions": [attention(*one) for one in attentions],
        "mapped": server and mapped_libraries(server),
    }
