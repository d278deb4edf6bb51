"""An ordinary PyCUDA program: a tiled matrix product, GPU arrays, streams and events."""

import os

# The CPU device runs PTX, which a cubin keeps only when it has line information.
os.environ.setdefault("PYCUDA_DEFAULT_NVCC_FLAGS", "-lineinfo")

import numpy as np
import pycuda.autoinit  # noqa: F401
from pycuda import driver, gpuarray
from pycuda.compiler import SourceModule

SIZE, TILE = 32, 8
SOURCE = """
#define TILE 8
__global__ void product(const float *a, const float *b, float *c, int n) {
  __shared__ float left[TILE][TILE], right[TILE][TILE];
  int x = threadIdx.x, y = threadIdx.y;
  int row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
  float sum = 0;
  for (int base = 0; base < n; base += TILE) {
    left[y][x] = a[row * n + base + x];
    right[y][x] = b[(base + y) * n + column];
    __syncthreads();
    for (int k = 0; k < TILE; k++) sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  c[row * n + column] = sum;
}
"""


def main():
    # Small whole numbers, so that every result is exact.
    a, b = np.random.default_rng(1).integers(-9, 10, (2, SIZE, SIZE)).astype(np.float32)
    product = SourceModule(SOURCE).get_function("product")
    shape = {"block": (TILE, TILE, 1), "grid": (SIZE // TILE, SIZE // TILE)}

    c = np.empty_like(a)
    product(driver.In(a), driver.In(b), driver.Out(c), np.int32(SIZE), **shape)
    np.testing.assert_array_equal(c, a @ b)
    print("product", c.sum())

    stream, done = driver.Stream(), driver.Event()
    pinned = driver.pagelocked_empty_like(a)
    pinned[:] = b
    on_a, on_b = gpuarray.to_gpu(a), gpuarray.to_gpu_async(pinned, stream=stream)
    on_c = gpuarray.empty_like(on_a)
    product(on_b, on_a, on_c, np.int32(SIZE), stream=stream, **shape)
    on_c.get_async(stream=stream, ary=pinned)
    done.record(stream).synchronize()
    np.testing.assert_array_equal(pinned, b @ a)
    print("in a stream", pinned.sum())

    np.testing.assert_array_equal((2 * on_a + on_b).get(), 2 * a + b)
    dot = gpuarray.sum(on_a * on_b).get()
    assert dot == (a * b).sum()
    print("dot", dot)


if __name__ == "__main__":
    main()
