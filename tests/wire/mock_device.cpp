#include "tests/wire/mock_device.hpp"

#include <algorithm>
#include <cstring>
#include <memory>
#include <span>

#include "proto/wire/handle_kind.hpp"

namespace rgpu::test {
namespace {

template <class T, class Value>
CUresult give(T* out, Value value) {
  if (out == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *out = value;
  return CUDA_SUCCESS;
}

int attribute_of_device(CUdevice_attribute attribute) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
      return 32;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z:
      return 1024;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X:
      return INT32_MAX;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z:
      return UINT16_MAX;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return 9;
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
      return 1;
    default:
      return 0;
  }
}

void add_attributes(MockDriver& driver) {
  driver.by_default(cuDeviceGetCount, [](int* count) { return give(count, 1); });
  driver.by_default(cuDeviceGetAttribute, [](int* value, CUdevice_attribute attribute, CUdevice) {
    return give(value, attribute_of_device(attribute));
  });
}

void add_contexts(MockDriver& driver) {
  static thread_local CUcontext current;
  const auto retains = std::make_shared<std::atomic<int>>();
  driver.by_default(cuDevicePrimaryCtxRetain,
                    [retains, first = driver.fresh_handle()](CUcontext* context, CUdevice device) {
                      ++*retains;
                      return give(context, as_handle<CUcontext>(first + device));
                    });
  driver.by_default(cuDevicePrimaryCtxRelease_v2, [retains](CUdevice) {
    if (*retains == 0) return CUDA_ERROR_INVALID_CONTEXT;
    --*retains;
    return CUDA_SUCCESS;
  });
  driver.by_default(cuDevicePrimaryCtxReset_v2, [retains](CUdevice) { return give(&*retains, 0); });
  driver.by_default(cuDevicePrimaryCtxGetState, [retains](CUdevice, unsigned*, int* active) {
    return give(active, *retains != 0 ? 1 : 0);
  });
  driver.by_default(cuCtxSetCurrent, [](CUcontext context) { return give(&current, context); });
  driver.by_default(cuCtxGetCurrent, [](CUcontext* context) { return give(context, current); });
}

// What the device can address: its own blocks, and registered host memory.
class Memory {
 public:
  CUresult allocate(CUdeviceptr* made, CUdeviceptr address, std::size_t size) {
    const std::lock_guard lock(mutex_);
    blocks_[address].resize(size);
    return give(made, address);
  }

  CUresult free(CUdeviceptr address) {
    const std::lock_guard lock(mutex_);
    blocks_.erase(address);
    return CUDA_SUCCESS;
  }

  CUresult add_host(void* start, std::size_t size) {
    const std::lock_guard lock(mutex_);
    host_.emplace_back(static_cast<std::byte*>(start), size);
    return CUDA_SUCCESS;
  }

  // Calls `use` with the bytes, unless the device cannot address all of them.
  CUresult with(CUdeviceptr address, std::size_t size, const auto& use) {
    const std::lock_guard lock(mutex_);
    std::byte* bytes = find(address, size);
    if (bytes == nullptr) return CUDA_ERROR_INVALID_VALUE;
    use(bytes);
    return CUDA_SUCCESS;
  }

  CUresult read(void* to, CUdeviceptr from, std::size_t size) {
    return with(from, size, [&](std::byte* bytes) { std::memcpy(to, bytes, size); });
  }

  CUresult write(CUdeviceptr to, const void* from, std::size_t size) {
    return with(to, size, [&](std::byte* bytes) { std::memcpy(bytes, from, size); });
  }

 private:
  std::byte* find(CUdeviceptr address, std::size_t size) {
    auto holds = [&](CUdeviceptr start, std::size_t room) {
      return address - start <= room && size <= room - (address - start);
    };
    for (auto& [start, bytes] : blocks_) {
      if (holds(start, bytes.size())) return bytes.data() + (address - start);
    }
    for (const std::span<std::byte> bytes : host_) {
      if (holds(address_of(bytes.data()), bytes.size())) return as_handle<std::byte*>(address);
    }
    return nullptr;
  }

