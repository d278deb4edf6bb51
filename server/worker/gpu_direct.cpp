#include "server/worker/gpu_direct.hpp"

#include <cerrno>

#include "proto/errors.hpp"
#include "proto/fd.hpp"
#include "server/log.hpp"
#include "server/settings.hpp"

namespace rgpu::worker {
namespace {

void log_staging(const std::string& no_dma_buf, const std::string& no_peermem) {
  log::info("GPUDirect is not used, so copies are staged through pinned memory: ", no_dma_buf,
            no_peermem == no_dma_buf ? "" : "; " + no_peermem);
}

}  // namespace

GpuDirect::Means GpuDirect::survey(const Driver& driver) {
  auto attribute = [&](CUdevice_attribute name) {
    CUdevice device = 0;
    int value = 0;
    if (driver.cuCtxGetDevice(&device) == CUDA_SUCCESS)
      driver.cuDeviceGetAttribute(&value, name, device);
    return value;
  };
  auto neither = [](const char* reason) { return Means{reason, reason}; };
  if (!allows_gpu_direct()) return neither("RGPU_GPUDIRECT is 0");

  Means means;
  if (attribute(CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED) == 0)
    means.no_dma_buf = "the GPU offers no dma-buf";
  if (attribute(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED) == 0) {
    means.no_peermem = "the GPU cannot be used through nvidia-peermem";
  }
  means.needs_flush = attribute(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING) <
                      CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER;
  if (!means.none() && means.needs_flush &&
      (attribute(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS) &
       CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST) == 0) {
    return neither("the GPU neither orders a card's writes nor can flush them");
  }
  return means;
}

// The registration keeps the dma-buf alive.
std::unique_ptr<verbs::Registration> GpuDirect::by_dma_buf(const Driver& driver, Bytes pages,
                                                           std::string& why_not) {
  int number = -1;
  if (const CUresult result = driver.cuMemGetHandleForAddressRange(
          &number, name_of(pages.data()), pages.size(), CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0)) {
    why_not = text("the driver exports no dma-buf (", error_name(result), ")");
    return nullptr;
  }
  const Fd file(number);
  auto registration = card_.try_register_dma_buf(file.get(), pages);
  if (!registration) why_not = text("the RDMA device takes no dma-buf (", errno_text(errno), ")");
  return registration;
}

// Once a means has worked, a failure is taken for want of room, and not held against it.
std::unique_ptr<verbs::Registration> GpuDirect::register_window(const Driver& driver, Means& means,
                                                                Bytes pages) {
  const bool tries_dma_buf = means.no_dma_buf.empty();
  std::string no_dma_buf = means.no_dma_buf;
  std::string no_peermem = means.no_peermem;
  auto registration = tries_dma_buf ? by_dma_buf(driver, pages, no_dma_buf) : nullptr;
  if (!registration && no_peermem.empty() && !(means.proved && tries_dma_buf)) {
    registration = card_.try_register(pages, IBV_ACCESS_LOCAL_WRITE);
    if (!registration) {
      no_peermem = text("the RDMA device cannot register GPU memory (", errno_text(errno),
                        "), which needs the nvidia-peermem module");
    }
  }
  if (means.proved) {
    if (!registration && !std::exchange(means.told_full, true)) {
      log::info("GPUDirect has no room for more of the GPU's memory, so the rest is staged");
    }
    return registration;
  }
  means.no_dma_buf = no_dma_buf;
  means.no_peermem = no_peermem;
  means.proved = registration != nullptr;
  if (!registration) {
    log_staging(no_dma_buf, no_peermem);
  } else if (no_dma_buf.empty()) {
    log::info("GPUDirect uses dma-buf");
  } else {
    log::info("GPUDirect uses nvidia-peermem, because ", no_dma_buf);
  }
  return registration;
}

std::shared_ptr<const GpuDirect::Window> GpuDirect::window_at(const Driver& driver, Name context,
                                                              CUdeviceptr address) {
  const std::lock_guard lock(mutex_);
  const auto [place, first_use] = means_.try_emplace(context);
  Means& means = place->second;
  if (first_use && (means = survey(driver)).none()) log_staging(means.no_dma_buf, means.no_peermem);
  if (means.none()) return nullptr;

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
    const unsigned on = 1;
    driver.cuPointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, base);
  }

  const CUdeviceptr first = base + (address - base) / kWindowBytes * kWindowBytes;
  const auto [known, fresh] = allocation.windows.try_emplace(first);
  if (fresh) {
    const CUdeviceptr end = std::min<CUdeviceptr>(first + kWindowBytes, base + size);
    const Bytes pages =
        bytes_at(reinterpret_cast<void*>(page_floor(first)), page_ceiling(end) - page_floor(first));
    if (auto registration = register_window(driver, means, pages)) {
      known->second =
          std::make_shared<Window>(Window{end, std::move(registration), means.needs_flush});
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

void GpuDirect::forget(Name context) {
  const std::lock_guard lock(mutex_);
  means_.erase(context);
  std::erase_if(allocations_,
                [context](const auto& entry) { return entry.second.context == context; });
}

}  // namespace rgpu::worker
