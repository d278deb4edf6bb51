"""NVIDIA's cuDNN, which needs no GPU to plan a convolution."""

import cudnn
from libraries.api import Driver
from libraries.cudnn_plans import BATCH, channels_last, new_graph, resnet50

from .steps import Report, Steps


def convolution_plan() -> Report:
    Driver()  # a framework has a context by the time that it plans
    layers, steps = resnet50(), Steps(8, 2)
    for step in steps:
        channels, filters, side, window, stride = layers[step]
        graph = new_graph()
        graph.conv_fprop(
            graph.tensor(*channels_last(BATCH, channels, side)),
            graph.tensor(*channels_last(filters, channels, window)),
            padding=[window // 2] * 2,
            stride=[stride] * 2,
            dilation=[1, 1],
        ).set_output(True)
        graph.build([cudnn.heur_mode.A, cudnn.heur_mode.FALLBACK])
        assert graph.get_workspace_size() >= 0
    return steps.report() | {"needed": None}