  std::mutex mutex_;
  std::map<CUdeviceptr, std::vector<std::byte>> blocks_;
  std::vector<std::span<std::byte>> host_;
};

void add_allocations(MockDriver& driver, const std::shared_ptr<Memory>& memory) {
  const auto allocate = [&driver, memory](CUdeviceptr* made, std::size_t size, auto...) {
    return memory->allocate(made, driver.fresh_address(size), size);
  };
  const auto free = [memory](CUdeviceptr address, auto...) { return memory->free(address); };
  driver.by_default(cuMemAlloc_v2, allocate);
  driver.by_default(cuMemAllocAsync, allocate);
  driver.by_default(cuMemFree_v2, free);
  driver.by_default(cuMemFreeAsync, free);
  driver.by_default(cuMemHostRegister_v2, [memory](void* start, std::size_t size, unsigned) {
    return memory->add_host(start, size);
  });
  driver.by_default(cuMemHostGetDevicePointer_v2, [](CUdeviceptr* address, void* host, unsigned) {
    return give(address, address_of(host));
  });
  driver.by_default(cuPointerGetAttribute, [memory](void* value, CUpointer_attribute attribute,
                                                    CUdeviceptr address) {
    return memory->with(address, 1, [&](const std::byte* bytes) {
      const CUmemorytype type =
          address_of(bytes) == address ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
      if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) std::memcpy(value, &type, sizeof type);
    });
  });
}

void add_streams(MockDriver& driver, const std::shared_ptr<Memory>& memory) {
  driver.by_default(cuMemcpyHtoDAsync_v2,
                    [memory](CUdeviceptr to, const void* from, std::size_t size, CUstream) {
                      return memory->write(to, from, size);
                    });
  driver.by_default(cuMemcpyDtoHAsync_v2,
                    [memory](void* to, CUdeviceptr from, std::size_t size, CUstream) {
                      return memory->read(to, from, size);
                    });
  driver.by_default(
      cuMemcpyDtoDAsync_v2, [memory](CUdeviceptr to, CUdeviceptr from, std::size_t size, CUstream) {
        std::vector<std::byte> bytes(size);
        const CUresult result = memory->read(bytes.data(), from, size);
        return result != CUDA_SUCCESS ? result : memory->write(to, bytes.data(), size);
      });
  const auto set = [memory](CUdeviceptr to, auto value, std::size_t count, CUstream) {
    return memory->write(to, std::vector(count, value).data(), count * sizeof value);
  };
  driver.by_default(cuMemsetD8Async, set);
  driver.by_default(cuMemsetD16Async, set);
  driver.by_default(cuMemsetD32Async, set);
  // Another thread of the worker reads this as a flag, without a lock.
  driver.by_default(cuStreamWriteValue32_v2,
                    [memory](CUstream, CUdeviceptr to, cuuint32_t value, unsigned) {
                      return memory->with(to, sizeof value, [&](std::byte* bytes) {
                        std::atomic_ref(*reinterpret_cast<cuuint32_t*>(bytes)).store(value);
                      });
                    });
  driver.by_default(cuLaunchHostFunc, [](CUstream, CUhostFn function, void* data) {
    function(data);
    return CUDA_SUCCESS;
  });
  driver.by_default(cuStreamAddCallback,
                    [](CUstream stream, CUstreamCallback callback, void* data, unsigned) {
                      callback(stream, CUDA_SUCCESS, data);
                      return CUDA_SUCCESS;
                    });
}

void add_kernels(MockDriver& driver) {
  const auto describe = [](auto, std::size_t index, std::size_t* offset, std::size_t* size) {
    if (index > 1) return CUDA_ERROR_INVALID_VALUE;
    give(size, index == 0 ? sizeof(CUdeviceptr) : sizeof(std::uint32_t));
    return give(offset, index * sizeof(CUdeviceptr));
  };
  driver.by_default(cuFuncGetParamInfo, describe);
  driver.by_default(cuKernelGetParamInfo, describe);
}

}  // namespace

void add_mock_device(MockDriver& driver) {
  const auto memory = std::make_shared<Memory>();
  add_attributes(driver);
  add_contexts(driver);
  add_allocations(driver, memory);
  add_streams(driver, memory);
  add_kernels(driver);
}

}  // namespace rgpu::test
