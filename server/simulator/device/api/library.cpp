// Libraries and their kernels, which belong to no context. A context gets a library's module when
// it first needs it.
#include <algorithm>

#include "proto/base/settings.hpp"
#include "proto/base/text.hpp"
#include "server/simulator/device/kernels/kernel.hpp"
#include "server/simulator/device/kernels/module.hpp"

using namespace rgpu;
using namespace rgpu::cpu;

namespace {

struct Library;

struct LibraryKernel {
  Library* library = nullptr;
  const ptx::Function* function = nullptr;
  std::vector<std::shared_ptr<KernelSettings>> settings;  // for each device
};

struct Library {
  std::string source;
  ptx::Program outline;
  std::map<std::string, CUkernel, std::less<>> kernels;
  ptx::Variables managed;
  std::map<std::uint64_t, std::weak_ptr<Module>> modules;  // by the id of their context
};

struct Libraries {
  Handles<CUlibrary, Library> libraries;
  Handles<CUkernel, LibraryKernel> kernels;
};

// Guarded by the driver's mutex, and like the driver never destroyed.
Libraries& all() {
  static auto* const instance = new Libraries;
  return *instance;
}

// Loading code into a context waits for its work. That is at a library's first use, unless this.
bool is_eager() { return setting("CUDA_MODULE_LOADING") == "EAGER"; }

void release_managed(Call& call, const Library& library) {
  for (const auto& [name, storage] : library.managed) call.driver.memory.release(storage.address);
}

// Managed variables are made and initialised here, once. Their owner is no context of the
// program's, so that they outlast all of those.
void make_outline(Call& call, Library& library) try {
  library.outline = translate(library.source, [&](const ptx::Variable& variable) -> ptx::Storage {
    if (!variable.is_managed) return {0, variable.size, nullptr};
    const auto [entry, is_new] = library.managed.try_emplace(std::string(variable.name));
    if (!is_new)
      throw LoadError{CUDA_ERROR_INVALID_PTX,
                      text("two managed variables are named ", variable.name)};
    const auto region = call.driver.memory.allocate(std::make_shared<Context>(),
                                                    Region::kManagedVariable, variable.size);
    entry->second = {region->address, region->size, nullptr};
    return *region;
  });
} catch (...) {
  release_managed(call, library);
  throw;
}

CUlibrary load(Call& call, std::span<const std::byte> image, const JitOptions& options) try {
  const auto library = std::make_shared<Library>();
  library->source = call.unlocked([image] { return extract_ptx(image); });
  if (const auto& stack = Call::thread().context_stack; is_eager() && !stack.empty())
    call.wait(work_of(*stack.back()));
  make_outline(call, *library);
  for (const ptx::Function& function : library->outline.functions) {
    if (!function.is_kernel || function.code.empty() || library->kernels.contains(function.name)) {
      continue;
    }
    const auto kernel =
        std::make_shared<LibraryKernel>(LibraryKernel{library.get(), &function, {}});
    std::generate_n(std::back_inserter(kernel->settings), call.driver.primary_contexts.size(),
                    [] { return std::make_shared<KernelSettings>(); });
    library->kernels[function.name] = all().kernels.add(kernel);
  }
  options.report_success(text("kernels decoded for the CPU device: ", library->kernels.size()));
  return all().libraries.add(library);
} catch (const LoadError& error) {
  options.report_failure(error);
}

// Neither option asks for anything: the image is always copied, and no function is unified.
void check_options(const CUlibraryOption* names, void** values, unsigned count) {
  require(count == 0 || (names != nullptr && values != nullptr));
  for (const unsigned name : std::span(names, count)) require(name < CU_LIBRARY_NUM_OPTIONS);
}

std::shared_ptr<Module> module_in(Call& call, Library& library,
                                  const std::shared_ptr<Context>& user) {
  const auto& context = home_of(user);
  std::erase_if(library.modules, [](const auto& entry) { return entry.second.expired(); });
  if (!library.modules.contains(context->id) && !is_eager()) call.wait(work_of(*context));
  if (auto module = library.modules[context->id].lock()) return module;
  auto module = add_module(call, context, library.source, library.managed);
  module->belongs_to_library = true;
  for (const auto& [name, kernel] : library.kernels) {
    call.driver.kernels.at(module->kernels.at(name))->inherited =
        all().kernels.at(kernel)->settings[context->device];
  }
  library.modules[context->id] = module;
  return module;
}

CUfunction function_in(Call& call, CUkernel handle, const std::shared_ptr<Context>& context) {
  const auto kernel = all().kernels.at(handle);
  return module_in(call, *kernel->library, context ? context : call.context())
      ->kernels.at(kernel->function->name);
}

KernelSettings& settings_on(Call& call, const LibraryKernel& kernel, CUdevice device) {
  return *kernel.settings[call.primary_context(device)->device];
}

}  // namespace

std::shared_ptr<Kernel> rgpu::cpu::kernel_in(Call& call, CUfunction handle,
                                             const std::shared_ptr<Context>& context) {
  const auto as_kernel = reinterpret_cast<CUkernel>(handle);
  return call.driver.kernels.at(
      all().kernels.contains(as_kernel) ? function_in(call, as_kernel, context) : handle);
}

CUresult cuLibraryLoadData(CUlibrary* handle, const void* image, CUjit_option* jit_names,
                           void** jit_values, unsigned jit_count, CUlibraryOption* names,
                           void** values, unsigned count) {
  return api([&](Call& call) {
    require(handle != nullptr);
    check_options(names, values, count);
    *handle = load(call, image_at(image), {jit_count, jit_names, jit_values});
  });
}

