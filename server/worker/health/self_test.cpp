#include "server/worker/health/self_test.hpp"

#include <sys/mman.h>

#include <atomic>
#include <cstdio>
#include <numeric>

#include "proto/base/fd.hpp"
#include "proto/base/mapping.hpp"
#include "proto/base/number.hpp"
#include "proto/base/process.hpp"
#include "proto/wire/handle_kind.hpp"
#include "proto/wire/low_addresses.hpp"
#include "server/worker/config.hpp"
#include "server/worker/health/report.hpp"
#include "server/worker/memory/address_window.hpp"

namespace rgpu::worker {
namespace {

// The first parameter of `mix` is aligned so that the driver does not put it at offset 0.
constexpr const char* kKernels = R"(.version 6.0
.target sm_50
.address_size 64
.extern .func (.param .b32 count) vprintf(.param .b64 format, .param .b64 values);
.global .align 1 .b8 word[4] = {111, 107, 10, 0};
.visible .entry say() {
  .reg .b64 %rd<2>;
  .param .b64 format;
  .param .b64 values;
  .param .b32 count;
  cvta.global.u64 %rd1, word;
  st.param.b64 [format], %rd1;
  st.param.b64 [values], 0;
  call.uni (count), vprintf, (format, values);
  ret;
}
.visible .entry mix(.param .align 64 .b8 factor[64], .param .u64 words) {
  .reg .b32 %r<7>;
  .reg .b64 %rd<4>;
  ld.param.u32 %r6, [factor];
  ld.param.u64 %rd1, [words];
  cvta.to.global.u64 %rd1, %rd1;
  mov.u32 %r1, %ctaid.x;
  mov.u32 %r2, %ntid.x;
  mov.u32 %r3, %tid.x;
  mad.lo.u32 %r4, %r1, %r2, %r3;
  mul.wide.u32 %rd2, %r4, 4;
  add.u64 %rd3, %rd1, %rd2;
  ld.global.u32 %r5, [%rd3];
  mad.lo.u32 %r5, %r5, %r6, %r4;
  st.global.u32 [%rd3], %r5;
  ret;
})";

constexpr unsigned kBlocks = 64;
constexpr unsigned kThreads = 256;
constexpr std::size_t kWords = std::size_t{kBlocks} * kThreads;
constexpr std::size_t kBytes = kWords * sizeof(std::uint32_t);
constexpr unsigned kMapped = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP;

class SelfTest {
 public:
  explicit SelfTest(const Driver& driver) : driver_(driver), window_(find_window()) {}

  std::string run() {
    check_modes();
    CUcontext context = nullptr;
    require(driver_.cuDevicePrimaryCtxRetain(&context, 0), "cuDevicePrimaryCtxRetain");
    require(driver_.cuCtxSetCurrent(context), "cuCtxSetCurrent");
    require(driver_.cuMemAlloc_v2(&memory_, kBytes), "cuMemAlloc");
    require(driver_.cuModuleLoadData(&module_, kKernels), "cuModuleLoadData");
    check_kernel();
    check_flags();
    check_shared_memory();
    check_addresses();
    check_printf();
    return findings_;
  }

 private:
  void note_unless(bool holds, std::string_view finding) {
    if (!holds) findings_ += text(finding, "\n");
  }

  void launch(const char* name, unsigned blocks, unsigned threads, void** parameters) const {
    CUfunction kernel = nullptr;
    require(driver_.cuModuleGetFunction(&kernel, module_, name), "cuModuleGetFunction");
    require(driver_.cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0, nullptr, parameters,
                                   nullptr),
            "cuLaunchKernel");
  }

  void check_modes() {
    auto value = [&](CUdevice_attribute name) { return attribute_of(driver_, 0, name); };
    if (value(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE) == CU_COMPUTEMODE_PROHIBITED)
      throw std::runtime_error("its compute mode prohibits contexts; see nvidia-smi -c");
    note_unless(value(CU_DEVICE_ATTRIBUTE_MPS_ENABLED) == 0,
                "MPS is on. It serves one user at a time, so tenants wait for each other, and one "
                "program's fault ends the others");
    note_unless(value(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS) != 0,
                "the host may not touch managed memory while a kernel runs, so that is not served");
  }

  void check_kernel() {
    constexpr std::uint32_t kFirst = 0x9e3779b9;
    std::array<std::uint32_t, 16> factor{40503};
    std::vector<std::uint32_t> words(kWords);
    std::iota(words.begin(), words.end(), kFirst);
    require(driver_.cuMemcpyHtoD_v2(memory_, words.data(), kBytes), "cuMemcpyHtoD");
    launch("mix", kBlocks, kThreads, std::array<void*, 2>{&factor, &memory_}.data());
    require(driver_.cuMemcpyDtoH_v2(words.data(), memory_, kBytes), "cuMemcpyDtoH");
    for (std::uint32_t i = 0; i < kWords; ++i) {
      if (words[i] != (kFirst + i) * factor[0] + i)
        throw std::runtime_error("a kernel gave a wrong result");
    }
  }

