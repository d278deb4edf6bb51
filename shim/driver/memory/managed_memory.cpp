// Managed memory. It has the server's address, where the client keeps a mirror of it.

#include "client/memory/coherence.hpp"
#include "client/memory/device_memory.hpp"
#include "generated/mirrors/shim_calls.hpp"

namespace rgpu::shim {
namespace {

CUresult get_attributes(Call& call, void** data, const size_t* sizes,
                        const CUmem_range_attribute* names, size_t count, CUdeviceptr address,
                        size_t size, bool plural) {
  if (data == nullptr || sizes == nullptr || names == nullptr) return CUDA_ERROR_INVALID_VALUE;
  std::vector<rgpuRangeAttribute> wanted;
  for (std::size_t i = 0; i < count; ++i) {
    if (data[i] == nullptr) return CUDA_ERROR_INVALID_VALUE;
    wanted.push_back({static_cast<unsigned>(names[i]), sizes[i]});
  }
  rgpuBytes values{};
  if (const CUresult result = remote::rgpuGetRangeAttributes(call, &values, wanted.data(), count,
                                                             address, size, plural)) {
    return result;
  }
  Reader each(bytes_at(values.data, values.size));
  for (std::size_t i = 0; i < count; ++i)
    std::memcpy(data[i], each.take(sizes[i]).data(), sizes[i]);
  return CUDA_SUCCESS;
}

}  // namespace

CUresult by_hand::cuMemAllocManaged(Call& call, CUdeviceptr* dptr, size_t bytesize,
                                    unsigned int flags) {
  if (const CUresult result = remote::cuMemAllocManaged(call, dptr, bytesize, flags)) return result;
  if (dptr == nullptr || bytesize == 0) return CUDA_SUCCESS;
  const CUresult result =
      record_managed(call, {*dptr, bytesize, Memory::kManaged, call.context_id()});
  if (result != CUDA_SUCCESS) remote::cuMemFree_v2(call, *dptr);
  return result;
}

CUresult by_hand::cuMemRangeGetAttribute(Call& call, void* data, size_t dataSize,
                                         CUmem_range_attribute attribute, CUdeviceptr devPtr,
                                         size_t count) {
  return get_attributes(call, &data, &dataSize, &attribute, 1, devPtr, count, false);
}

CUresult by_hand::cuMemRangeGetAttributes(Call& call, void** data, size_t* dataSizes,
                                          CUmem_range_attribute* attributes, size_t numAttributes,
                                          CUdeviceptr devPtr, size_t count) {
  return get_attributes(call, data, dataSizes, attributes, numAttributes, devPtr, count, true);
}

}  // namespace rgpu::shim
