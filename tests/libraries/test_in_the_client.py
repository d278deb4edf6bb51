"""Calls that never reach the server's library: cuBLAS's copies, and cuRAND on the host."""

import ctypes

import numpy as np
import pytest

from . import api

INVALID_VALUE, MAPPING_ERROR = 7, 11


def copy_both_ways(suffix):
    driver = api.Driver()
    stream = [driver.make("cuStreamCreate", 0)] if "Async" in suffix else []
    source, zeros = np.arange(1.0, 49), np.zeros(48)

    def check(shape, sizes, steps, taken):
        """`taken` gives the elements of an array that a copy with this step touches."""
        there, back = driver.upload(zeros), zeros.copy()
        api.do(f"cublasSet{shape}{suffix}", *sizes, 8, source, steps[0], there, steps[1], *stream)
        api.do(f"cublasGet{shape}{suffix}", *sizes, 8, there, steps[1], back, steps[2], *stream)
        driver.do("cuCtxSynchronize")
        for got, step in [(driver.download(there, zeros), steps[1]), (back, steps[2])]:
            expected = zeros.copy()
            taken(expected, step)[...] = taken(source, steps[0])
            np.testing.assert_array_equal(got, expected)

    for steps in [(1, 1, 1), (2, 3, 4)]:
        check("Vector", [5], steps, lambda array, step: array[::step][:5])
    for steps in [(3, 3, 3), (4, 6, 8)]:
        check("Matrix", [3, 5], steps, lambda array, step: array.reshape(-1, step)[:5, :3])
    return True


@pytest.mark.parametrize("suffix", ["", "_64", "Async", "Async_64"])
def test_vectors_and_matrices_are_copied_with_their_steps(server, inside, suffix):
    assert inside(server, copy_both_ways, suffix).value


def copy_badly():
    values = np.zeros(4)
    there = api.Driver().upload(values)
    return [
        api.call("cublasSetVector", count, 8, values, step, there + offset, 1)
        for count, step, offset in [(-1, 1, 0), (4, 0, 0), (4, 1, 1 << 20), (0, 1, 0)]
    ]


def test_a_bad_copy_gets_the_librarys_status(server, inside):
    assert inside(server, copy_badly).value == [INVALID_VALUE, INVALID_VALUE, MAPPING_ERROR, 0]


def generate_on_the_host():
    generator = api.make("curandCreateGeneratorHost", api.constant("CURAND_RNG_PSEUDO_XORWOW"))
    api.do("curandSetPseudoRandomGeneratorSeed", generator, 42)
    numbers = np.zeros(1 << 20, np.float32)
    api.do("curandGenerateNormal", generator, numbers, numbers.size, 3.0, 0.5)
    api.do("curandDestroyGenerator", generator)
    tables = []
    for bits in (32, 64):
        table = ctypes.c_uint64()
        api.do(f"curandGetScrambleConstants{bits}", table)
        tables.append(ctypes.string_at(table.value, 32).hex())
        kind = api.constant(f"CURAND_DIRECTION_VECTORS_{bits}_JOEKUO6")
        api.do(f"curandGetDirectionVectors{bits}", table, kind)
        tables.append(ctypes.string_at(table.value, 32).hex())
    return [float(numbers.mean()), numbers[-4:].tolist(), tables]


def test_a_host_generator_is_the_programs_own(server, inside, genuine):
    env = {"LIBRARIES": str(genuine("libcurand.so.10"))}
    native, ours = (inside(where, generate_on_the_host, env=env) for where in (None, server))
    assert native.value[0] == pytest.approx(3, abs=0.01)
    assert (ours.value, ours.stderr, ours.stats["round_trips"]) == (native.value, "", 0)


def make_a_host_generator():
    return api.call("curandCreateGeneratorHost", api.words(0), 101)


def test_a_host_generator_needs_the_programs_library(server, inside):
    outcome = inside(server, make_a_host_generator, flags=["--no-audit"])
    assert outcome.value == api.constant("CURAND_STATUS_INITIALIZATION_FAILED")
    assert "runs in the program's own libcurand, which cannot be loaded" in outcome.stderr