  // As staging memory is used. A flag that never comes is caught by rgpud's time limit.
  void check_flags() {
    constexpr std::uint32_t kRounds = 64;
    auto* words = reinterpret_cast<std::uint32_t*>(staging_.data());
    CUdeviceptr seen = 0;
    require(driver_.cuMemHostRegister_v2(words, staging_.size(), kMapped), "cuMemHostRegister");
    require(driver_.cuMemHostGetDevicePointer_v2(&seen, words, 0), "cuMemHostGetDevicePointer");
    note_unless(seen == id_of(words),
                "registered memory has another address on the device, so kernels cannot use a "
                "program's pinned memory");
    bool is_ordered = true;
    for (std::uint32_t round = 1; round <= kRounds && is_ordered; ++round) {
      require(driver_.cuMemsetD32Async(memory_, round, kWords, nullptr), "cuMemsetD32Async");
      require(driver_.cuMemcpyDtoHAsync_v2(words, memory_, kBytes, nullptr), "cuMemcpyDtoHAsync");
      is_ordered =
          driver_.cuStreamWriteValue32_v2(nullptr, seen + kBytes, round, 0) == CUDA_SUCCESS;
      while (is_ordered && std::atomic_ref(words[kWords]).load(std::memory_order_acquire) != round)
        sched_yield();
      is_ordered = is_ordered && words[0] == round && words[kWords - 1] == round;
    }
    require(driver_.cuCtxSynchronize(), "cuCtxSynchronize");
    note_unless(is_ordered, kEarlyFlagFinding);
  }

  void check_shared_memory() {
    const Fd file(memfd_create("rgpu-self-test", MFD_CLOEXEC));
    const Mapping shared =
        ftruncate(file.get(), kBytes) == 0 ? Mapping::shared(file.get(), 0, kBytes) : Mapping();
    note_unless(driver_.cuMemHostRegister_v2(shared.data(), kBytes, kMapped) == CUDA_SUCCESS &&
                    driver_.cuMemHostUnregister(shared.data()) == CUDA_SUCCESS,
                "the driver cannot register shared memory, so clients on this host have theirs "
                "copied, which is slower");
  }

  // A driver that lacks a way of allocating leaves its address 0.
  void check_addresses() {
    constexpr std::size_t kLargeReservation = std::size_t{32} << 30;
    std::array<CUdeviceptr, 3> addresses{memory_};
    driver_.cuMemAllocAsync(&addresses[1], kBytes, nullptr);
    driver_.cuMemAddressReserve(&addresses[2], kLargeReservation, 0, 0, 0);
    const auto stray = std::ranges::find_if(addresses, [&](CUdeviceptr address) {
      return address != 0 && address - window_.base >= window_.size &&
             (address < kLowStart || address >= kLowEnd);
    });
    if (stray == addresses.end()) return;
    note_unless(false, text("the device address ", hex(*stray), " is outside those that clients ",
                            "reserve, so an allocation fails if its program has memory there"));
  }

  void check_printf() {
    const Fd file(memfd_create("rgpu-self-test", MFD_CLOEXEC));
    const Fd saved(dup(STDOUT_FILENO));
    dup2(file.get(), STDOUT_FILENO);
    const auto restore = [&](std::FILE* stream) {
      std::fflush(stream);
      dup2(saved.get(), STDOUT_FILENO);
    };
    {
      const std::unique_ptr<std::FILE, decltype(restore)> redirected(stdout, restore);
      launch("say", 1, 1, nullptr);
      require(driver_.cuCtxSynchronize(), "cuCtxSynchronize");
    }
    lseek(file.get(), 0, SEEK_SET);
    note_unless(read_text(file) == "ok\n",
                "the driver does not write kernels' printf to stdout, so programs will not see it");
  }

  const Driver& driver_;
  const rgpuWindow window_;
  const Mapping staging_ = Mapping::anonymous(kBytes + kPageBytes);
  CUdeviceptr memory_ = 0;
  CUmodule module_ = nullptr;
  std::string findings_;
};

}  // namespace

int self_test(const std::string& driver_path, const std::string& user) {
  return report([&] {
    map_away_from_launchers();
    if (user != "0") {
      become_tenant(driver_path, leading_number<std::uint32_t>(user).value());
      give_up_privileges();
    }
    const Driver driver(driver_path);
    const std::string as_tenant =
        text("as user ", user, ", who like every tenant must be able to open /dev/nvidia*, cuInit");
    require(driver.cuInit(0), user != "0" ? as_tenant.c_str() : "cuInit");
    return SelfTest(driver).run();
  });
}

}  // namespace rgpu::worker
