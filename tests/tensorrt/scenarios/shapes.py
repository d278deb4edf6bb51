"""Shapes that a context has not had before. test_new_shapes.py runs these."""

import random

import numpy as np
import tensorrt as trt
from common import LOG, Build, from_device, new_stream, scenario, to_device, values
from trt_infer import cuda

INPUTS, OUTPUTS = ("a", "b", "c"), ("y", "z")
MOST_ROWS = 64


class Sums:
    """y = a + b and z = max(b + c, 0), for 2 to 64 rows or, in the second profile, 0 to 8."""

    def __init__(self, owns_memory=False):
        build, add = Build(), trt.ElementWiseOperation.SUM
        a, b, c = (build.network.add_input(name, trt.float32, (-1, 4)) for name in INPUTS)
        for rows in ((2, 2, MOST_ROWS), (0, 2, 8)):
            profile = build.builder.create_optimization_profile()
            for name in INPUTS:
                profile.set_shape(name, *((count, 4) for count in rows))
            build.config.add_optimization_profile(profile)
        build.output(build.network.add_elementwise(a, b, add), "y")
        raw = build.network.add_elementwise(b, c, add).get_output(0)
        build.output(build.network.add_activation(raw, trt.ActivationType.RELU), "z")

        strategies = trt.ExecutionContextAllocationStrategy
        strategy = strategies.USER_MANAGED if owns_memory else strategies.STATIC
        self.context, self.stream = build.engine().create_execution_context(strategy), new_stream()
        self.values = {
            name: values(MOST_ROWS, 4, seed=seed) for seed, name in enumerate(INPUTS + OUTPUTS)
        }
        self.addresses = {name: to_device(array) for name, array in self.values.items()}

    def set_addresses(self):
        assert all(self.context.set_tensor_address(*pair) for pair in self.addresses.items())

    def set_rows(self, rows):
        assert all(self.context.set_input_shape(name, (rows, 4)) for name in INPUTS)

    def check_outputs(self, rows):
        for name in OUTPUTS:
            assert self.context.get_tensor_shape(name) == (rows, 4)
            assert self.context.get_tensor_strides(name) == (4, 1)

    def check_result(self, rows):
        """Its one wait is the copy's."""
        result = np.empty((rows, 4), np.float32)
        cuda("cuMemcpyDtoHAsync", result, self.addresses["y"], result.nbytes, self.stream)
        assert np.array_equal(result, (self.values["a"] + self.values["b"])[:rows])


@scenario
def new_shapes(count, habit):
    sums = Sums()
    for rows in range(2, 2 + int(count)):
        if habit == "asks_between":
            for name in INPUTS:
                assert sums.context.set_input_shape(name, (rows, 4))
                assert sums.context.get_tensor_shape(name) == (rows, 4)
        else:
            sums.set_rows(rows)
        sums.set_addresses()
        if habit == "infers":
            assert sums.context.infer_shapes() == []
        if habit in ("asks_before", "asks_between"):
            assert sums.context.all_binding_shapes_specified
            sums.check_outputs(rows)
        assert sums.context.execute_async_v3(sums.stream)
        if habit == "asks_after":
            sums.check_outputs(rows)
        sums.check_result(rows)
    assert LOG.take(trt.ILogger.WARNING) == []


@scenario
def a_new_shape_that_outgrows_the_programs_memory():
    sums = Sums(owns_memory=True)
    sums.context.set_device_memory(int(cuda("cuMemAlloc", 256)), 256)
    sums.set_addresses()
    for rows in (2, 3, 4, 5, 60):
        sums.set_rows(rows)
        sums.check_outputs(rows)
        assert sums.context.execute_async_v3(sums.stream) == (rows != 60)
    LOG.expect_error("bytes of device memory")


@scenario
def random_shapes(seed):
    """Prints each call's result and messages. Most steps are valid, so that shortcuts are taken."""
    draw, sums = random.Random(int(seed)), Sums()
    context, most = sums.context, MOST_ROWS

    def show(method, *arguments):
        try:
            result = getattr(context, method)(*arguments)
        except RuntimeError as error:
            result = error
        shown = (
            result.__len__() if isinstance(result, trt.Dims) and result.__len__() < 0 else result
        )
        print(method, shown, LOG.take(trt.ILogger.WARNING))

    for _ in range(200):
        if draw.random() < 0.04:
            profile = draw.randrange(3)
            show("set_optimization_profile_async", profile, sums.stream)
            most = (MOST_ROWS, 8, most)[profile]
        rows = draw.randint(0, most + 1)
        mistakes = [(rows + 1, 4), (most + 1, 4), (-1, 4), (rows, 5), (rows,), (rows, 4, 1), None]
        for name in INPUTS:
            if shape := draw.choice(mistakes) if draw.random() < 0.08 else (rows, 4):
                show("set_input_shape", name, shape)
            if draw.random() < 0.3:
                show("get_tensor_shape", name)
        if draw.random() < 0.05:
            show("set_input_shape", draw.choice(["y", "absent"]), (rows, 4))
        sums.set_addresses()
        if draw.random() < 0.05:
            show("set_tensor_address", draw.choice(INPUTS + OUTPUTS), 0)
        for method in ("get_tensor_shape", "get_tensor_strides", "get_max_output_size"):
            if draw.random() < 0.5:
                show(method, draw.choice(OUTPUTS))
        if draw.random() < 0.3:
            show("infer_shapes")
        for name in OUTPUTS:
            cuda("cuMemsetD32Async", sums.addresses[name], 0, MOST_ROWS * 4, sums.stream)
        show("execute_async_v3", sums.stream)
        cuda("cuStreamSynchronize", sums.stream)
        print([from_device(sums.addresses[name], (MOST_ROWS, 4)).sum() for name in OUTPUTS])
