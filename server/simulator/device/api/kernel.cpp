// The attributes of functions.
#include "server/simulator/device/kernels/kernel.hpp"
#include "server/simulator/device/release.hpp"

namespace rgpu::cpu {

// Registers are never allocated here. This many lets any block that PTX allows be launched.
constexpr int kReportedRegisters = 32;

int attribute_of(const ptx::Program& program, const ptx::Function& function,
                 const KernelSettings& settings, CUfunction_attribute attribute) {
  if (const auto set = settings.find(attribute); set != settings.end()) return set->second;
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return static_cast<int>(function.max_threads);
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES:
      return static_cast<int>(function.static_shared_bytes);
    case CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES:
      return static_cast<int>(program.constant_bytes);
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES:
      return static_cast<int>(function.frame_bytes);
    case CU_FUNC_ATTRIBUTE_NUM_REGS:
      return kReportedRegisters;
    case CU_FUNC_ATTRIBUTE_PTX_VERSION:
      return program.target;
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION:
      return release().architecture;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      return kSharedBytes - static_cast<int>(function.static_shared_bytes);
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
      return CU_SHAREDMEM_CARVEOUT_DEFAULT;
    default:
      require(static_cast<unsigned>(attribute) < CU_FUNC_ATTRIBUTE_MAX);
      return 0;
  }
}

// What is set for a function overrides what is set for its library's kernel, in either order.
int attribute_of(const Kernel& kernel, CUfunction_attribute attribute) {
  const bool inherits = kernel.inherited && !kernel.settings.contains(attribute);
  return attribute_of(*kernel.module->program, *kernel.function,
                      inherits ? *kernel.inherited : kernel.settings, attribute);
}

void set_attribute(const ptx::Function& function, KernelSettings& settings,
                   CUfunction_attribute attribute, int value) {
  if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) {
    require(value >= 0 && value + function.static_shared_bytes <= kSharedBytesOptIn);
  } else if (attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) {
    require(value == 0 || value == 1);
  } else {
    require(attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT && value >= -1 &&
            value <= 100);
  }
  settings[attribute] = value;
}

void parameter_info(const ptx::Function& function, std::size_t index, std::size_t* offset,
                    std::size_t* size) {
  const auto& slots = function.signature.parameters;
  require(index < slots.size());
  out(offset) = slots[index].offset;
  if (size != nullptr) *size = slots[index].size;
}

}  // namespace rgpu::cpu

using namespace rgpu::cpu;

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction handle) {
  return api([&](Call& call) { out(value) = attribute_of(*kernel_in(call, handle), attribute); });
}

CUresult cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value) {
  return api([&](Call& call) {
    const auto kernel = kernel_in(call, handle);
    set_attribute(*kernel->function, kernel->settings, attribute, value);
  });
}

// These two state preferences, which a driver is free to ignore.
CUresult cuFuncSetCacheConfig(CUfunction handle, CUfunc_cache config) {
  return api([&](Call& call) {
    kernel_in(call, handle);
    require(static_cast<unsigned>(config) <= CU_FUNC_CACHE_PREFER_EQUAL);
  });
}

CUresult cuFuncSetSharedMemConfig(CUfunction handle, CUsharedconfig config) {
  return api([&](Call& call) {
    kernel_in(call, handle);
    require(static_cast<unsigned>(config) <= CU_SHARED_MEM_CONFIG_EIGHT_BYTE_BANK_SIZE);
  });
}

CUresult cuFuncGetParamInfo(CUfunction handle, std::size_t index, std::size_t* offset,
                            std::size_t* size) {
  return api(
      [&](Call& call) { parameter_info(*kernel_in(call, handle)->function, index, offset, size); });
}

#if CUDA_VERSION >= 13020
CUresult cuFuncGetParamCount(CUfunction handle, std::size_t* count) {
  return api([&](Call& call) {
    out(count) = kernel_in(call, handle)->function->signature.parameters.size();
  });
}
#endif

CUresult cuFuncGetName(const char** name, CUfunction handle) {
  return api(
      [&](Call& call) { out(name) = call.driver.kernels.at(handle)->function->name.c_str(); });
}

CUresult cuFuncGetModule(CUmodule* module, CUfunction handle) {
  return api([&](Call& call) {
    out(module) = reinterpret_cast<CUmodule>(call.driver.kernels.at(handle)->module);
  });
}

// A module is decoded whole, so a function that has a handle is loaded.
CUresult cuFuncIsLoaded(CUfunctionLoadingState* state, CUfunction handle) {
  return api([&](Call& call) {
    call.driver.kernels.at(handle);
    out(state) = CU_FUNCTION_LOADING_STATE_LOADED;
  });
}

CUresult cuFuncLoad(CUfunction handle) {
  return api([&](Call& call) { call.driver.kernels.at(handle); });
}
