#include "tests/cpu_device/fixture.hpp"

namespace rgpu::cpu {
namespace {

class CpuFault : public DeviceTest {
 protected:
  CUresult outcome_of(const std::string& body, unsigned threads = 1) {
    TearDown();
    SetUp();
    EXPECT_OK(launch(kernel_of(body), {1, threads}, allocate(512)));
    return cuCtxSynchronize();
  }
};

TEST_F(CpuFault, EachKindHasItsCode) {
  EXPECT_OK(outcome_of("st.u32 [p+508], 1;"));
  EXPECT_EQ(outcome_of("st.u32 [p+512], 1;"), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_EQ(outcome_of("ld.global.u32 r0, [0];"), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_EQ(outcome_of(".shared .u32 s[4]; st.shared.u32 [s+16], 1;"), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_EQ(outcome_of(".local .u32 l; st.local.u32 [l+4], 1;"), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_EQ(outcome_of("ld.v2.u32 {r0, r1}, [p+4];"), CUDA_ERROR_MISALIGNED_ADDRESS);
  EXPECT_EQ(outcome_of("call p, ();"), CUDA_ERROR_INVALID_PC);
  EXPECT_EQ(outcome_of("trap;"), CUDA_ERROR_LAUNCH_FAILED);
  EXPECT_EQ(outcome_of("mov.u32 r0, %warpid; bar.sync r0;", 64), CUDA_ERROR_LAUNCH_FAILED);
}

TEST_F(CpuFault, EndlessRecursionFaults) {
  const std::string ptx =
      kPtxHeader + std::string(".func f() { call f; } .entry k(.param .u32 x) { call f; }");
  ASSERT_OK(cuModuleLoadData(&module, ptx.c_str()));
  ASSERT_OK(launch(function("k"), {}, 0));
  EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
}

TEST_F(CpuFault, PageableMemoryIsOutOfAKernelsReach) {
  unsigned word = 0;
  ASSERT_OK(launch(kernel_of("st.u32 [p], 1;"), {}, &word));
  EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_EQ(word, 0);
}

TEST_F(CpuFault, SticksToItsContextAndDropsLaterWork) {
  const auto trap = kernel_of("trap;");
  unsigned* word = pinned_words(1);
  *word = 0;
  CUresult seen = CUDA_SUCCESS;
  Gate gate(nullptr);
  ASSERT_OK(launch(trap, {}, CUdeviceptr{}));
  ASSERT_OK(cuStreamWriteValue32_v2(nullptr, address_of(word), 1, 0));
  ASSERT_OK(cuLaunchHostFunc(
      nullptr, [](void* data) { *static_cast<unsigned*>(data) = 2; }, word));
  ASSERT_OK(cuStreamAddCallback(
      nullptr,
      [](CUstream, CUresult status, void* data) { *static_cast<CUresult*>(data) = status; }, &seen,
      0));
  gate.open();
  EXPECT_EQ(cuStreamSynchronize(nullptr), CUDA_ERROR_LAUNCH_FAILED);
  EXPECT_EQ(seen, CUDA_ERROR_LAUNCH_FAILED);
  EXPECT_EQ(*word, 0);
  CUdeviceptr address = 0;
  EXPECT_EQ(cuMemAlloc_v2(&address, 1), CUDA_ERROR_LAUNCH_FAILED);

  CUcontext other = nullptr;
  ASSERT_OK(cuCtxCreate_v2(&other, 0, 0));
  EXPECT_OK(cuMemAlloc_v2(&address, 1));
  EXPECT_OK(cuCtxDestroy_v2(other));
}

TEST_F(CpuFault, StopsKernelsOnOtherStreams) {
  const auto endless = kernel_of("again: bra again;");
  const auto trap = kernel_of("trap;");
  ASSERT_OK(launch(endless, {.stream = new_stream()}, CUdeviceptr{}));
  ASSERT_OK(launch(trap, {.stream = new_stream()}, CUdeviceptr{}));
  EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_LAUNCH_FAILED);
}

}  // namespace
}  // namespace rgpu::cpu
