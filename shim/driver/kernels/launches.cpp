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

// What decides whether the driver accepts a launch.
CallKey key_of(Call& call, const Function& function, const Launch& launch,
               std::size_t parameter_bytes) {
  const rgpuLaunchShape& shape = launch.shape;
  const Context* context = call.context();
  const Device* device = context != nullptr ? call.session().device(context->device) : nullptr;
  const bool is_any_grid = device != nullptr && !grid_matters(function, launch.attributes);
  const auto axis = [&](std::size_t at) {
    const bool fits = is_any_grid &&
                      shape.grid[at] - 1 <
                          static_cast<unsigned>(
                              device->attributes.at(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X + at).value);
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

// The first launch of each shape waits, so that a bad launch fails where it would locally.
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
  const CallKey key = key_of(call, *function, launch, packed.size());
  const Decision decision = session.shortcuts.decide({.kind = Shortcut::kLaunch, .key = &key});
  const CUresult result = send(call, launch, function->id, packed, wait_if(decision));
  if (result == CUDA_SUCCESS) session.shortcuts.learn(decision, key);
  return result;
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
