"""The CPU device's cuBLAS and cuBLASLt through rgpu, against NumPy."""

import ctypes
import itertools

import numpy as np
import pytest

from . import api

TYPES = {"S": np.float32, "D": np.float64, "C": np.complex64, "Z": np.complex128, "H": np.float16}
DATA_TYPES = {"S": 0, "D": 1, "H": 2, "C": 4, "Z": 5}
M, N, K, BATCH = 5, 3, 4, 2
INVALID_VALUE, NOT_SUPPORTED = 7, 15


class Device:
    """An array's last axis runs along a column, so a product's operands swap."""

    def __init__(self, letter="S"):
        self.driver, self.type = api.Driver(), TYPES[letter]
        self.handle = api.make("cublasCreate_v2")
        self.chance = np.random.default_rng(1)
        self.alpha, self.beta = np.array([2], self.type), np.array([-3], self.type)

    def random(self, *shape):
        """Small whole numbers, whose sums are exact."""
        real, imaginary = self.chance.integers(-4, 5, (2, *shape))
        values = (real + 1j * imaginary if np.iscomplexobj(self.alpha) else real).astype(self.type)
        return values, self.driver.upload(values)

    def expect(self, address, expected):
        expected = np.ascontiguousarray(expected, self.type)
        np.testing.assert_allclose(self.driver.download(address, expected), expected, 1e-5, 1e-6)


def operated(array, operation):
    return [array, array.swapaxes(-1, -2), array.conj().swapaxes(-1, -2)][operation]


def multiply_matrices(letter):
    device = Device(letter)
    kind = [DATA_TYPES[letter]]
    bits = {"H": 16, "S": 32, "C": 32}.get(letter, 64)
    ways = itertools.product(["", "Batched", "StridedBatched"], [False, True], range(3), range(3))
    for batching, is_ex, op_a, op_b in ways:
        count = BATCH if batching else 1
        a, b, c = (
            device.random(count, *shape)
            for shape in [(M, K) if op_a else (K, M), (K, N) if op_b else (N, K), (N, M)]
        )

        def operand(values, address, batching=batching, is_ex=is_ex):
            if batching == "Batched":
                places = address + values[0].nbytes * np.arange(BATCH, dtype=np.uint64)
                address = device.driver.upload(places)
            stride = [values[0].size] * (batching == "StridedBatched")
            return [address, *kind * is_ex, values.shape[-1], *stride]

        plain = f"cublas{letter}gemm{batching or '_v2' * (letter != 'H')}"
        api.do(
            f"cublasGemm{batching}Ex" if is_ex else plain,
            *(device.handle, op_a, op_b, M, N, K),
            *(device.alpha, *operand(*a), *operand(*b), device.beta, *operand(*c)),
            *[count] * bool(batching),
            *[api.constant(f"CUBLAS_COMPUTE_{bits}F"), -1] * is_ex,
        )
        device.expect(c[1], 2 * operated(b[0], op_b) @ operated(a[0], op_a) - 3 * c[0])
    return True


@pytest.mark.parametrize("letter", TYPES)
def test_products_of_matrices(server, inside, letter):
    assert inside(server, multiply_matrices, letter).value


def multiply_vectors(letter):
    device = Device(letter)
    for operation in range(3):
        rows, columns = (N, M) if operation else (M, N)
        a, x, y = device.random(N, M), device.random(2 * columns), device.random(rows)
        operands = (device.alpha, a[1], M, x[1], 2, device.beta, y[1], -1)
        api.do(f"cublas{letter}gemv_v2", device.handle, operation, M, N, *operands)
        device.expect(y[1], 2 * (x[0][::2] @ operated(a[0], operation))[::-1] - 3 * y[0])

    x, y, result = device.random(9), device.random(9), np.zeros(1, device.type)
    dot = f"cublas{letter}dot{'c' * (letter in 'CZ')}_v2"
    api.do(dot, device.handle, 9, x[1], 1, y[1], 1, result)
    assert result[0] == np.vdot(x[0], y[0])
    api.do("cublasSetPointerMode_v2", device.handle, 1)
    there = device.random(1)[1]
    api.do(dot, device.handle, 9, x[1], 1, y[1], 1, there)
    device.expect(there, result)
    return True


