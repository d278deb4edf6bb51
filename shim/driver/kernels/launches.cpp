// Launches.

#include "client/memory/coherence.hpp"
#include "generated/kernels/shim_calls.hpp"
#include "shim/driver/kernels/attributes.hpp"
#include "shim/driver/kernels/functions.hpp"

namespace rgpu::shim {
namespace {

using Attributes = std::span<const rgpuLaunchAttribute>;

struct Launch {
  HandleId function;
  rgpuLaunchShape shape;
  CUstream stream;
  void** each;
  void** extra;
  Attributes attributes = {};
};

// Any grid within the device's limits is as good as any other, unless its blocks work together.
bool grid_matters(const Function& function, Attributes attributes) {
  return function.facts.needs_clusters != 0 ||
         function.settings.contains(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH) ||
         std::any_of(
             attributes.begin(), attributes.end(), [](const rgpuLaunchAttribute& attribute) {
               return attribute.id != CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION &&
                      attribute.id != CU_LAUNCH_ATTRIBUTE_PRIORITY;
             });
}

const Device* current_device(const Call& call) {
  const Context* context = call.context();
  return context != nullptr ? call.session().device(context->device) : nullptr;
}

// `first` is the limit of the x axis, which those of y and z follow.
bool fits_axis(const Device& device, CUdevice_attribute first, std::size_t axis, unsigned size) {
  return size - 1 < static_cast<unsigned>(device.attributes.at(first + axis).value);
}

// The limits of cuLaunchKernel and cuFuncGetAttribute in cuda.h. A kernel with a large stack may
// make the driver allocate at its first launch, which can fail.
bool is_within_limits(const Call& call, const Function& function, const Launch& launch,
                      std::size_t parameter_bytes) {
  constexpr int kDefaultStackBytes = 1024;
  const Device* device = current_device(call);
  const auto& [grid, block, shared_bytes] = launch.shape;
  if (device == nullptr || function.facts.takes_any_block == 0 || !launch.attributes.empty() ||
      grid_matters(function, {}))
    return false;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (!fits_axis(*device, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, axis, grid[axis]) ||
        !fits_axis(*device, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, axis, block[axis]))
      return false;
  }
  const auto allows = [&](CUfunction_attribute limit, std::int64_t amount) {
    return amount <= attribute_of(call, function, limit).value_or(-1);
  };
  const rgpuParameter last =
      function.parameters.empty() ? rgpuParameter{} : function.parameters.back();
  return parameter_bytes == std::size_t{last.offset} + last.size &&
         allows(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
                std::int64_t{block[0]} * block[1] * block[2]) &&
         allows(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes) &&
         (function.has_run ||
          attribute_of(call, function, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES).value_or(INT32_MAX) <=
              kDefaultStackBytes);
}

// What decides whether the driver accepts a launch.
CallKey key_of(Call& call, const Function& function, const Launch& launch,
               std::size_t parameter_bytes) {
  const rgpuLaunchShape& shape = launch.shape;
  const Device* device = current_device(call);
  const bool is_any_grid = device != nullptr && !grid_matters(function, launch.attributes);
  const auto axis = [&](std::size_t at) {
    const bool fits =
        is_any_grid && fits_axis(*device, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, at, shape.grid[at]);
    return std::uint64_t{shape.block[at]} << 32 | (fits ? 1 : shape.grid[at]);
  };
  Buffer& key = call.thread().key;
  key.clear();
  key.put(function.id);
  for (std::size_t at = 0; at < 3; ++at) key.put(axis(at));
  key.put(parameter_bytes);
  key.append(std::as_bytes(launch.attributes));
  return {call.session().driver_answers, key.bytes(), launch.shape.shared_bytes};
}

CUresult send(Call& call, const Launch& launch, HandleId function, Bytes packed,
              const Terms& terms = {}) {
  const auto handle = as_handle<CUfunction>(function);
  const rgpuBytes parameters{packed.data(), packed.size()};
  if (launch.attributes.empty())
    return remote::rgpuLaunch(call, handle, launch.shape, launch.stream, parameters, terms);
  return remote::rgpuLaunchEx(call, handle, launch.shape, launch.stream, launch.attributes.data(),
                              launch.attributes.size(), parameters, terms);
}

// A kernel runs in its stream's context.
CUresult prepare(Call& call, const Launch& launch, Function*& function, Bytes& packed) {
  const auto* stream = call.session().find<Stream>(launch.stream);
  const HandleId context = stream != nullptr ? stream->context : call.context_id();
  if (const CUresult result = find_function(call, launch.function, context, function))
    return result;
  if (const CUresult result = pack_parameters(call, *function, launch.each, launch.extra, packed))
    return result;
  const HandleId id = function->id;
  if (const CUresult result = publish_for_launch(call, launch.stream, packed, function->parameters))
    return result;
  function = call.session().find<Function>(id);
  return function != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

// Unless the client can check it, the first launch of each shape waits, so that a bad launch fails
// where it would locally.
CUresult submit(Call& call, const Launch& launch) {
  Session& session = call.session();
  Function* function = nullptr;
  Bytes packed;
  if (const CUresult result = prepare(call, launch, function, packed)) {
    // The driver knows which of several faults it reports.
    return session.handles.find(launch.function) == nullptr
               ? send(call, launch, launch.function, {})
               : result;
  }
  const HandleId id = function->id;
  if (session.shortcuts.allow(Shortcut::kShape) &&
      is_within_limits(call, *function, launch, packed.size()))
    return send(call, launch, id, packed);
  const CallKey key = key_of(call, *function, launch, packed.size());
  const Decision decision = session.shortcuts.decide({.kind = Shortcut::kLaunch, .key = &key});
  const bool runs = session.captures.empty();
  if (const CUresult result = send(call, launch, id, packed, wait_if(decision))) return result;
  session.shortcuts.learn(decision, key);
  if (decision.waits() && runs && (function = session.find<Function>(id)) != nullptr)
    function->has_run = true;
  return CUDA_SUCCESS;
}

}  // namespace

CUresult by_hand::cuLaunchKernel(Call& call, CUfunction f, unsigned int gridDimX,
                                 unsigned int gridDimY, unsigned int gridDimZ,
                                 unsigned int blockDimX, unsigned int blockDimY,
                                 unsigned int blockDimZ, unsigned int sharedMemBytes,
                                 CUstream hStream, void** kernelParams, void** extra) {
  const rgpuLaunchShape shape{
      {gridDimX, gridDimY, gridDimZ}, {blockDimX, blockDimY, blockDimZ}, sharedMemBytes};
  return submit(call, {id_of(f), shape, hStream, kernelParams, extra});
}

CUresult by_hand::cuLaunchKernelEx(Call& call, const CUlaunchConfig* config, CUfunction f,
                                   void** kernelParams, void** extra) {
  if (config == nullptr) return CUDA_ERROR_INVALID_VALUE;
  std::vector<rgpuLaunchAttribute> attributes;
  if (const CUresult result = encode_attributes(call, *config, attributes)) return result;
  CUstream stream = config->hStream != nullptr ? config->hStream : call.default_stream();
  return submit(call, {id_of(f), shape_of(*config), stream, kernelParams, extra, attributes});
}

CUresult by_hand::cuLaunchCooperativeKernel(Call& call, CUfunction f, unsigned int gridDimX,
                                            unsigned int gridDimY, unsigned int gridDimZ,
                                            unsigned int blockDimX, unsigned int blockDimY,
                                            unsigned int blockDimZ, unsigned int sharedMemBytes,
                                            CUstream hStream, void** kernelParams) {
  const rgpuLaunchAttribute cooperative{CU_LAUNCH_ATTRIBUTE_COOPERATIVE, {1}};
  const rgpuLaunchShape shape{
      {gridDimX, gridDimY, gridDimZ}, {blockDimX, blockDimY, blockDimZ}, sharedMemBytes};
  return submit(call, {id_of(f), shape, hStream, kernelParams, nullptr, {&cooperative, 1}});
}

CUresult by_hand::cuLaunchCooperativeKernelMultiDevice(Call& call,
                                                       CUDA_LAUNCH_PARAMS* launchParamsList,
                                                       unsigned int numDevices,
                                                       unsigned int flags) {
  if (launchParamsList == nullptr || numDevices > call.session().devices.size())
    return CUDA_ERROR_INVALID_VALUE;
  std::vector<rgpuDeviceLaunch> launches;
  Buffer parameters;
  for (const CUDA_LAUNCH_PARAMS& given : std::span(launchParamsList, numDevices)) {
    const rgpuLaunchShape shape{{given.gridDimX, given.gridDimY, given.gridDimZ},
                                {given.blockDimX, given.blockDimY, given.blockDimZ},
                                given.sharedMemBytes};
    Function* function = nullptr;
    Bytes packed;
    if (const CUresult result = prepare(
            call, {id_of(given.function), shape, given.hStream, given.kernelParams, nullptr},
            function, packed))
      return result;
    launches.push_back(
        {function->id, id_of(given.hStream), shape, static_cast<cuuint32_t>(packed.size())});
    parameters.append(packed);
  }
  return remote::rgpuLaunchOnDevices(call, launches.data(), launches.size(),
                                     {parameters.data(), parameters.size()}, flags);
}

// The oldest way to launch, in which the driver keeps the parameters.

CUresult by_hand::cuParamSetv(Call& call, CUfunction hfunc, int offset, void* ptr,
                              unsigned int numbytes) {
  if ((ptr == nullptr && numbytes != 0) || numbytes > kMaxArrayBytes)
    return CUDA_ERROR_INVALID_VALUE;
  expose_parameters(call, bytes_at(ptr, numbytes));
  return remote::rgpuSetParameterBytes(call, hfunc, offset, {ptr, numbytes});
}

CUresult by_hand::cuLaunch(Call& call, CUfunction f) {
  if (const CUresult result = publish(call, nullptr)) return result;
  return remote::cuLaunch(call, f);
}

CUresult by_hand::cuLaunchGrid(Call& call, CUfunction f, int grid_width, int grid_height) {
  if (const CUresult result = publish(call, nullptr)) return result;
  return remote::cuLaunchGrid(call, f, grid_width, grid_height);
}

CUresult by_hand::cuLaunchGridAsync(Call& call, CUfunction f, int grid_width, int grid_height,
                                    CUstream hStream) {
  if (const CUresult result = publish(call, hStream)) return result;
  return remote::cuLaunchGridAsync(call, f, grid_width, grid_height, hStream);
}

}  // namespace rgpu::shim
