// Loading modules, and finding what they define.
#include "server/simulator/device/kernels/module.hpp"
#include "proto/base/text.hpp"

using namespace rgpu;
using namespace rgpu::cpu;

namespace {

CUmodule load(Call& call, std::span<const std::byte> image, const JitOptions& options = {}) try {
  const std::string source = call.unlocked([image] { return extract_ptx(image); });
  const auto context = call.context();
  call.synchronize(*context);
  call.wait(work_of(*context));
  const auto module = add_module(call, context, source);
  options.report_success(text("kernels decoded for the CPU device: ", module->kernels.size()));
  return reinterpret_cast<CUmodule>(module.get());
} catch (const LoadError& error) {
  options.report_failure(error);
}

std::shared_ptr<Module> module_of(Call& call, CUmodule handle) {
  auto module = call.driver.modules.at(handle);
  require_no_fault(*module->context);
  return module;
}

}  // namespace

CUresult cuModuleLoadDataEx(CUmodule* handle, const void* image, unsigned count,
                            CUjit_option* names, void** values) {
  return api([&](Call& call) {
    call.context();
    require(handle != nullptr);
    const JitOptions options(count, names, values);
    *handle = load(call, image_at(image), options);
  });
}

CUresult cuModuleLoadData(CUmodule* handle, const void* image) {
  return cuModuleLoadDataEx(handle, image, 0, nullptr, nullptr);
}

CUresult cuModuleLoadFatBinary(CUmodule* handle, const void* image) {
  return cuModuleLoadData(handle, image);
}

CUresult cuModuleLoad(CUmodule* handle, const char* path) {
  return api([&](Call& call) {
    call.context();
    require(handle != nullptr && path != nullptr);
    *handle = load(call, call.unlocked([path] { return read_file(path); }));
  });
}

CUresult cuModuleUnload(CUmodule handle) {
  return api([&](Call& call) {
    const auto module = module_of(call, handle);
    require(!module->belongs_to_library, CUDA_ERROR_NOT_PERMITTED);
    call.synchronize(*module->context);
    call.driver.modules.at(handle);  // another thread may have unloaded it during the wait
    remove_module(call, *module);
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule handle, const char* name) {
  return api([&](Call& call) {
    require(function != nullptr && name != nullptr);
    const auto module = module_of(call, handle);
    const auto found = module->kernels.find(name);
    require(found != module->kernels.end(), CUDA_ERROR_NOT_FOUND);
    *function = found->second;
  });
}

CUresult cuModuleGetGlobal_v2(CUdeviceptr* address, std::size_t* size, CUmodule handle,
                              const char* name) {
  return api([&](Call& call) {
    find_variable(module_of(call, handle)->program->variables, name, address, size);
  });
}

CUresult cuModuleGetLoadingMode(CUmoduleLoadingMode* mode) {
  return api([&](Call&) { out(mode) = CU_MODULE_EAGER_LOADING; });
}

CUresult cuModuleGetFunctionCount(unsigned* count, CUmodule handle) {
  return api([&](Call& call) { out(count) = module_of(call, handle)->kernels.size(); });
}

CUresult cuModuleEnumerateFunctions(CUfunction* functions, unsigned capacity, CUmodule handle) {
  return api([&](Call& call) {
    const auto module = module_of(call, handle);
    require(functions != nullptr);
    for (const auto& [name, kernel] : module->kernels) {
      if (capacity-- == 0) break;
      *functions++ = kernel;
    }
  });
}
