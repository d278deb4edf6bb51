// nvcc's output for kernels.cu, against results that the host computes.
#include <algorithm>
#include <numeric>
#include <random>

#include "tests/cpu_device/fixture.hpp"
#include "tests/cpu_device/portable.hpp"

namespace rgpu::cpu {
namespace {

class CpuKernel : public DeviceTest, public testing::WithParamInterface<const char*> {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    ASSERT_FALSE(read_image(GetParam()).empty());
    ASSERT_OK(cuModuleLoad(&module, image_path(GetParam()).c_str()));
  }

  template <class T>
  std::vector<T> random_values(std::size_t count, int low, int high) {
    std::vector<T> values(count);
    for (T& value : values) value = T(std::uniform_int_distribution(low, high)(random));
    return values;
  }

  template <class T>
  void check_math(const char* name) {
    std::vector<T> in(256);
    for (T& x : in) x = std::uniform_real_distribution<T>(-9, 9)(random);
    const CUdeviceptr out = allocate(in.size() * portable::kMathResults * sizeof(T));
    ASSERT_OK(launch(function(name), {4, 64}, upload(in), out));
    const auto found = download<T>(out, in.size() * portable::kMathResults);
    for (std::size_t i = 0; i < in.size(); ++i) {
      T expected[portable::kMathResults];
      portable::math(in[i], expected);
      for (int k = 0; k < portable::kMathResults; ++k) {
        ASSERT_NEAR(found[i * portable::kMathResults + k], expected[k],
                    std::fabs(expected[k]) * 8 * std::numeric_limits<T>::epsilon())
            << "result " << k << " of " << in[i];
      }
    }
  }

