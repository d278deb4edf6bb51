// What does a <<<>>> launch cost beside cuLaunchKernel of the same kernel?
//
// Prints "name value unit" lines as proxy_cost does: the calling thread's time for each launch of a
// burst, as the median of bursts that alternate between the two ways. Exits 1 if a call fails.

#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { BURSTS = 41, BURST = 2000 };

__global__ void add(unsigned* data, unsigned count, unsigned value) {
  if (threadIdx.x < count) data[threadIdx.x] += value;
}

static void require_success(int result) {
  if (result == 0) return;
  fprintf(stderr, "runtime_cost: a call returned %d\n", result);
  exit(1);
}

static double microseconds() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

template <class Launch>
static double time_burst(Launch launch) {
  const double start = microseconds();
  for (int i = 0; i < BURST; i++) launch();
  const double taken = microseconds() - start;
  require_success(cudaGetLastError());
  require_success(cudaDeviceSynchronize());
  return taken / BURST;
}

static void report(const char* name, double* samples) {
  qsort(samples, BURSTS, sizeof *samples, [](const void* a, const void* b) {
    return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
  });
  printf("%s %.6g us\n", name, samples[BURSTS / 2]);
}

int main() {
  unsigned *data = nullptr, count = 32, value = 1;
  void* arguments[] = {&data, &count, &value};
  cudaStream_t stream = nullptr;
  cudaFunction_t function = nullptr;
  require_success(cudaMalloc(&data, count * sizeof *data));
  require_success(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  require_success(cudaGetFuncBySymbol(&function, (const void*)add));

  double runtime[BURSTS], driver[BURSTS];
  for (int i = 0; i < BURSTS; i++) {
    runtime[i] = time_burst([&] { add<<<1, count, 0, stream>>>(data, count, value); });
    driver[i] = time_burst([&] {
      require_success(
          cuLaunchKernel(function, 1, 1, 1, count, 1, 1, 0, stream, arguments, nullptr));
    });
  }
  report("runtime_launch", runtime);
  report("driver_launch", driver);
}
