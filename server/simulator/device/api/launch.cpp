// The calls that launch a kernel.
#include <algorithm>
#include <span>

#include "proto/base/say.hpp"
#include "proto/wire/variables.hpp"
#include "server/simulator/device/graphs/capture.hpp"
#include "server/simulator/device/graphs/work.hpp"
#include "server/simulator/device/kernels/kernel.hpp"

using namespace rgpu;
using namespace rgpu::cpu;

namespace {

constexpr std::size_t kMaxLegacyParameterBytes = 4096;

using Request = CUDA_KERNEL_NODE_PARAMS_v3;

void submit_launch(Call& call, CUstream handle, const Request& request,
                   std::span<const CUlaunchAttribute> attributes = {}) {
  const auto stream = call.stream(handle);
  if (is_capturing(*stream)) {
    CUgraphNodeParams node{};
    node.type = CU_GRAPH_NODE_TYPE_KERNEL;
    node.kernel = request;
    return capture(call, *stream, node, attributes);
  }
  const bool is_cooperative =
      std::any_of(attributes.begin(), attributes.end(), [](const auto& one) {
        return one.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE && one.value.cooperative != 0;
      });
  const Marker end =
      call.submit(stream, {kernel_work(call, stream->context, request, is_cooperative).work});
  static const bool is_blocking = is_switched_on(kLaunchBlockingVariable);
  if (!is_blocking) return;
  call.wait({end});
  require_no_fault(*stream->context);
}

// Most attributes are hints about scheduling and caches.
void check(Call& call, const CUlaunchAttribute& attribute, std::vector<CUevent>& events) {
  const CUlaunchAttributeValue& value = attribute.value;
  switch (static_cast<unsigned>(attribute.id)) {
    case CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION:
      if ((value.clusterDim.x | value.clusterDim.y | value.clusterDim.z) <= 1) return;
      say_once("the CPU device has no clusters of blocks; run the kernel on a server with a GPU");
      throw Failure{CUDA_ERROR_INVALID_CLUSTER_SIZE};
    case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT:
    case CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT:
      events.push_back(attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT
                           ? value.programmaticEvent.event
                           : value.launchCompletionEvent.event);
      return require((call.driver.events.at(events.back())->flags & CU_EVENT_DISABLE_TIMING) != 0);
    case CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE:
      if (value.deviceUpdatableKernelNode.deviceUpdatable == 0) return;
      say_once("the CPU device has no device-updatable nodes; use a server with a GPU");
      throw Failure{CUDA_ERROR_NOT_SUPPORTED};
    case CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
      return require(value.sharedMemCarveout <= 100 || value.sharedMemCarveout == ~0U);
    default:
      return require(static_cast<unsigned>(attribute.id) <=
                     CU_LAUNCH_ATTRIBUTE_NVLINK_UTIL_CENTRIC_SCHEDULING);
  }
}

Request request_of(const CUDA_LAUNCH_PARAMS& one) {
  return {one.function,     one.gridDimX,  one.gridDimY,  one.gridDimZ,
          one.blockDimX,    one.blockDimY, one.blockDimZ, one.sharedMemBytes,
          one.kernelParams, nullptr,       nullptr,       nullptr};
}

auto shape_of(const CUDA_LAUNCH_PARAMS& one) {
  return std::array{one.gridDimX,  one.gridDimY,  one.gridDimZ,      one.blockDimX,
                    one.blockDimY, one.blockDimZ, one.sharedMemBytes};
}

LegacyLaunch& legacy_state(Call& call, CUfunction handle) {
  return call.driver.kernels.at(handle)->legacy;
}

}  // namespace

CUresult cuLaunchKernel(CUfunction handle, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void** parameters, void** extra) {
  return api([&](Call& call) {
    submit_launch(call, stream,
                  {handle, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes,
                   parameters, extra, nullptr, nullptr});
  });
}

CUresult cuLaunchCooperativeKernel(CUfunction handle, unsigned grid_x, unsigned grid_y,
                                   unsigned grid_z, unsigned block_x, unsigned block_y,
                                   unsigned block_z, unsigned shared_bytes, CUstream stream,
                                   void** parameters) {
  CUlaunchAttribute cooperative{};
  cooperative.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
  cooperative.value.cooperative = 1;
  const CUlaunchConfig config{grid_x,  grid_y,       grid_z, block_x,      block_y,
                              block_z, shared_bytes, stream, &cooperative, 1};
  return cuLaunchKernelEx(&config, handle, parameters, nullptr);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction handle, void** parameters,
                          void** extra) {
  std::vector<CUevent> events;
  CUresult result = api([&](Call& call) {
    require(config != nullptr && (config->numAttrs == 0 || config->attrs != nullptr));
    const std::span attributes(config->attrs, config->numAttrs);
    for (const CUlaunchAttribute& attribute : attributes) check(call, attribute, events);
    submit_launch(call, config->hStream,
                  {handle, config->gridDimX, config->gridDimY, config->gridDimZ, config->blockDimX,
                   config->blockDimY, config->blockDimZ, config->sharedMemBytes, parameters, extra,
                   nullptr, nullptr},
                  attributes);
  });
  // These events may fire before the kernel ends, but need not.
  for (CUevent event : events) {
    if (result == CUDA_SUCCESS) result = cuEventRecord(event, config->hStream);
  }
  return result;
}

