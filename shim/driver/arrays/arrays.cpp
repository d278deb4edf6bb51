// Arrays, whose descriptors the client keeps so that it can check copies.

#include <cstring>
#include <span>
#include <vector>

#include "client/call/objects/arrays.hpp"
#include "generated/arrays/shim_calls.hpp"

namespace rgpu::shim {
namespace {

CUresult keep(Call& call, CUarray handle, const CUDA_ARRAY3D_DESCRIPTOR& descriptor) {
  if (auto* array = call.session().find<Array>(handle)) array->descriptor = descriptor;
  return CUDA_SUCCESS;
}

}  // namespace

CUresult by_hand::cuArrayCreate_v2(Call& call, CUarray* pHandle,
                                   const CUDA_ARRAY_DESCRIPTOR* pAllocateArray) {
  if (const CUresult result = remote::cuArrayCreate_v2(call, pHandle, pAllocateArray))
    return result;
  const CUDA_ARRAY_DESCRIPTOR& flat = *pAllocateArray;
  return keep(call, *pHandle, {flat.Width, flat.Height, 0, flat.Format, flat.NumChannels, 0});
}

CUresult by_hand::cuArray3DCreate_v2(Call& call, CUarray* pHandle,
                                     const CUDA_ARRAY3D_DESCRIPTOR* pAllocateArray) {
  if (const CUresult result = remote::cuArray3DCreate_v2(call, pHandle, pAllocateArray))
    return result;
  return keep(call, *pHandle, *pAllocateArray);
}

CUresult by_hand::cuArray3DGetDescriptor_v2(Call& call, CUDA_ARRAY3D_DESCRIPTOR* pArrayDescriptor,
                                            CUarray hArray) {
  const auto* array = call.session().find<Array>(hArray);
  if (array != nullptr && array->descriptor && call.may_answer() && call.context() != nullptr) {
    return answer(pArrayDescriptor, *array->descriptor);
  }
  if (const CUresult result = remote::cuArray3DGetDescriptor_v2(call, pArrayDescriptor, hArray))
    return result;
  return keep(call, hArray, *pArrayDescriptor);
}

CUresult by_hand::cuMemMapArrayAsync(Call& call, CUarrayMapInfo* mapInfoList, unsigned int count,
                                     CUstream hStream) {
  if (mapInfoList == nullptr) return CUDA_ERROR_INVALID_VALUE;
  // Tiles are mapped by the thousand, and one command holds only so many.
  constexpr std::size_t kMost = kMaxArrayBytes / sizeof(rgpuArrayMapping);
  std::vector<rgpuArrayMapping> mappings;
  for (const CUarrayMapInfo& info : std::span(mapInfoList, count)) {
    if ((info.reserved[0] | info.reserved[1]) != 0) return CUDA_ERROR_INVALID_VALUE;
    mappings.push_back({id_of(info.resource.array),
                        info.memHandle.memHandle,
                        info.offset,
                        {},
                        info.resourceType,
                        info.subresourceType,
                        info.memOperationType,
                        info.memHandleType,
                        info.deviceBitMask,
                        info.flags});
    std::memcpy(mappings.back().subresource, &info.subresource, sizeof info.subresource);
  }
  std::size_t done = 0;
  do {
    const std::size_t part = std::min(kMost, count - done);
    if (const CUresult result = remote::rgpuMapArrays(call, mappings.data() + done, part, hStream))
      return result;
    done += part;
  } while (done < count);
  return CUDA_SUCCESS;
}

}  // namespace rgpu::shim
