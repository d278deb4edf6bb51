// Pointer attributes. Host memory is known only here; of device memory the common attributes are.

#include "client/memory/coherence.hpp"
#include "generated/shim_calls.hpp"
#include "proto/api/driver/untyped_values.hpp"

namespace rgpu::shim {
namespace {

std::optional<cuuint64_t> known_value(const Session& session, const Range& range,
                                      CUpointer_attribute attribute, CUdeviceptr pointer)
    RGPU_LOCKED {
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return home_of(session.handles, range.context);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return range.on_host() ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return pointer;
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      return range.on_host() ? std::optional(pointer) : std::nullopt;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return 0;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: {
      const auto* context = session.find<Context>(range.context);
      return context != nullptr ? std::optional<cuuint64_t>(context->device) : std::nullopt;
    }
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return range.base;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return range.size;
    default:
      return std::nullopt;
  }
}

// For pooled and mapped memory: what programs ask of every pointer. The rest depends on its pool or
// reservation.
std::optional<cuuint64_t> known_without_context(const Call& call, const Range& range,
                                                CUpointer_attribute attribute,
                                                CUdeviceptr pointer) {
  const Context* context = call.context();
  if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL && range.device != CU_DEVICE_INVALID)
    return range.device;
  const bool is_known = attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE ||
                        attribute == CU_POINTER_ATTRIBUTE_IS_MANAGED ||
                        (attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER && context != nullptr &&
                         range.is_writable_by(context->device));
  return is_known ? known_value(call.session(), range, attribute, pointer) : std::nullopt;
}

// Where the singular call fails with INVALID_VALUE, the plural one gives a default (cuda.h).
CUresult no_value(CUpointer_attribute attribute, bool plural, cuuint64_t& value) {
  value = attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL ? CU_DEVICE_INVALID : 0;
  return plural ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult look_up(Call& call, CUpointer_attribute attribute, CUdeviceptr pointer, bool plural,
                 cuuint64_t& value) {
  const Session& session = call.session();
  const Range* range = session.ranges.find(pointer);
  // Programs ask for all attributes only to learn a pointer's kind, which is no reason for a
  // mirror.
  if (range != nullptr && range->on_host() && attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER &&
      (range->mirror || !plural)) {
    CUdeviceptr device = 0;
    const CUresult result = expose(call, pointer, &device);
    value = device;
    return result;
  }
  if (range == nullptr && !session.addresses.is_device(pointer)) {
    // The driver takes an address that it does not know for the host's.
    if (plural && attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER) {
      value = pointer;
      return CUDA_SUCCESS;
    }
    return no_value(attribute, plural, value);
  }
  if (range != nullptr &&
      (range->on_host() || (range->memory == Memory::kDevice && call.may_answer()))) {
    if (const auto known = known_value(session, *range, attribute, pointer)) {
      value = *known;
      return CUDA_SUCCESS;
    }
    if (range->on_host() || attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER) {
      return no_value(attribute, plural, value);
    }
  }
  if (range != nullptr && range->writers != 0 && call.may_answer()) {
    if (attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER) return no_value(attribute, plural, value);
    if (const auto known = known_without_context(call, *range, attribute, pointer)) {
      value = *known;
      return CUDA_SUCCESS;
    }
  }
  if (attribute == CU_POINTER_ATTRIBUTE_BUFFER_ID) call.session().tells_blocks_apart = true;
  return remote::rgpuGetPointerAttribute(call, &value, attribute, pointer, plural);
}

CUresult get(Call& call, void* out, CUpointer_attribute attribute, CUdeviceptr pointer,
             bool plural) {
  if (attribute == CU_POINTER_ATTRIBUTE_P2P_TOKENS) {
    return call.refuse("peer-to-peer tokens mean nothing on another machine");
  }
  const std::size_t size = pointer_attribute_size(attribute);
  if (out == nullptr || size == 0) return CUDA_ERROR_INVALID_VALUE;
  cuuint64_t value = 0;
  if (const CUresult result = look_up(call, attribute, pointer, plural, value)) return result;
  if (attribute == CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE) value = 0;
  std::memcpy(out, &value, size);
  return CUDA_SUCCESS;
}

}  // namespace

CUresult by_hand::cuPointerGetAttribute(Call& call, void* data, CUpointer_attribute attribute,
                                        CUdeviceptr ptr) {
  return get(call, data, attribute, ptr, false);
}

CUresult by_hand::cuPointerGetAttributes(Call& call, unsigned int numAttributes,
                                         CUpointer_attribute* attributes, void** data,
                                         CUdeviceptr ptr) {
  if (numAttributes == 0 || attributes == nullptr || data == nullptr)
    return CUDA_ERROR_INVALID_VALUE;
  for (unsigned i = 0; i < numAttributes; ++i) {
    if (const CUresult result = get(call, data[i], attributes[i], ptr, true)) return result;
  }
  return CUDA_SUCCESS;
}

CUresult by_hand::cuPointerSetAttribute(Call& call, const void* value,
                                        CUpointer_attribute attribute, CUdeviceptr ptr) {
  if (value == nullptr || attribute != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  call.session().tells_blocks_apart = true;
  cuuint64_t setting = 0;
  std::memcpy(&setting, value, pointer_attribute_size(attribute));
  return remote::rgpuSetPointerAttribute(call, setting, attribute, ptr);
}

}  // namespace rgpu::shim
