// Attributes of device pointers.

#include "generated/worker_calls.hpp"
#include "proto/api/driver/untyped_values.hpp"

namespace rgpu::worker {

CUresult by_hand::rgpuGetPointerAttribute(Request& request, cuuint64_t* value,
                                          CUpointer_attribute attribute, CUdeviceptr pointer,
                                          int plural) {
  const Driver& driver = request.driver();
  void* out = &required(value);
  if (pointer_attribute_size(attribute) == 0) return CUDA_ERROR_INVALID_VALUE;
  const CUresult result = plural != 0 ? driver.cuPointerGetAttributes(1, &attribute, &out, pointer)
                                      : driver.cuPointerGetAttribute(out, attribute, pointer);
  if (attribute == CU_POINTER_ATTRIBUTE_CONTEXT) {
    *value = request.worker().handles.known_id(Kind::kContext, as_handle<CUcontext>(*value));
  } else if (attribute == CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE && result == CUDA_SUCCESS) {
    *value = request.identify(as_handle<CUmemoryPool>(*value));
  }
  return result;
}

CUresult by_hand::rgpuSetPointerAttribute(Request& request, cuuint64_t value,
                                          CUpointer_attribute attribute, CUdeviceptr pointer) {
  if (pointer_attribute_size(attribute) == 0) return CUDA_ERROR_INVALID_VALUE;
  return request.driver().cuPointerSetAttribute(&value, attribute, pointer);
}

}  // namespace rgpu::worker
