// Devices, answered from the snapshot that cuInit took.

#include <algorithm>

#include "generated/memory/shim_calls.hpp"
#include "generated/shim_calls.hpp"

namespace rgpu::shim {
namespace {

// Abilities that a program cannot have through rgpu. Told so, it takes another path.
bool is_withheld(CUdevice_attribute attribute) {
  switch (attribute) {
    // Out of reach across a network.
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS:
    case CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS:
    case CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES:
    case CU_DEVICE_ATTRIBUTE_DIRECT_MANAGED_MEM_ACCESS_FROM_HOST:
    case CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM:
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_HOST_ALLOC_DMA_BUF_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_ONLY_PARTIAL_HOST_NATIVE_ATOMIC_SUPPORTED:
    // Their calls are refused.
    case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_HOST_MEMORY_POOLS_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_HOST_NUMA_MEMORY_POOLS_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_HOST_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_HOST_NUMA_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_HOST_NUMA_MULTINODE_IPC_SUPPORTED:
      return true;
    default:
      return false;
  }
}

}  // namespace

CUresult by_hand::cuDeviceGet(Call& call, CUdevice* device, int ordinal) {
  if (call.may_answer() && call.session().device(ordinal) != nullptr)
    return answer(device, ordinal);
  return remote::cuDeviceGet(call, device, ordinal);
}

CUresult by_hand::cuDeviceGetCount(Call& call, int* count) {
  if (!call.may_answer()) return remote::cuDeviceGetCount(call, count);
  return answer(count, static_cast<int>(call.session().devices.size()));
}

CUresult by_hand::cuDeviceGetAttribute(Call& call, int* pi, CUdevice_attribute attrib,
                                       CUdevice dev) {
  const Device* device = call.session().device(dev);
  const auto index = static_cast<std::size_t>(attrib);
  CUresult result = CUDA_SUCCESS;
  if (call.may_answer() && device != nullptr && index < device->attributes.size()) {
    const rgpuAttribute& known = device->attributes[index];
    result = known.result != CUDA_SUCCESS ? known.result : answer(pi, known.value);
  } else {
    result = remote::cuDeviceGetAttribute(call, pi, attrib, dev);
  }
  if (result == CUDA_SUCCESS && attrib == CU_DEVICE_ATTRIBUTE_MEMPOOL_SUPPORTED_HANDLE_TYPES) {
    return answer(pi, *pi & CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
  }
  return result == CUDA_SUCCESS && is_withheld(attrib) ? answer(pi, 0) : result;
}

// The device's host is the server, so none of its atomics is native for this process.
CUresult by_hand::cuDeviceGetHostAtomicCapabilities(Call& call, unsigned int* capabilities,
                                                    const CUatomicOperation* operations,
                                                    unsigned int count, CUdevice dev) {
  const CUresult result =
      remote::cuDeviceGetHostAtomicCapabilities(call, capabilities, operations, count, dev);
  if (result == CUDA_SUCCESS && capabilities != nullptr) std::fill_n(capabilities, count, 0);
  return result;
}

}  // namespace rgpu::shim