CUresult cuLibraryLoadFromFile(CUlibrary* handle, const char* path, CUjit_option* jit_names,
                               void** jit_values, unsigned jit_count, CUlibraryOption* names,
                               void** values, unsigned count) {
  return api([&](Call& call) {
    require(handle != nullptr);
    check_options(names, values, count);
    const JitOptions options(jit_count, jit_names, jit_values);
    *handle = load(call, call.unlocked([path] { return read_file(path); }), options);
  });
}

CUresult cuLibraryUnload(CUlibrary handle) {
  return api([&](Call& call) {
    const auto library = all().libraries.at(handle);
    all().libraries.remove(handle);
    for (const auto& [name, kernel] : library->kernels) all().kernels.remove(kernel);
    for (const auto& [context_id, held] : library->modules) {
      const auto module = held.lock();
      if (!module) continue;
      call.wait(work_of(*module->context));
      if (module->context->id == context_id) remove_module(call, *module);
    }
    release_managed(call, *library);
  });
}

CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary handle, const char* name) {
  return api([&](Call&) {
    require(kernel != nullptr && name != nullptr);
    const auto library = all().libraries.at(handle);
    const auto found = library->kernels.find(name);
    require(found != library->kernels.end(), CUDA_ERROR_NOT_FOUND);
    *kernel = found->second;
  });
}

CUresult cuLibraryGetKernelCount(unsigned* count, CUlibrary handle) {
  return api([&](Call&) { out(count) = all().libraries.at(handle)->kernels.size(); });
}

CUresult cuLibraryEnumerateKernels(CUkernel* kernels, unsigned capacity, CUlibrary handle) {
  return api([&](Call&) {
    const auto library = all().libraries.at(handle);
    require(kernels != nullptr);
    for (const auto& [name, kernel] : library->kernels) {
      if (capacity-- == 0) break;
      *kernels++ = kernel;
    }
  });
}

CUresult cuLibraryGetModule(CUmodule* module, CUlibrary handle) {
  return api([&](Call& call) {
    require(module != nullptr);
    const auto library = all().libraries.at(handle);
    *module = reinterpret_cast<CUmodule>(module_in(call, *library, call.context()).get());
  });
}

CUresult cuLibraryGetGlobal(CUdeviceptr* address, std::size_t* size, CUlibrary handle,
                            const char* name) {
  return api([&](Call& call) {
    const auto library = all().libraries.at(handle);
    find_variable(module_in(call, *library, call.context())->program->variables, name, address,
                  size);
  });
}

CUresult cuLibraryGetManaged(CUdeviceptr* address, std::size_t* size, CUlibrary handle,
                             const char* name) {
  return api(
      [&](Call&) { find_variable(all().libraries.at(handle)->managed, name, address, size); });
}

// cuda.h: without CU_DEVICE_ATTRIBUTE_UNIFIED_FUNCTION_POINTERS, no function is found.
CUresult cuLibraryGetUnifiedFunction(void** function, CUlibrary handle, const char* name) {
  return api([&](Call&) {
    require(function != nullptr && name != nullptr);
    all().libraries.at(handle);
    return CUDA_ERROR_INVALID_VALUE;
  });
}

CUresult cuKernelGetFunction(CUfunction* function, CUkernel handle) {
  return api([&](Call& call) { out(function) = function_in(call, handle, nullptr); });
}

CUresult cuKernelGetLibrary(CUlibrary* library, CUkernel handle) {
  return api([&](Call&) {
    out(library) = reinterpret_cast<CUlibrary>(all().kernels.at(handle)->library);
  });
}

CUresult cuKernelGetName(const char** name, CUkernel handle) {
  return api([&](Call&) { out(name) = all().kernels.at(handle)->function->name.c_str(); });
}

CUresult cuKernelGetParamInfo(CUkernel handle, std::size_t index, std::size_t* offset,
                              std::size_t* size) {
  return api([&](Call& call) {
    const auto kernel = all().kernels.at(handle);
    call.context();
    parameter_info(*kernel->function, index, offset, size);
  });
}

#if CUDA_VERSION >= 13020
CUresult cuKernelGetParamCount(CUkernel handle, std::size_t* count) {
  return api(
      [&](Call&) { out(count) = all().kernels.at(handle)->function->signature.parameters.size(); });
}
#endif

CUresult cuKernelGetAttribute(int* value, CUfunction_attribute attribute, CUkernel handle,
                              CUdevice device) {
  return api([&](Call& call) {
    const auto kernel = all().kernels.at(handle);
    out(value) = attribute_of(kernel->library->outline, *kernel->function,
                              settings_on(call, *kernel, device), attribute);
  });
}

CUresult cuKernelSetAttribute(CUfunction_attribute attribute, int value, CUkernel handle,
                              CUdevice device) {
  return api([&](Call& call) {
    const auto kernel = all().kernels.at(handle);
    set_attribute(*kernel->function, settings_on(call, *kernel, device), attribute, value);
  });
}

// A preference, which a driver is free to ignore.
CUresult cuKernelSetCacheConfig(CUkernel handle, CUfunc_cache config, CUdevice device) {
  return api([&](Call& call) {
    settings_on(call, *all().kernels.at(handle), device);
    require(static_cast<unsigned>(config) <= CU_FUNC_CACHE_PREFER_EQUAL);
  });
}
