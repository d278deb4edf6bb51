// Functions and their launches.

#include "generated/shim_calls.hpp"

namespace rgpu::shim {
namespace {

constexpr std::size_t kMaxAcceptedShapes = 4096;
constexpr std::size_t kMaxParameterBytes = 64 << 10;  // twice the driver's limit
constexpr int kCacheConfigSetting = -1;

// Setting the value that an attribute already has cannot fail, and changes no answer.
template <class Send>
CUresult set(Call& call, CUfunction handle, int setting, int value, Send send) {
  Session& session = call.session();
  if (auto* function = session.find<Function>(handle)) {
    const auto known = function->settings.find(setting);
    if (known != function->settings.end() && known->second == value) return send();
    function->settings.erase(setting);
  }
  call.doubt();
  const CUresult result = send();
  session.memo.forget();
  auto* function = session.find<Function>(handle);
  if (result == CUDA_SUCCESS && function != nullptr) function->settings[setting] = value;
  return result;
}

CUresult pack(Call& call, const Function& function, void** values, Bytes& packed) {
  if (function.facts.knows_parameters == 0) {
    return call.refuse("kernelParams needs a driver of CUDA 12.4 or later on the server");
  }
  Buffer& buffer = call.thread().parameters;
  buffer.clear();
  for (const rgpuParameter& parameter : function.parameters) {
    const void* value = *values++;
    if (value == nullptr) return CUDA_ERROR_INVALID_VALUE;
    const std::span<std::byte> padding = buffer.extend(parameter.offset - buffer.size());
    std::fill(padding.begin(), padding.end(), std::byte{});
    buffer.append(bytes_at(value, parameter.size));
  }
  packed = buffer.bytes();
  return CUDA_SUCCESS;
}

CUresult read_extra(void** extra, Bytes& packed) {
  const void* data = nullptr;
  const std::size_t* size = nullptr;
  for (; extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) {
      data = extra[1];
    } else if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) {
      size = static_cast<const std::size_t*>(extra[1]);
    } else {
      return CUDA_ERROR_INVALID_VALUE;
    }
  }
  if (data == nullptr || size == nullptr) return CUDA_SUCCESS;
  if (*size > kMaxParameterBytes) return CUDA_ERROR_INVALID_VALUE;
  packed = bytes_at(data, *size);
  return CUDA_SUCCESS;
}

// The word may be no pointer at all, or one that the kernel never follows, so it only warns.
void look_for_pinned_addresses(const Call& call, Bytes packed) {
  const Session& session = call.session();
  for (Reader words(packed); words.rest().size() >= sizeof(CUdeviceptr);) {
    const auto word = words.get<CUdeviceptr>();
    if (session.addresses.is_device(word)) continue;
    const client::Range* range = session.ranges.find(word);
    if (range != nullptr && range->on_host()) call.warn_of_pinned_address();
  }
}

// What decides whether the driver accepts a launch, apart from shared memory. Any grid within the
// device's limits is as good as any other, unless the kernel has clusters.
Function::Shape shape_key(Call& call, const Function& function, const rgpuLaunchShape& shape,
                          std::size_t parameter_bytes) {
  Function::Shape key{shape.block[0],
                      shape.block[1],
                      shape.block[2],
                      shape.grid[0],
                      shape.grid[1],
                      shape.grid[2],
                      static_cast<unsigned>(parameter_bytes)};
  const Context* context = call.context();
  const Device* device = context != nullptr ? call.session().device(context->device) : nullptr;
  if (device == nullptr || function.facts.needs_clusters != 0 ||
      function.settings.contains(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH)) {
    return key;
  }
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const int limit = device->attributes.at(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X + axis).value;
    if (shape.grid[axis] - 1 < static_cast<unsigned>(limit)) key[3 + axis] = 1;
  }
  return key;
}

}  // namespace

