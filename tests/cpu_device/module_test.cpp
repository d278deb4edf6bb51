// Images, their errors, and what a launch accepts.
#include <array>
#include <cstring>
#include <random>

#include "tests/cpu_device/fixture.hpp"

namespace rgpu::cpu {
namespace {

using testing::internal::CaptureStderr;
using testing::internal::GetCapturedStderr;

class CpuModule : public DeviceTest {
 protected:
  void expect_fill_works() {
    const CUdeviceptr out = allocate(12);
    ASSERT_OK(launch(function("fill"), {1, 3}, out));
    EXPECT_EQ(download<unsigned>(out, 3), (std::vector<unsigned>{1, 4, 7}));
  }

  CUresult load_with_log(const std::string& image) {
    std::array names{CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    log.assign(200, 'x');
    std::array<void*, 2> values{log.data(), reinterpret_cast<void*>(log.size())};
    const CUresult result =
        cuModuleLoadDataEx(&module, image.c_str(), 2, names.data(), values.data());
    log.resize(reinterpret_cast<std::size_t>(values[1]));
    return result;
  }

  std::string log;
};

TEST_F(CpuModule, LoadsEveryKindOfFatbin) {
  constexpr std::size_t kFirstEntryFlags = 16 + 40;
  const std::pair<const char*, int> kinds[] = {{"plain.fatbin", 0},
                                               {"zstd.fatbin", 0x8000},
                                               {"lz4.fatbin", 0x2000},
                                               {"lineinfo.fatbin", -1}};
  for (const auto& [name, compression] : kinds) {
    SCOPED_TRACE(name);
    const std::string image = read_image(name);
    ASSERT_FALSE(image.empty());
    int flags = 0;
    std::memcpy(&flags, &image[kFirstEntryFlags], sizeof flags);
    EXPECT_TRUE(compression < 0 || (flags & 0xA000) == compression);
    ASSERT_OK(cuModuleLoadData(&module, image.data()));
    expect_fill_works();
    const struct {
      std::uint32_t magic, version;
      const void *fatbin, *unused;
    } wrapper{0x466243B1, 1, image.data(), nullptr};
    ASSERT_OK(cuModuleLoadFatBinary(&module, &wrapper));
    expect_fill_works();
  }
}

TEST_F(CpuModule, AnEntryThatClaimsMoreThanItCanHoldIsRefused) {
  constexpr std::size_t kFirstEntryPlainSize = 16 + 56;
  constexpr std::uint64_t kClaim = 1 << 29;
  for (const char* name : {"zstd.fatbin", "lz4.fatbin"}) {
    std::string image = read_image(name);
    ASSERT_FALSE(image.empty());
    std::memcpy(&image[kFirstEntryPlainSize], &kClaim, sizeof kClaim);
    EXPECT_EQ(load_with_log(image), CUDA_ERROR_INVALID_IMAGE) << name;
    EXPECT_NE(log.find("claims more bytes"), std::string::npos) << log;
  }
}

TEST_F(CpuModule, AnImageWithoutPtxGetsTheRemedy) {
  for (const char* name : {"no_ptx.cubin", "no_ptx.fatbin"}) {
    const std::string image = read_image(name);
    ASSERT_FALSE(image.empty());
    EXPECT_EQ(load_with_log(image), CUDA_ERROR_NO_BINARY_FOR_GPU);
    EXPECT_NE(log.find("-lineinfo"), std::string::npos);
  }
}

TEST_F(CpuModule, BadTextFailsAtLoad) {
  EXPECT_EQ(load_with_log("hello"), CUDA_ERROR_INVALID_IMAGE);
  EXPECT_EQ(load_with_log(""), CUDA_ERROR_INVALID_IMAGE);
  for (const char* body :
       {"ret }", "bra nowhere; }", "mov.u32 r, 1; }", ".reg .u32 r; add.u32 r, r; }",
        ".reg .u32 r<2>; mov.u32 r2, 1; }", "ret;", "/* }"}) {
    EXPECT_EQ(load_with_log(kPtxHeader + std::string(".entry k() { ") + body),
              CUDA_ERROR_INVALID_PTX)
        << body;
    EXPECT_TRUE(log.starts_with("line 4: ")) << log;
  }
  EXPECT_EQ(cuModuleLoad(&module, image_path("absent").c_str()), CUDA_ERROR_FILE_NOT_FOUND);
}

TEST_F(CpuModule, DamagedPtxLoadsOrFailsCleanly) {
  const std::string ptx = read_image("sm_75.ptx");
  ASSERT_FALSE(ptx.empty());
  std::size_t before = 0;
  std::size_t after = 0;
  std::size_t total = 0;
  ASSERT_OK(cuMemGetInfo_v2(&before, &total));
  std::mt19937 random(1);
  for (int round = 0; round < 100; ++round) {
    std::string damaged = ptx;
    damaged.replace(random() % ptx.size(), random() % 12, ptx, random() % ptx.size(),
                    random() % 12);
    const CUresult result = load_with_log(damaged);
    ASSERT_EQ(result == CUDA_SUCCESS, log.empty());
    if (result == CUDA_SUCCESS) {
      ASSERT_OK(cuModuleUnload(module));
    }
  }
  ASSERT_OK(cuMemGetInfo_v2(&after, &total));
  EXPECT_EQ(after, before);
}

TEST_F(CpuModule, AnUnknownInstructionIsRefusedByName) {
  for (const std::string opcode : {"wgmma.fence", "add.novel.u32", "frobnicate.b32"}) {
    const auto kernel = kernel_of(opcode + " r0, r1, r2;");
    CaptureStderr();
    EXPECT_EQ(launch(kernel, {}, CUdeviceptr{}), CUDA_ERROR_NOT_SUPPORTED);
    EXPECT_NE(GetCapturedStderr().find(opcode), std::string::npos);
  }
  EXPECT_OK(cuCtxSynchronize());
}

TEST_F(CpuModule, PtxThatIsTooNewNamesBothVersions) {
  CaptureStderr();
  EXPECT_EQ(cuModuleLoadData(&module, ".version 99.1\n.target sm_75\n"),
            CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
  EXPECT_NE(GetCapturedStderr().find("99.1, and the newest known is 9."), std::string::npos);
}

TEST_F(CpuModule, UnloadingEndsItsFunctions) {
  const auto kernel = kernel_of("");
  CUfunction listed = nullptr;
  CUmodule owner = nullptr;
  const char* name = nullptr;
  EXPECT_OK(cuModuleEnumerateFunctions(&listed, 1, module));
  EXPECT_OK(cuFuncGetModule(&owner, kernel));
  ASSERT_OK(cuFuncGetName(&name, kernel));
  EXPECT_EQ(listed, kernel);
  EXPECT_EQ(owner, module);
  EXPECT_STREQ(name, "k");
  EXPECT_EQ(cuModuleGetFunction(&listed, module, "other"), CUDA_ERROR_NOT_FOUND);
  ASSERT_OK(cuModuleUnload(module));
  EXPECT_EQ(launch(kernel, {}, CUdeviceptr{}), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(cuModuleUnload(module), CUDA_ERROR_INVALID_HANDLE);
}

TEST_F(CpuModule, LaunchShapesHaveLimits) {
  const auto kernel = kernel_of(".shared .b8 s[1024]; st.shared.u8 [s], 1;");
  auto attempt = [&](Shape shape) { return launch(kernel, shape, CUdeviceptr{}); };
  EXPECT_OK(attempt({1, 1024, 47 * 1024}));
  EXPECT_EQ(attempt({0, 1}), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(attempt({1, 1025}), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(attempt({1, 1, 47 * 1024 + 1}), CUDA_ERROR_INVALID_VALUE);
  constexpr auto kDynamic = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
  EXPECT_EQ(cuFuncSetAttribute(kernel, kDynamic, 99 * 1024), CUDA_ERROR_INVALID_VALUE);
  EXPECT_OK(cuFuncSetAttribute(kernel, kDynamic, 98 * 1024));
  EXPECT_OK(attempt({1, 1, 98 * 1024}));
  int blocks = 0;
  EXPECT_OK(cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, 256, 0));
  EXPECT_EQ(blocks, 6);
  EXPECT_OK(cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, 256, 40 * 1024));
  EXPECT_EQ(blocks, 2);
}

TEST_F(CpuModule, ParametersMayComeInOneBuffer) {
  const auto kernel = kernel_of("st.u32 [p], 7;");
  CUdeviceptr out = allocate(4);
  std::size_t size = sizeof out;
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &out, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                   CU_LAUNCH_PARAM_END};
  auto attempt = [&](void** each, void** packed) {
    return cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, each, packed);
  };
  ASSERT_OK(attempt(nullptr, extra));
  EXPECT_EQ(download<unsigned>(out, 1)[0], 7);
  EXPECT_EQ(attempt(nullptr, nullptr), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(attempt(&extra[1], extra), CUDA_ERROR_INVALID_VALUE);
  size = 4;
  EXPECT_EQ(attempt(nullptr, extra), CUDA_ERROR_INVALID_VALUE);
}

}  // namespace
}  // namespace rgpu::cpu
