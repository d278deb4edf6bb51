"""Products of sizes that the server has not seen: what they cost, and that nothing else shows."""

import ctypes
import hashlib
import random
from collections import Counter

import numpy as np
import pytest
from support.tree import without_device_lines

from . import api

FLOAT, ELEMENTS = 0, 1 << 16
HEURISTIC = "cublasLtMatmulAlgoGetHeuristic"
SWITCHES = ["", "shape", "prefetch", "shape,prefetch", "library"]


def layout_attribute(name):
    return api.constant(f"CUBLASLT_MATRIX_LAYOUT_{name}")


class Products:
    """Each method gives all that the program can see of its calls, but for the device's memory."""

    def __init__(self):
        self.driver = api.Driver()
        values = np.random.default_rng(1).integers(-2, 3, (3, ELEMENTS)).astype(np.float32)
        self.a, self.b, self.c = map(self.driver.upload, values)
        self.like, self.one, self.zero = values[0], ctypes.c_float(1), ctypes.c_float(0)
        self.handle, self.stream = (
            api.make("cublasCreate_v2"),
            self.driver.make("cuStreamCreate", 1),
        )
        api.do("cublasSetStream_v2", self.handle, self.stream)

    def digest(self):
        self.driver.do("cuStreamSynchronize", self.stream)
        return hashlib.sha256(self.driver.download(self.c, self.like)).hexdigest()

    def gemm(self, form, ops, sizes, leading, batch=2):
        types = [FLOAT] * form.endswith("Ex")
        is_batch = "Batched" in form
        a, b, c = (
            [address, *types, step, *[step * max(*sizes, 0)] * is_batch]
            for address, step in zip((self.a, self.b, self.c), leading, strict=True)
        )
        rest = [batch] * is_batch + [api.constant("CUBLAS_COMPUTE_32F"), -1] * bool(types)
        return api.call(form, self.handle, *ops, *sizes, self.one, *a, *b, self.zero, *c, *rest)

    def gemv(self, op, m, n, leading, steps):
        operands = (self.a, leading, self.b, steps[0], self.zero, self.c, steps[1])
        return api.call("cublasSgemv_v2", self.handle, op, m, n, self.one, *operands)

    def matmul(self, shapes, is_advised=True, then=None):
        """As PyTorch's linear layer. `then` is an attribute of B that changes after asking."""
        operation = api.make("cublasLtMatmulDescCreate", api.constant("CUBLAS_COMPUTE_32F"), FLOAT)
        a, b, c = (api.make("cublasLtMatrixLayoutCreate", FLOAT, *shape) for shape in shapes)
        preference = api.make("cublasLtMatmulPreferenceCreate")
        found, count, seen = api.words(*[7] * 24), api.ints(-1), []
        if is_advised:
            question = (self.handle, operation, a, b, c, c, preference, 2)
            seen += [api.call(HEURISTIC, *question, found, count), count[0], list(found)]
        if then:
            change = (layout_attribute(then[0]), api.words(then[1]), 8)
            seen.append(api.call("cublasLtMatrixLayoutSetAttribute", b, *change))
        operands = (self.one, self.a, a, self.b, b, self.zero, self.c, c, self.c, c)
        rest = (found if is_advised else 0, 0, 0, self.stream)
        seen.append(api.call("cublasLtMatmul", self.handle, operation, *operands, *rest))
        api.do("cublasLtMatmulPreferenceDestroy", preference)
        for layout in (a, b, c):
            api.do("cublasLtMatrixLayoutDestroy", layout)
        api.do("cublasLtMatmulDescDestroy", operation)
        return seen

    def linear(self, inputs, outputs, rows, is_advised=True, step=None):
        shapes = [(outputs, inputs, outputs), (inputs, rows, step or inputs)]
        shapes.append((outputs, rows, outputs))
        assert self.matmul(shapes, is_advised)[-1] == 0


def attend(products, length):
    for form in ("cublasSgemm_v2", "cublasSgemmStridedBatched", "cublasGemmStridedBatchedEx"):
        assert products.gemm(form, (1, 0), (length, 1, 8), (8, 8, length)) == 0
        assert products.gemm(form, (0, 0), (8, length, length), (8, length, 8)) == 0
    assert products.gemv(0, length, 8, length, (1, 1)) == 0


def feed_forward(products, length):
    for inputs, outputs in [(24, 24), (24, 96), (96, 24)] * 2:
        products.linear(inputs, outputs, 2 * length)
    products.linear(24, 24, 2, step=24 * length)  # on each sequence's first token


def without_advice(products, length):
    products.linear(24, 40, length, is_advised=False)