@pytest.mark.parametrize("letter", "SDCZ")
def test_products_with_vectors(server, inside, letter):
    assert inside(server, multiply_vectors, letter).value


def gelu(x):
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def multiply_with_epilogues():
    device = Device()
    a, b, c, d, bias = (device.random(*shape) for shape in [(K, M), (N, K), (N, M), (N, M), (M,)])
    layouts = [
        api.make("cublasLtMatrixLayoutCreate", 0, r, s, r) for r, s in [(M, K), (K, N), (M, N)]
    ]
    operation = api.make("cublasLtMatmulDescCreate", api.constant("CUBLAS_COMPUTE_32F"), 0)

    def set_attribute(name, value):
        attribute = api.constant(f"CUBLASLT_MATMUL_DESC_{name}")
        api.do("cublasLtMatmulDescSetAttribute", operation, attribute, value, ctypes.sizeof(value))

    def multiply():
        factors = (device.alpha, a[1], layouts[0], b[1], layouts[1])
        sums = (device.beta, c[1], layouts[2], d[1], layouts[2])
        return api.call("cublasLtMatmul", device.handle, operation, *factors, *sums, 0, 0, 0, 0)

    set_attribute("BIAS_POINTER", api.words(bias[1]))
    product = 2.0 * b[0].astype(float) @ a[0] - 3 * c[0]
    with_bias = api.constant("CUBLASLT_EPILOGUE_BIAS")
    for epilogue, expected in [
        (api.constant("CUBLASLT_EPILOGUE_DEFAULT"), product),
        (with_bias, product + bias[0]),
        (api.constant("CUBLASLT_EPILOGUE_RELU") | with_bias, np.maximum(product + bias[0], 0)),
        (api.constant("CUBLASLT_EPILOGUE_GELU"), gelu(product)),
    ]:
        set_attribute("EPILOGUE", api.ints(epilogue))
        assert multiply() == 0
        device.expect(d[1], expected)
    set_attribute("EPILOGUE", api.ints(api.constant("CUBLASLT_EPILOGUE_BGRADA")))
    return multiply()


def test_epilogues_are_applied_or_refused(server, inside, mode):
    assert inside(server, multiply_with_epilogues, env=mode).value == NOT_SUPPORTED


def capture_a_product():
    device = Device()
    driver, a, c = device.driver, device.random(M, M), device.random(M, M)
    stream, graph = driver.make("cuStreamCreate", 1), ctypes.c_uint64()
    api.do("cublasSetStream_v2", device.handle, stream)

    def multiply(leading=M):
        operands = (device.alpha, a[1], leading, a[1], M, device.beta, c[1], M)
        return api.call("cublasSgemm_v2", device.handle, 0, 0, M, M, M, *operands)

    assert multiply() == 0
    driver.do("cuStreamBeginCapture_v2", stream, 0)
    assert (multiply(), multiply()) == (0, 0)
    driver.do("cuStreamEndCapture", stream, graph)
    device.alpha[0] = 100  # a captured scalar is its value
    runnable, expected = driver.make("cuGraphInstantiateWithFlags", graph.value, 0), c[0]
    for _ in range(2):
        driver.do("cuGraphLaunch", runnable, stream)
    driver.do("cuStreamSynchronize", stream)
    for _ in range(5):
        expected = 2 * a[0] @ a[0] - 3 * expected
    device.expect(c[1], expected)
    return multiply(leading=M - 1)


def test_a_captured_product_runs_at_each_launch(server, inside, mode, transport):
    outcome = inside(server, capture_a_product, env=mode, link=transport[1])
    assert (outcome.value, outcome.stderr) == (INVALID_VALUE, "")
