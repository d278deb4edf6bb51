#include "server/worker/link/gpu_direct.hpp"

#include <cerrno>

#include "proto/api/driver/errors.hpp"
#include "proto/base/fd.hpp"
#include "server/common/log.hpp"
#include "server/common/settings.hpp"
#include "server/worker/link/gpu_direct_proof.hpp"
#include "server/worker/share/meter.hpp"

namespace rgpu::worker {
namespace {

void set_sync_memops(const Driver& driver, CUdeviceptr base) {
  const unsigned on = 1;
  driver.cuPointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, base);
}

}  // namespace

// The registration keeps a dma-buf alive.
std::unique_ptr<verbs::Registration> GpuDirect::register_range(const Driver& driver, Means means,
                                                               CUdeviceptr start, CUdeviceptr end,
                                                               std::string& why_not) {
  const Bytes pages =
      bytes_at(reinterpret_cast<void*>(page_floor(start)), page_ceiling(end) - page_floor(start));
  if (means == Means::kPeermem) {
    auto registration = card_.try_register(pages, IBV_ACCESS_LOCAL_WRITE);
    if (!registration) {
      why_not = text("the RDMA device cannot register GPU memory (", errno_text(errno),
                     "), which needs the nvidia-peermem module");
    }
    return registration;
  }
  int number = -1;
  if (const CUresult result =
          driver.cuMemGetHandleForAddressRange(&number, address_of(pages.data()), pages.size(),
                                               CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0)) {
    why_not = text("the driver exports no dma-buf (", error_name(result), ")");
    return nullptr;
  }
  const Fd file(number);
  auto registration = card_.try_register_dma_buf(file.get(), pages);
  if (!registration) why_not = text("the RDMA device takes no dma-buf (", errno_text(errno), ")");
  return registration;
}

// Returns why it does not work, or nothing.
std::string GpuDirect::try_means(const Driver& driver, const Gpu& gpu) {
  constexpr std::size_t kProofBytes = 16 << 10;
  CUdeviceptr base = 0;
  if (const CUresult result = driver.cuMemAlloc_v2(&base, kProofBytes))
    return text("there is no memory for its test (", error_name(result), ")");
  set_sync_memops(driver, base);
  std::string why_not;
  if (const auto window = register_range(driver, gpu.means, base, base + kProofBytes, why_not)) {
    const ibv_sge memory = window->entry(bytes_at(reinterpret_cast<void*>(base), kProofBytes));
    if (const auto fault = test_gpu_direct(driver, card_, path_, memory, gpu.needs_flush);
        !fault.empty()) {
      why_not = text("a test of ", gpu.means == Means::kDmaBuf ? "dma-buf" : "nvidia-peermem",
                     " failed (", fault, "), so check ACS and the IOMMU");
    }
  }
  driver.cuMemFree_v2(base);
  return why_not;
}

GpuDirect::Gpu GpuDirect::survey(const Driver& driver, CUdevice device) {
  const auto attribute = [&](CUdevice_attribute name) {
    int value = 0;
    driver.cuDeviceGetAttribute(&value, name, device);
    return value;
  };
  const auto staged = [](const std::string& reason) {
    log::info("GPUDirect is not used, so copies are staged through pinned memory: ", reason);
    return Gpu{};
  };
  if (!allows_gpu_direct()) return staged("RGPU_GPUDIRECT is 0");

  const bool has_dma_buf = attribute(CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED) != 0;
  const bool has_peermem = attribute(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED) != 0;
  Gpu gpu{.means = Means::kDmaBuf,
          .needs_flush = attribute(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING) <
                         CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER};
  if ((has_dma_buf || has_peermem) && gpu.needs_flush &&
      (attribute(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS) &
       CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST) == 0) {
    return staged("the GPU neither orders a card's writes nor can flush them");
  }
  const std::string no_dma_buf = has_dma_buf ? try_means(driver, gpu) : "the GPU offers no dma-buf";
  if (no_dma_buf.empty()) {
    log::info("GPUDirect uses dma-buf");
    return gpu;
  }
  gpu.means = Means::kPeermem;
  const std::string no_peermem =
      has_peermem ? try_means(driver, gpu) : "the GPU cannot be used through nvidia-peermem";
  if (!no_peermem.empty()) return staged(text(no_dma_buf, "; ", no_peermem));
  log::info("GPUDirect uses nvidia-peermem, because ", no_dma_buf);
  return gpu;
}

