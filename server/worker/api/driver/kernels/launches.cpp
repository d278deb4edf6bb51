// Launches, their attributes, and host functions.

#include "generated/kernels/worker_calls.hpp"
#include "generated/worker_calls.hpp"
#include "proto/api/driver/launch_attributes.hpp"
#include "server/worker/api/driver/kernels/functions.hpp"

namespace rgpu::worker {
namespace {

class Config {
 public:
  Config(Request& request, const rgpuLaunchShape& shape, CUstream stream,
         const rgpuLaunchAttribute* attributes, std::size_t count) {
    for (std::size_t i = 0; attributes != nullptr && i < count; ++i)
      attributes_.push_back(decode_attribute(request, attributes[i]));
    const auto& [grid, block, shared_bytes] = shape;
    config_ = {grid[0],
               grid[1],
               grid[2],
               block[0],
               block[1],
               block[2],
               shared_bytes,
               stream,
               attributes_.data(),
               static_cast<unsigned>(attributes_.size())};
  }

  const CUlaunchConfig* get() const { return &config_; }

 private:
  std::vector<CUlaunchAttribute> attributes_;
  CUlaunchConfig config_{};
};

}  // namespace

CUlaunchAttribute decode_attribute(Request& request, const rgpuLaunchAttribute& encoded) {
  const std::size_t size = launch_attribute_size(encoded.id);
  if (size == 0) throw Rejection{CUDA_ERROR_INVALID_VALUE};
  CUlaunchAttribute attribute{};
  attribute.id = static_cast<CUlaunchAttributeID>(encoded.id);
  std::memcpy(&attribute.value, encoded.value, size);
  if (launch_attribute_has_event(encoded.id))
    attribute.value.programmaticEvent.event = request.find<CUevent>(encoded.value[0]);
  return attribute;
}

void get_attribute(
    Request& request, rgpuLaunchAttribute& encoded,
    const std::function<CUresult(CUlaunchAttributeID, CUlaunchAttributeValue*)>& get) {
  CUlaunchAttribute attribute = decode_attribute(request, {encoded.id, {}});
  check(get(attribute.id, &attribute.value));
  std::memcpy(encoded.value, &attribute.value, launch_attribute_size(encoded.id));
  if (launch_attribute_has_event(encoded.id))
    encoded.value[0] = request.identify(attribute.value.programmaticEvent.event);
}

CUresult by_hand::rgpuLaunch(Request& request, CUfunction function, rgpuLaunchShape shape,
                             CUstream stream, rgpuBytes parameters) {
  Parameters given(request, function, parameters);
  const auto& [grid, block, shared_bytes] = shape;
  return request.driver().cuLaunchKernel(function, grid[0], grid[1], grid[2], block[0], block[1],
                                         block[2], shared_bytes, stream, given.each(),
                                         given.extra());
}

CUresult by_hand::rgpuLaunchEx(Request& request, CUfunction function, rgpuLaunchShape shape,
                               CUstream stream, const rgpuLaunchAttribute* attributes, size_t count,
                               rgpuBytes parameters) {
  Parameters given(request, function, parameters);
  return request.driver().cuLaunchKernelEx(Config(request, shape, stream, attributes, count).get(),
                                           function, given.each(), given.extra());
}

// This call of the driver's has no `extra`.
CUresult by_hand::rgpuLaunchOnDevices(Request& request, const rgpuDeviceLaunch* launches,
                                      size_t count, rgpuBytes parameters, unsigned flags) {
  if (launches == nullptr) return CUDA_ERROR_INVALID_VALUE;
  Reader rest(bytes_at(parameters.data, parameters.size));
  std::vector<CUDA_LAUNCH_PARAMS> list;
  std::vector<std::vector<void*>> pointers(count);
  for (const rgpuDeviceLaunch& launch : std::span(launches, count)) {
    auto* function = request.find<CUfunction>(launch.function);
    const Bytes packed = rest.take(launch.parameter_bytes);
    std::vector<void*>& each = pointers[list.size()];
    for (const auto [offset, size] :
         layout_of(request.driver(), function).value_or(std::vector<rgpuParameter>())) {
      if (std::size_t{offset} + size > packed.size()) return CUDA_ERROR_INVALID_VALUE;
      each.push_back(const_cast<std::byte*>(packed.data()) + offset);
    }
    const auto& [grid, block, shared_bytes] = launch.shape;
    list.push_back({function, grid[0], grid[1], grid[2], block[0], block[1], block[2], shared_bytes,
                    request.find<CUstream>(launch.stream), each.data()});
  }
  return request.driver().cuLaunchCooperativeKernelMultiDevice(list.data(), count, flags);
}

CUresult by_hand::rgpuSetParameterBytes(Request& request, CUfunction function, int offset,
                                        rgpuBytes bytes) {
  return request.driver().cuParamSetv(function, offset, const_cast<void*>(bytes.data), bytes.size);
}

CUresult by_hand::rgpuClusterOccupancy(Request& request, int* answer, int wants_size,
                                       CUfunction function, rgpuLaunchShape shape, CUstream stream,
                                       const rgpuLaunchAttribute* attributes, size_t count) {
  const Driver& driver = request.driver();
  const auto ask = wants_size != 0 ? driver.cuOccupancyMaxPotentialClusterSize
                                   : driver.cuOccupancyMaxActiveClusters;
  return ask(answer, function, Config(request, shape, stream, attributes, count).get());
}

CUresult by_hand::rgpuGetStreamAttribute(Request& request, CUstream stream,
                                         rgpuLaunchAttribute* attribute) {
  get_attribute(request, required(attribute),
                [&](CUlaunchAttributeID id, CUlaunchAttributeValue* value) {
                  return request.driver().cuStreamGetAttribute(stream, id, value);
                });
  return CUDA_SUCCESS;
}

CUresult by_hand::rgpuSetStreamAttribute(Request& request, CUstream stream,
                                         rgpuLaunchAttribute attribute) {
  const CUlaunchAttribute decoded = decode_attribute(request, attribute);
  return request.driver().cuStreamSetAttribute(stream, decoded.id, &decoded.value);
}

CUresult by_hand::rgpuHostCall(Request& request, CUstream stream, rgpuTicket ticket,
                               rgpuHostCallKind kind) {
  return request.worker().host_calls.enqueue(request.driver(), stream, ticket, kind, {});
}

}  // namespace rgpu::worker
