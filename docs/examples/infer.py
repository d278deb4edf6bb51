#!/usr/bin/env python3
"""Runs a small convolutional network on a CUDA device and checks every output against NumPy.

Each step has the shape of a TensorRT inference: fill a pinned buffer, queue the upload, the
kernels and the download on one stream, and wait once. Needs NumPy and cuda-python.
"""

import argparse
import ctypes
import math
import sys
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from cuda.bindings import driver
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Array = NDArray[Any]

SIDE = 18  # of the input; each 3x3 convolution takes off 2, and each pooling halves what is left
CHANNELS = (1, 4, 8)
FEATURES = CHANNELS[2] * 3 * 3
CLASSES = 10
BLOCK = 128
TOLERANCE = 1e-4

# Tensors are float32, laid out as [channel][row][column]. One thread computes one output.
PTX = """
.version 7.0
.target sm_75
.address_size 64

// out[o][y][x] = max(0, bias[o] + sum over c, i, j of in[c][y+i][x+j] * weights[o][c][i][j])
.visible .entry conv_relu(.param .u64 p_out, .param .u32 p_count, .param .u64 p_in,
                          .param .u64 p_weights, .param .u64 p_bias,
                          .param .u32 p_channels, .param .u32 p_side)
{
    .reg .pred done, more;
    .reg .u32 id, count, threads, tid, channels, side, out_side, o, y, x, c, i, at;
    .reg .u64 out, in, weight, bias, pixel;
    .reg .f32 sum, a, b;

    mov.u32 id, %ctaid.x;
    mov.u32 threads, %ntid.x;
    mov.u32 tid, %tid.x;
    mad.lo.u32 id, id, threads, tid;
    ld.param.u32 count, [p_count];
    setp.ge.u32 done, id, count;
    @done ret;

    ld.param.u32 channels, [p_channels];
    ld.param.u32 side, [p_side];
    sub.u32 out_side, side, 2;
    rem.u32 x, id, out_side;
    div.u32 y, id, out_side;
    div.u32 o, y, out_side;
    rem.u32 y, y, out_side;

    ld.param.u64 bias, [p_bias];
    mad.wide.u32 bias, o, 4, bias;
    ld.f32 sum, [bias];
    ld.param.u64 weight, [p_weights];
    mul.lo.u32 at, o, channels;
    mad.wide.u32 weight, at, 36, weight;
    ld.param.u64 in, [p_in];

    mov.u32 c, 0;
each_channel:
    mov.u32 i, 0;
each_row:
    mad.lo.u32 at, c, side, y;
    add.u32 at, at, i;
    mad.lo.u32 at, at, side, x;
    mad.wide.u32 pixel, at, 4, in;
    ld.f32 a, [pixel];    ld.f32 b, [weight];    fma.rn.f32 sum, a, b, sum;
    ld.f32 a, [pixel+4];  ld.f32 b, [weight+4];  fma.rn.f32 sum, a, b, sum;
    ld.f32 a, [pixel+8];  ld.f32 b, [weight+8];  fma.rn.f32 sum, a, b, sum;
    add.u64 weight, weight, 12;
    add.u32 i, i, 1;
    setp.lt.u32 more, i, 3;
    @more bra each_row;
    add.u32 c, c, 1;
    setp.lt.u32 more, c, channels;
    @more bra each_channel;

    max.f32 sum, sum, 0.0;
    ld.param.u64 out, [p_out];
    mad.wide.u32 out, id, 4, out;
    st.f32 [out], sum;
    ret;
}

// The largest of each 2x2 square. The side is even, so rows count on across channels.
.visible .entry max_pool(.param .u64 p_out, .param .u32 p_count, .param .u64 p_in,
                         .param .u32 p_side)
{
    .reg .pred done;
    .reg .u32 id, count, threads, tid, side, out_side, row, x, at;
    .reg .u64 out, in;
    .reg .f32 a, b, c, d;

    mov.u32 id, %ctaid.x;
    mov.u32 threads, %ntid.x;
    mov.u32 tid, %tid.x;
    mad.lo.u32 id, id, threads, tid;
    ld.param.u32 count, [p_count];
    setp.ge.u32 done, id, count;
    @done ret;

    ld.param.u32 side, [p_side];
    shr.u32 out_side, side, 1;
    div.u32 row, id, out_side;
    rem.u32 x, id, out_side;
    mad.lo.u32 at, row, side, x;
    ld.param.u64 in, [p_in];
    mad.wide.u32 in, at, 8, in;
    ld.v2.f32 {a, b}, [in];
    mad.wide.u32 in, side, 4, in;
    ld.v2.f32 {c, d}, [in];
    max.f32 a, a, b;
    max.f32 c, c, d;
    max.f32 a, a, c;

    ld.param.u64 out, [p_out];
    mad.wide.u32 out, id, 4, out;
    st.f32 [out], a;
    ret;
}

// out[o] = bias[o] + sum over k of in[k] * weights[o][k]. One block.
.visible .entry dense(.param .u64 p_out, .param .u32 p_count, .param .u64 p_in,
                      .param .u64 p_weights, .param .u64 p_bias, .param .u32 p_inputs)
{
    .reg .pred done, more;
    .reg .u32 o, count, left, at;
    .reg .u64 out, in, weight, bias;
    .reg .f32 sum, a, b;

    mov.u32 o, %tid.x;
    ld.param.u32 count, [p_count];
    setp.ge.u32 done, o, count;
    @done ret;

    ld.param.u64 bias, [p_bias];
    mad.wide.u32 bias, o, 4, bias;
    ld.f32 sum, [bias];
    ld.param.u32 left, [p_inputs];
    ld.param.u64 weight, [p_weights];
    mul.lo.u32 at, o, left;
    mad.wide.u32 weight, at, 4, weight;
    ld.param.u64 in, [p_in];
each_input:
    ld.f32 a, [in];
    ld.f32 b, [weight];
    fma.rn.f32 sum, a, b, sum;
    add.u64 in, in, 4;
    add.u64 weight, weight, 4;
    sub.u32 left, left, 1;
    setp.ne.u32 more, left, 0;
    @more bra each_input;

    ld.param.u64 out, [p_out];
    mad.wide.u32 out, o, 4, out;
    st.f32 [out], sum;
    ret;
}

// Softmax of up to 32 values, which the first warp reduces by exchanging registers.
.visible .entry softmax(.param .u64 p_out, .param .u32 p_count, .param .u64 p_in)
{
    .reg .pred done, more, has_value;
    .reg .u32 id, count, distance;
    .reg .u64 out, in;
    .reg .f32 value, largest, total, other;

    mov.u32 id, %tid.x;
    setp.ge.u32 done, id, 32;
    @done ret;

    ld.param.u32 count, [p_count];
    setp.lt.u32 has_value, id, count;
    ld.param.u64 in, [p_in];
    mad.wide.u32 in, id, 4, in;
    mov.f32 value, 0fFF800000;  // minus infinity
    @has_value ld.f32 value, [in];

    mov.f32 largest, value;
    mov.u32 distance, 16;
find_largest:
    shfl.sync.bfly.b32 other, largest, distance, 31, 0xFFFFFFFF;
    max.f32 largest, largest, other;
    shr.u32 distance, distance, 1;
    setp.ne.u32 more, distance, 0;
    @more bra find_largest;

    sub.f32 value, value, largest;
    mul.f32 value, value, 1.4426950408889634;  // log2(e)
    ex2.approx.f32 value, value;

    mov.f32 total, value;
    mov.u32 distance, 16;
add_up:
    shfl.sync.bfly.b32 other, total, distance, 31, 0xFFFFFFFF;
    add.f32 total, total, other;
    shr.u32 distance, distance, 1;
    setp.ne.u32 more, distance, 0;
    @more bra add_up;

    div.rn.f32 value, value, total;
    ld.param.u64 out, [p_out];
    mad.wide.u32 out, id, 4, out;
    @has_value st.f32 [out], value;
    ret;
}
"""


