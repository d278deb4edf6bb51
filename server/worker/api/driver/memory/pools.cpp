// Pools, and frees that must not leave a registration with the RDMA card behind.

#include "generated/memory/worker_calls.hpp"
#include "proto/api/driver/memory_properties.hpp"

namespace rgpu::worker {

CUresult by_hand::rgpuCreatePool(Request& request, CUmemoryPool* pool,
                                 rgpuMemoryProperties properties) {
  const CUmemPoolProps described = as_pool(properties);
  return request.driver().cuMemPoolCreate(pool, &described);
}

CUresult by_hand::rgpuGetPoolAttribute(Request& request, cuuint64_t* value, CUmemoryPool pool,
                                       CUmemPool_attribute attribute) {
  if (pool_attribute_size(attribute) == 0) return CUDA_ERROR_INVALID_VALUE;
  return request.driver().cuMemPoolGetAttribute(pool, attribute, value);
}

CUresult by_hand::rgpuSetPoolAttribute(Request& request, CUmemoryPool pool,
                                       CUmemPool_attribute attribute, cuuint64_t value) {
  if (pool_attribute_size(attribute) == 0) return CUDA_ERROR_INVALID_VALUE;
  return request.driver().cuMemPoolSetAttribute(pool, attribute, &value);
}

CUresult by_hand::cuMemFreeAsync(Request& request, CUdeviceptr dptr, CUstream hStream) {
  if (request.worker().gpu_direct) request.worker().gpu_direct->forget_allocation(dptr);
  return request.driver().cuMemFreeAsync(dptr, hStream);
}

CUresult by_hand::cuIpcCloseMemHandle(Request& request, CUdeviceptr dptr) {
  if (request.worker().gpu_direct) request.worker().gpu_direct->forget_allocation(dptr);
  return request.driver().cuIpcCloseMemHandle(dptr);
}

}  // namespace rgpu::worker