CUresult cuLaunchCooperativeKernelMultiDevice(CUDA_LAUNCH_PARAMS* list, unsigned count,
                                              unsigned flags) {
  constexpr unsigned kNoWaitBefore = CUDA_COOPERATIVE_LAUNCH_MULTI_DEVICE_NO_PRE_LAUNCH_SYNC;
  constexpr unsigned kNoWaitAfter = CUDA_COOPERATIVE_LAUNCH_MULTI_DEVICE_NO_POST_LAUNCH_SYNC;
  return api([&](Call& call) {
    require(list != nullptr && count != 0 && flags <= (kNoWaitBefore | kNoWaitAfter));
    std::vector<std::pair<std::shared_ptr<Stream>, KernelWork>> parts;
    std::set<CUdevice> devices;
    Markers before;
    for (const CUDA_LAUNCH_PARAMS& one : std::span(list, count)) {
      const auto stream = call.driver.streams.at(one.hStream);
      require_no_fault(*stream->context);
      require(devices.insert(stream->context->device).second);
      parts.emplace_back(stream, kernel_work(call, stream->context, request_of(one), true));
      require(shape_of(one) == shape_of(*list) && parts.back().second.name == parts[0].second.name);
      if ((flags & kNoWaitBefore) == 0) before.push_back({stream, stream->submitted});
    }
    Markers after;
    for (const auto& [stream, kernel] : parts)
      after.push_back(call.submit(stream, {kernel.work, before}));
    if ((flags & kNoWaitAfter) != 0) return;
    for (const auto& [stream, kernel] : parts) call.submit(stream, {{}, after});
  });
}

CUresult cuFuncSetBlockShape(CUfunction handle, int x, int y, int z) {
  return api([&](Call& call) {
    const auto kernel = call.driver.kernels.at(handle);
    const ptx::Dim3 block{static_cast<unsigned>(x), static_cast<unsigned>(y),
                          static_cast<unsigned>(z)};
    check_block(*kernel->function, block);
    kernel->legacy.block = block;
  });
}

CUresult cuFuncSetSharedSize(CUfunction handle, unsigned bytes) {
  return api([&](Call& call) { legacy_state(call, handle).shared_bytes = bytes; });
}

CUresult cuParamSetSize(CUfunction handle, unsigned bytes) {
  return api([&](Call& call) {
    LegacyLaunch& state = legacy_state(call, handle);
    require(bytes <= kMaxLegacyParameterBytes);
    state.parameters.resize(kMaxLegacyParameterBytes);
    state.parameter_bytes = bytes;
  });
}

CUresult cuParamSetv(CUfunction handle, int offset, void* value, unsigned bytes) {
  return api([&](Call& call) {
    LegacyLaunch& state = legacy_state(call, handle);
    require(offset >= 0 && (value != nullptr || bytes == 0) &&
            std::size_t{bytes} + offset <= kMaxLegacyParameterBytes);
    state.parameters.resize(kMaxLegacyParameterBytes);
    std::copy_n(static_cast<const std::byte*>(value), bytes, state.parameters.begin() + offset);
  });
}

CUresult cuParamSeti(CUfunction handle, int offset, unsigned value) {
  return cuParamSetv(handle, offset, &value, sizeof value);
}

CUresult cuParamSetf(CUfunction handle, int offset, float value) {
  return cuParamSetv(handle, offset, &value, sizeof value);
}

CUresult cuLaunchGridAsync(CUfunction handle, int width, int height, CUstream stream) {
  return api([&](Call& call) {
    LegacyLaunch& state = legacy_state(call, handle);
    void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, state.parameters.data(),
                     CU_LAUNCH_PARAM_BUFFER_SIZE, &state.parameter_bytes, CU_LAUNCH_PARAM_END};
    submit_launch(
        call, stream,
        {handle, static_cast<unsigned>(width), static_cast<unsigned>(height), 1, state.block[0],
         state.block[1], state.block[2], state.shared_bytes, nullptr, extra, nullptr, nullptr});
  });
}

CUresult cuLaunchGrid(CUfunction handle, int width, int height) {
  return cuLaunchGridAsync(handle, width, height, nullptr);
}

CUresult cuLaunch(CUfunction handle) { return cuLaunchGrid(handle, 1, 1); }