class InferenceError(Exception):
    pass


def cuda(name: str, *arguments: Any) -> Any:
    """Calls a driver function and returns its output, if it has one."""
    try:
        status, *outputs = getattr(driver, name)(*arguments)
    except (RuntimeError, OSError) as error:  # how cuda-python reports a missing driver
        raise InferenceError(f"{name} failed: {error}") from error
    if status != driver.CUresult.CUDA_SUCCESS:
        raise InferenceError(f"{name} failed: {status.name}")
    return outputs[0] if outputs else None


@dataclass
class Layer:
    weights: Array
    bias: Array


def make_layers(random: np.random.Generator) -> list[Layer]:
    shapes = [(CHANNELS[1], CHANNELS[0], 3, 3), (CHANNELS[2], CHANNELS[1], 3, 3)]
    return [
        Layer(
            random.normal(0, math.sqrt(2 / math.prod(shape[1:])), shape).astype(np.float32),
            random.normal(0, 0.1, shape[0]).astype(np.float32),
        )
        for shape in [*shapes, (CLASSES, FEATURES)]
    ]


def infer_with_numpy(layers: list[Layer], image: Array) -> Array:
    *convolutions, dense = layers
    x: Array = image.astype(np.float64)
    for layer in convolutions:
        windows = sliding_window_view(x, (1, 3, 3))[:, :, :, 0]
        x = np.einsum("cyxij,ocij->oyx", windows, layer.weights) + layer.bias[:, None, None]
        channels, side, _ = x.shape
        x = np.maximum(x, 0).reshape(channels, side // 2, 2, side // 2, 2).max(axis=(2, 4))
    scores = dense.weights @ x.ravel() + dense.bias
    odds = np.exp(scores - scores.max())
    return np.asarray(odds / odds.sum())


class Engine:
    """The network on the current context, which owns everything that is allocated here."""

    def __init__(self, layers: list[Layer]) -> None:
        self.module = cuda("cuModuleLoadData", PTX.encode() + b"\0")
        self.stream = cuda("cuStreamCreate", driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
        self.launches: list[tuple[Any, int, Any]] = []
        self.input = self.pinned(CHANNELS[0], SIDE, SIDE)
        self.output = self.pinned(CLASSES)
        self.device_input = self.allocate(self.input.size)

        *convolutions, dense = layers
        x, side = self.device_input, SIDE
        for layer in convolutions:
            outputs, inputs = layer.weights.shape[:2]
            count = outputs * (side - 2) ** 2
            x = self.add("conv_relu", count, x, *self.upload(layer), inputs, side)
            x = self.add("max_pool", count // 4, x, side - 2)
            side = (side - 2) // 2
        x = self.add("dense", CLASSES, x, *self.upload(dense), FEATURES)
        self.device_output = self.add("softmax", CLASSES, x)
        cuda("cuStreamSynchronize", self.stream)

    @staticmethod
    def pinned(*shape: int) -> Array:
        address = cuda("cuMemAllocHost", 4 * math.prod(shape))
        return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_float)), shape)

    @staticmethod
    def allocate(count: int) -> Any:
        return cuda("cuMemAlloc", 4 * count)

    def upload(self, layer: Layer) -> list[Any]:
        addresses = []
        for array in (layer.weights, layer.bias):
            addresses.append(self.allocate(array.size))
            cuda("cuMemcpyHtoDAsync", addresses[-1], array.ctypes.data, array.nbytes, self.stream)
        return addresses

    def add(self, kernel: str, count: int, *inputs: Any) -> Any:
        """Appends a kernel that computes `count` values, and returns their address."""
        output = self.allocate(count)
        values = (output, count, *inputs)
        types = tuple(ctypes.c_uint if isinstance(v, int) else ctypes.c_void_p for v in values)
        function = cuda("cuModuleGetFunction", self.module, kernel.encode())
        arguments = (tuple(int(value) for value in values), types)
        self.launches.append((function, math.ceil(count / BLOCK), arguments))
        return output

    def infer(self, image: Array) -> Array:
        host_in, host_out, stream = self.input, self.output, self.stream
        host_in[:] = image
        cuda("cuMemcpyHtoDAsync", self.device_input, host_in.ctypes.data, host_in.nbytes, stream)
        for function, blocks, arguments in self.launches:
            cuda("cuLaunchKernel", function, blocks, 1, 1, BLOCK, 1, 1, 0, stream, arguments, 0)
        cuda("cuMemcpyDtoHAsync", host_out.ctypes.data, self.device_output, host_out.nbytes, stream)
        cuda("cuStreamSynchronize", stream)
        return host_out.copy()