CUresult by_hand::cuModuleGetFunction(Call& call, CUfunction* hfunc, CUmodule hmod,
                                      const char* name) {
  Session& session = call.session();
  if (hfunc == nullptr || name == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (const auto* module = session.find<Module>(hmod); module != nullptr && call.shortcuts()) {
    const auto known = module->functions.find(name);
    if (known != module->functions.end())
      return answer(hfunc, reinterpret_cast<CUfunction>(known->second));
  }

  CUfunction handle = nullptr;
  rgpuFunctionFacts facts{};
  rgpuBytes layout{};
  if (const CUresult result = remote::rgpuGetFunction(call, &handle, hmod, name, &facts, &layout)) {
    return result;
  }
  auto* module = session.find<Module>(hmod);
  auto* function = session.find<Function>(handle);
  if (module == nullptr || function == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  function->owner = module->name;
  function->context = module->context;
  function->symbol = name;
  function->facts = facts;
  std::size_t end = 0;
  for (Reader parameters(bytes_at(layout.data, layout.size)); !parameters.done();) {
    const auto parameter = parameters.get<rgpuParameter>();
    if (parameter.offset < end) throw ProtocolError("a kernel's parameters overlap");
    end = std::size_t{parameter.offset} + parameter.size;
    function->parameters.push_back(parameter);
  }
  // A function has one handle, however often it is asked for.
  const Name first = module->functions.try_emplace(name, function->name).first->second;
  return answer(hfunc, reinterpret_cast<CUfunction>(first));
}

CUresult by_hand::cuFuncGetModule(Call& call, CUmodule* hmod, CUfunction hfunc) {
  const auto* function = call.session().find<Function>(hfunc);
  if (function == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  return answer(hmod, reinterpret_cast<CUmodule>(function->owner));
}

CUresult by_hand::cuFuncGetName(Call& call, const char** name, CUfunction hfunc) {
  if (hfunc == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const auto* function = call.session().find<Function>(hfunc);
  if (function == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  return answer(name, function->symbol.c_str());
}

CUresult by_hand::cuFuncSetAttribute(Call& call, CUfunction hfunc, CUfunction_attribute attrib,
                                     int value) {
  auto send = [&] { return remote::cuFuncSetAttribute(call, hfunc, attrib, value); };
  if (static_cast<int>(attrib) == kCacheConfigSetting) call.doubt();
  return set(call, hfunc, attrib, value, send);
}

CUresult by_hand::cuFuncSetCacheConfig(Call& call, CUfunction hfunc, CUfunc_cache config) {
  auto send = [&] { return remote::cuFuncSetCacheConfig(call, hfunc, config); };
  return set(call, hfunc, kCacheConfigSetting, config, send);
}

// The first launch of each shape waits, so that a bad launch fails where it would locally.
CUresult by_hand::cuLaunchKernel(Call& call, CUfunction f, unsigned int gridDimX,
                                 unsigned int gridDimY, unsigned int gridDimZ,
                                 unsigned int blockDimX, unsigned int blockDimY,
                                 unsigned int blockDimZ, unsigned int sharedMemBytes,
                                 CUstream hStream, void** kernelParams, void** extra) {
  Session& session = call.session();
  const rgpuLaunchShape shape{
      {gridDimX, gridDimY, gridDimZ}, {blockDimX, blockDimY, blockDimZ}, sharedMemBytes};
  auto* function = session.find<Function>(f);
  if (function == nullptr) return remote::rgpuLaunch(call, f, shape, hStream, {});

  Bytes packed;
  if (const CUresult result = kernelParams != nullptr && extra != nullptr ? CUDA_ERROR_INVALID_VALUE
                              : kernelParams != nullptr
                                  ? pack(call, *function, kernelParams, packed)
                              : extra != nullptr ? read_extra(extra, packed)
                                                 : CUDA_SUCCESS) {
    return result;
  }
  look_for_pinned_addresses(call, packed);

  const std::uint64_t epoch = session.memo.epoch();
  if (std::exchange(function->accepted_epoch, epoch) != epoch) function->accepted.clear();
  const Function::Shape key = shape_key(call, *function, shape, packed.size());
  const auto known = function->accepted.find(key);
  const bool accepted = known != function->accepted.end() && sharedMemBytes <= known->second;
  if (!accepted) call.doubt();

  const CUresult result =
      remote::rgpuLaunch(call, f, shape, hStream, {packed.data(), packed.size()});
  if (!accepted && result == CUDA_SUCCESS && session.memo.epoch() == epoch &&
      (function = session.find<Function>(f)) != nullptr) {
    if (function->accepted.size() >= kMaxAcceptedShapes) function->accepted.clear();
    function->accepted[key] = sharedMemBytes;
  }
  return result;
}

}  // namespace rgpu::shim