def take_lengths(step, warm, new):
    products = Products()
    for length in warm:
        globals()[step](products, length)
    for length in new:
        products.driver.mark()
        globals()[step](products, length)
    products.driver.mark()


@pytest.fixture
def trips(server, inside, tmp_path):
    def count(*program, off=""):
        trace = tmp_path / "trace"
        inside(server, *program, flags=["--trace", trace], env={"RGPU_NO_SHORTCUT": off})
        return api.trips_between_marks(trace)

    return count


@pytest.mark.parametrize(
    ("step", "warm", "exact"), [("attend", [2], 7), ("without_advice", range(41, 73), 3)]
)
def test_a_product_of_a_new_size_does_not_wait(trips, step, warm, exact):
    program = (take_lengths, step, list(warm), list(range(73, 113)))
    assert trips(*program) == [{}] * 40
    assert [one.total() for one in trips(*program, off="shape")] == [exact] * 40


def test_the_heuristics_of_a_new_length_take_one_round_trip(trips):
    lengths = random.Random(1).sample(range(2, 300), 60)
    program = (take_lengths, "feed_forward", lengths[:3], lengths[3:])
    counts = trips(*program)
    assert len(counts) == 57 and all(one in ({}, {HEURISTIC: 1}) for one in counts)
    assert trips(*program, off="prefetch") == [{HEURISTIC: 4}] * 57


def test_a_growing_length_finds_its_heuristics_asked(trips):
    counts = trips(take_lengths, "feed_forward", [2, 3, 4], list(range(5, 65)))
    total = sum(counts, Counter())
    assert list(total) == [HEURISTIC] and total[HEURISTIC] < 0.4 * len(counts)


def capture_known_products():
    products = Products()
    attend(products, 5)
    feed_forward(products, 5)
    products.driver.mark()
    products.driver.do("cuStreamBeginCapture_v2", products.stream, 0)
    attend(products, 5)
    feed_forward(products, 5)
    products.driver.do("cuStreamEndCapture", products.stream, api.words(0))
    products.driver.mark()


def test_a_product_that_was_accepted_outside_a_capture_does_not_wait_in_one(trips):
    assert trips(capture_known_products) == [{}]


def call_at_random(seed):
    """Most sizes are valid, so that an invalid one mostly follows an accepted call like it."""
    chance, products, seen = random.Random(seed), Products(), []

    def size():
        return chance.choice([0, -1, 1]) if chance.random() < 0.1 else chance.randrange(3, 24, 2)

    def near(least):
        return least + (chance.choice([-2, 2, -least]) if chance.random() < 0.15 else 0)

    for _ in range(1500):
        m, n, k, ops = size(), size(), size(), (chance.randrange(2), chance.randrange(2))
        kind = chance.choice(["gemm", "gemv", "matmul", "matmul"])
        if kind == "gemm":
            forms = ["Sgemm_v2", "GemmEx", "SgemmStridedBatched", "GemmStridedBatchedEx"]
            leading = [near(k if ops[0] else m), near(n if ops[1] else k), near(m)]
            form = "cublas" + chance.choice(forms)
            seen.append([products.gemm(form, ops, (m, n, k), leading, size())])
        elif kind == "gemv":
            seen.append([products.gemv(ops[0], m, n, near(m), (near(1), near(3)))])
        else:
            m, k = chance.choice([(5, 7), (7, 5), (m, k)])
            shapes = [(m, k, near(m)), (near(k), n, near(k)), (m, near(n), near(m))]
            then = (chance.choice(["LD", "COLS"]), size()) if chance.random() < 0.2 else None
            seen.append(products.matmul(shapes, chance.random() < 0.6, then))
        if chance.random() < 0.05:
            seen[-1].insert(0, products.digest())
    return [*seen, [products.digest(), 0]]


@pytest.mark.parametrize("seed", [1, 2])
def test_random_sizes_give_what_they_give_directly(plain, server, inside, tmp_path, seed):
    for name in ("libcublas.so.13", "libcublasLt.so.13"):
        (tmp_path / name).symlink_to(plain.cpu_device.with_name("libcpu-blas.so.13"))
    env = {"LIBRARIES": str(tmp_path), "LD_LIBRARY_PATH": str(plain.cpu_device.parent)}
    direct = inside(None, call_at_random, seed, env=env).value
    statuses = Counter(one[-1] for one in direct)
    assert statuses[0] > 500 and statuses[7] > 200
    costs = []
    for off in SWITCHES:
        ours = inside(server, call_at_random, seed, env={"RGPU_NO_SHORTCUT": off})
        assert (ours.value, without_device_lines(ours.stderr)) == (direct, ""), off
        costs.append(ours.stats["round_trips"])
    assert costs[0] < 0.8 * costs[1] < costs[-1]