  std::mt19937_64 random{1};
};

TEST_P(CpuKernel, IntegerArithmetic) {
  const std::vector<std::uint64_t> edges{0, 1, ~0ULL, 1ULL << 63, 1ULL << 31, 0x7FFF'FFFF, 255, 32};
  std::vector<std::uint64_t> in;
  for (const auto a : edges) {
    for (const auto b : edges) in.insert(in.end(), {a, b});
  }
  while (in.size() < 1024) in.push_back(random());
  std::vector<std::uint64_t> expected(512 * portable::kIntegerResults);
  for (std::size_t i = 0; i < 512; ++i) {
    portable::integers(in[2 * i], in[2 * i + 1], &expected[i * portable::kIntegerResults]);
  }
  const CUdeviceptr out = allocate(expected.size() * 8);
  ASSERT_OK(launch(function("integers"), {4, 128}, upload(in), out));
  const auto found = download<std::uint64_t>(out, expected.size());
  for (std::size_t i = 0; i < found.size(); ++i) {
    ASSERT_EQ(found[i], expected[i]) << "result " << i % portable::kIntegerResults;
  }
}

TEST_P(CpuKernel, SinglePrecisionMath) { check_math<float>("math_f32"); }

TEST_P(CpuKernel, DoublePrecisionMath) { check_math<double>("math_f64"); }

TEST_P(CpuKernel, TiledMatrixProduct) {
  int n = 24;
  const auto a = random_values<float>(n * n, -9, 9);
  const auto b = random_values<float>(n * n, -9, 9);
  std::vector<float> expected(n * n);
  for (int i = 0; i < n * n; ++i) {
    for (int k = 0; k < n; ++k) expected[i] += a[i / n * n + k] * b[k * n + i % n];
  }
  CUdeviceptr buffers[] = {upload(a), upload(b), allocate(n * n * sizeof(float))};
  void* arguments[] = {&buffers[0], &buffers[1], &buffers[2], &n};
  ASSERT_OK(
      cuLaunchKernel(function("tiled_product"), 3, 3, 1, 8, 8, 1, 0, nullptr, arguments, nullptr));
  EXPECT_EQ(download<float>(buffers[2], n * n), expected);
}

TEST_P(CpuKernel, VolatileAccessesKeepAWarpInStep) {
  const auto in = random_values<int>(3 * 256 * 4, -1000, 1000);
  const CUdeviceptr total = upload<int>({0});
  ASSERT_OK(launch(function("lockstep_sum"), {3, 256, 256 * sizeof(int)}, upload(in), total));
  EXPECT_EQ(download<int>(total, 1)[0], std::accumulate(in.begin(), in.end(), 0));
}

TEST_P(CpuKernel, WarpOperations) {
  const auto in = random_values<int>(64, 0, 1000);
  std::vector<int> expected;
  for (int t = 0; t < 64; ++t) {
    const int* warp = &in[t / 32 * 32];
    const int lane = t % 32;
    int odd = 0;
    int alike = 0;
    for (int other = 0; other < 32; ++other) {
      odd |= (warp[other] & 1) << other;
      alike |= (warp[other] % 3 == in[t] % 3 ? 1 : 0) << other;
    }
    expected.insert(
        expected.end(),
        {std::accumulate(warp, warp + lane + 1, 0), in[t % 8 < 5 ? t + 3 : t], in[t ^ 5],
         in[t / 16 * 16 + 2], odd, in[t] % 2 != 0 ? warp[__builtin_ctz(odd)] : 1, alike,
         static_cast<int>(std::count_if(in.begin(), in.end(), [](int x) { return x % 5 == 0; }))});
  }
  const CUdeviceptr out = allocate(expected.size() * sizeof(int));
  ASSERT_OK(launch(function("warps"), {1, 64}, upload(in), out));
  EXPECT_EQ(download<int>(out, expected.size()), expected);
}

TEST_P(CpuKernel, AtomicsAndASpinLock) {
  const auto in = random_values<int>(120, -1000, 1000);
  std::vector<int> expected_bins(16);
  const CUdeviceptr bins = upload(expected_bins);
  const CUdeviceptr extremes = upload<int>({0, 0, 0, 0});
  const CUdeviceptr total = upload<double>({0});
  ASSERT_OK(launch(function("atomics"), {3, 40}, upload(in), bins, extremes, total));
  for (const int value : in) ++expected_bins[value & 15];
  const auto [least, most] = std::minmax_element(in.begin(), in.end());
  EXPECT_EQ(download<int>(bins, 16), expected_bins);
  EXPECT_EQ(download<int>(extremes, 4), (std::vector{*least, *most, 0, 120}));
  EXPECT_EQ(download<double>(total, 1)[0], std::accumulate(in.begin(), in.end(), 0));
}

TEST_P(CpuKernel, CallsAndStructParameters) {
  const portable::Mixed mixed{7, 2.0, {-100, 200, 300}, 1LL << 40};
  std::vector<long long> fibonacci{0, 1};
  std::vector<long long> expected;
  for (int t = 0; t < 12; ++t) {
    fibonacci.push_back(fibonacci[t] + fibonacci[t + 1]);
    expected.push_back(5 + (t % 2 == 0 ? fibonacci[t + 1] : (t + 1) * (t + 1)) +
                       (mixed.offsets[t % 3] + 7) * 2 + mixed.bias);
  }
  const CUdeviceptr out = allocate(12 * sizeof(long long));
  ASSERT_OK(launch(function("calls"), {1, 12}, char{5}, mixed, out));
  EXPECT_EQ(download<long long>(out, 12), expected);

  std::size_t offset = 0;
  std::size_t size = 0;
  EXPECT_OK(cuFuncGetParamInfo(function("calls"), 1, &offset, &size));
  EXPECT_EQ(offset, alignof(portable::Mixed));
  EXPECT_EQ(size, sizeof mixed);
  EXPECT_EQ(cuFuncGetParamInfo(function("calls"), 3, &offset, &size), CUDA_ERROR_INVALID_VALUE);
}

TEST_P(CpuKernel, ModuleVariables) {
  CUdeviceptr table = 0;
  CUdeviceptr factors = 0;
  std::size_t size = 0;
  ASSERT_OK(cuModuleGetGlobal_v2(&factors, nullptr, module, "factors"));
  ASSERT_OK(cuModuleGetGlobal_v2(&table, &size, module, "table"));
  EXPECT_EQ(size, 16);
  const float replacement = 4;
  ASSERT_OK(cuMemcpyHtoD_v2(factors + 4, &replacement, 4));
  const CUdeviceptr out = allocate(8);
  ASSERT_OK(launch(function("variables"), {1, 2}, out));
  EXPECT_EQ(download<float>(out, 2), (std::vector<float>{20 * 1.5, 30 * 4}));
  EXPECT_EQ(download<int>(table, 4), (std::vector{10, 20, 30, 2}));
  EXPECT_EQ(cuMemFree_v2(table), CUDA_ERROR_INVALID_VALUE);
}

TEST_P(CpuKernel, AFailedAssertionFaults) {
  ASSERT_OK(launch(function("asserts"), {}, 1));
  EXPECT_OK(cuCtxSynchronize());
  ASSERT_OK(launch(function("asserts"), {}, 0));
  EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_ASSERT);
}

TEST_P(CpuKernel, PrintfIsFlushedByASynchronisation) {
  testing::internal::CaptureStdout();
  EXPECT_OK(launch(function("prints"), {1, 2}, 41));
  EXPECT_OK(cuCtxSynchronize());
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "41\n41\n");
}

INSTANTIATE_TEST_SUITE_P(Images, CpuKernel,
                         testing::Values("sm_75.ptx", "sm_120.cubin", "debug.ptx"));

}  // namespace
}  // namespace rgpu::cpu