// The test's memory is not counted against the share, which may be full.
void GpuDirect::choose_means() {
  const Driver& driver = meter::real();
  CUdevice device = 0;
  if (driver.cuCtxGetDevice(&device) != CUDA_SUCCESS) return;
  std::unique_lock lock(mutex_);
  if (has_given_up_ || !gpus_.try_emplace(device).second) return;
  lock.unlock();
  const Gpu gpu = survey(driver, device);
  lock.lock();
  gpus_[device] = gpu;
}

void GpuDirect::give_up(std::string_view cause) {
  const std::lock_guard lock(mutex_);
  allocations_.clear();
  if (std::exchange(has_given_up_, true)) return;
  log::warn("GPUDirect is given up, so copies are staged through pinned memory: ", cause);
}

std::shared_ptr<const GpuDirect::Window> GpuDirect::window_at(const Driver& driver,
                                                              HandleId context,
                                                              CUdeviceptr address) {
  const std::lock_guard lock(mutex_);
  CUdevice device = 0;
  if (has_given_up_ || driver.cuCtxGetDevice(&device) != CUDA_SUCCESS) return nullptr;
  const auto found = gpus_.find(device);
  if (found == gpus_.end() || found->second.means == Means::kNone) return nullptr;
  Gpu& gpu = found->second;

  // A flush covers only the current context's device.
  CUdeviceptr base = 0;
  std::size_t size = 0;
  unsigned long long id = 0;
  CUcontext owner = nullptr;
  CUcontext current = nullptr;
  if (driver.cuMemGetAddressRange_v2(&base, &size, address) != CUDA_SUCCESS ||
      driver.cuPointerGetAttribute(&id, CU_POINTER_ATTRIBUTE_BUFFER_ID, address) != CUDA_SUCCESS ||
      driver.cuPointerGetAttribute(&owner, CU_POINTER_ATTRIBUTE_CONTEXT, address) != CUDA_SUCCESS ||
      driver.cuCtxGetCurrent(&current) != CUDA_SUCCESS || owner != current) {
    return nullptr;
  }
  Allocation& allocation = allocations_[base];
  if (allocation.context != context || allocation.id != id) {
    allocation = {context, id, {}};
    set_sync_memops(driver, base);
  }

  const CUdeviceptr first = base + (address - base) / kWindowBytes * kWindowBytes;
  const auto [known, fresh] = allocation.windows.try_emplace(first);
  if (fresh) {
    const CUdeviceptr end = std::min<CUdeviceptr>(first + kWindowBytes, base + size);
    std::string why_not;
    if (auto registration = register_range(driver, gpu.means, first, end, why_not)) {
      known->second =
          std::make_shared<Window>(Window{end, std::move(registration), gpu.needs_flush});
    } else if (!std::exchange(gpu.told_full, true)) {
      // The means has worked, so this is taken for want of room.
      log::info("GPUDirect has no room for more of the GPU's memory, so the rest is staged");
    }
  }
  return known->second;
}

// Windows for which there was no room get another try.
void GpuDirect::forget_allocation(CUdeviceptr base) {
  const std::lock_guard lock(mutex_);
  if (allocations_.erase(base) == 0) return;
  for (auto& [other, allocation] : allocations_) {
    std::erase_if(allocation.windows, [](const auto& entry) { return !entry.second; });
  }
}

void GpuDirect::forget(HandleId context) {
  const std::lock_guard lock(mutex_);
  std::erase_if(allocations_,
                [context](const auto& entry) { return entry.second.context == context; });
}

}  // namespace rgpu::worker
