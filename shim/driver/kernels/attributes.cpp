#include "shim/driver/kernels/attributes.hpp"

#include "client/call/events.hpp"
#include "generated/kernels/shim_calls.hpp"
#include "proto/api/driver/launch_attributes.hpp"

namespace rgpu::shim {

CUresult encode_attribute(Call& call, CUlaunchAttributeID id, const CUlaunchAttributeValue* value,
                          rgpuLaunchAttribute& encoded) {
  encoded = {static_cast<unsigned>(id), {}};
  const std::size_t size = launch_attribute_size(encoded.id);
  if (value == nullptr || size == 0) return CUDA_ERROR_INVALID_VALUE;
  std::memcpy(encoded.value, value, size);
  if (id == CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE && encoded.value[0] != 0) {
    return call.refuse("kernel nodes that the device updates are not served");
  }
  if (launch_attribute_has_event(encoded.id))
    lose_track(call, as_handle<CUevent>(encoded.value[0]));
  return CUDA_SUCCESS;
}

CUresult encode_attributes(Call& call, const CUlaunchConfig& config,
                           std::vector<rgpuLaunchAttribute>& encoded) {
  if (config.numAttrs != 0 && config.attrs == nullptr) return CUDA_ERROR_INVALID_VALUE;
  for (const CUlaunchAttribute& attribute : std::span(config.attrs, config.numAttrs)) {
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_IGNORE) continue;
    if (const CUresult result =
            encode_attribute(call, attribute.id, &attribute.value, encoded.emplace_back()))
      return result;
  }
  return CUDA_SUCCESS;
}

CUresult get_attribute(CUlaunchAttributeID id, CUlaunchAttributeValue* value,
                       const std::function<CUresult(rgpuLaunchAttribute*)>& ask) {
  rgpuLaunchAttribute attribute{static_cast<unsigned>(id), {}};
  const std::size_t size = launch_attribute_size(attribute.id);
  if (value == nullptr || size == 0) return CUDA_ERROR_INVALID_VALUE;
  if (const CUresult result = ask(&attribute)) return result;
  std::memcpy(value, attribute.value, size);
  return CUDA_SUCCESS;
}

CUresult by_hand::cuStreamGetAttribute(Call& call, CUstream hStream, CUstreamAttrID attr,
                                       CUstreamAttrValue* value) {
  return get_attribute(attr, value, [&](rgpuLaunchAttribute* attribute) {
    return remote::rgpuGetStreamAttribute(call, hStream, attribute);
  });
}

CUresult by_hand::cuStreamSetAttribute(Call& call, CUstream hStream, CUstreamAttrID attr,
                                       const CUstreamAttrValue* param) {
  rgpuLaunchAttribute attribute{};
  if (const CUresult result = encode_attribute(call, attr, param, attribute)) return result;
  if (attr == CU_LAUNCH_ATTRIBUTE_PRIORITY) call.session().driver_answers.forget();
  return remote::rgpuSetStreamAttribute(call, hStream, attribute);
}

}  // namespace rgpu::shim
