// One thread computes one output, or for softmax one row.

#define KERNEL extern "C" __global__ void

__device__ int thread_number() { return blockIdx.x * blockDim.x + threadIdx.x; }

KERNEL affine(float* out, int count, const float* in, float factor, float term, float floor) {
  const int i = thread_number();
  if (i < count) out[i] = fmaxf(in[i] * factor + term, floor);
}

// Each input repeats after its own count. The operation is numbered as in TensorRT.
KERNEL combine(float* out, int count, const float* a, int a_count, const float* b, int b_count,
               int operation) {
  const int i = thread_number();
  if (i >= count) return;
  const float x = a[i % a_count], y = b[i % b_count];
  const float results[] = {x + y, x * y, fmaxf(x, y), fminf(x, y), x - y};
  out[i] = results[operation];
}

KERNEL product(float* out, int count, const float* a, const float* b, int columns, int depth,
               int b_is_transposed) {
  const int i = thread_number();
  if (i >= count) return;
  a += i / columns * depth;
  b += i % columns * (b_is_transposed ? depth : 1);
  float sum = 0;
  for (int k = 0; k < depth; ++k) sum += a[k] * b[b_is_transposed ? k : k * columns];
  out[i] = sum;
}

KERNEL softmax(float* out, int rows, const float* in, int columns) {
  const int row = thread_number();
  if (row >= rows) return;
  in += row * columns;
  out += row * columns;
  float largest = in[0], total = 0;
  for (int i = 1; i < columns; ++i) largest = fmaxf(largest, in[i]);
  for (int i = 0; i < columns; ++i) total += out[i] = __expf(in[i] - largest);
  for (int i = 0; i < columns; ++i) out[i] /= total;
}