def run(steps: int) -> None:
    cuda("cuInit", 0)
    device = cuda("cuDeviceGet", 0)
    name = cuda("cuDeviceGetName", 256, device).split(b"\0")[0].decode()
    cuda("cuCtxSetCurrent", cuda("cuDevicePrimaryCtxRetain", device))

    random = np.random.default_rng(seed=1)
    layers = make_layers(random)
    engine = Engine(layers)
    wins = [0] * CLASSES
    seconds = 0.0
    for step in range(steps):
        image = random.normal(size=engine.input.shape).astype(np.float32)
        start = time.perf_counter()
        found = engine.infer(image)
        seconds += time.perf_counter() - start
        expected = infer_with_numpy(layers, image)
        if not np.allclose(found, expected, rtol=TOLERANCE, atol=TOLERANCE / 100):
            raise InferenceError(f"step {step}: the device gave\n{found}\nbut NumPy\n{expected}")
        wins[int(found.argmax())] += 1
    cuda("cuDevicePrimaryCtxRelease", device)

    print(f"device: {name}")
    print(f"images per class: {' '.join(map(str, wins))}")
    print(f"all {steps} outputs match NumPy")
    print(f"time per step: {1000 * seconds / steps:.3f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=500, metavar="N", help="default: 500")
    steps = parser.parse_args().steps
    if steps < 1:
        parser.error("--steps must be at least 1")
    try:
        run(steps)
    except InferenceError as error:
        sys.exit(f"infer.py: {error}")


if __name__ == "__main__":
    main()
