// Libraries and their kernels, which belong to no context.

#include "client/call/waits/idle.hpp"
#include "client/memory/device_memory.hpp"
#include "generated/kernels/shim_calls.hpp"
#include "proto/api/driver/image.hpp"
#include "shim/driver/kernels/functions.hpp"
#include "shim/driver/kernels/images.hpp"

namespace rgpu::shim {
namespace {

// The worker's driver always takes a copy of the code, so the promise to preserve it is not needed.
CUresult check_options(const Call& call, const CUlibraryOption* names, void** values,
                       unsigned count) {
  if (count != 0 && (names == nullptr || values == nullptr)) return CUDA_ERROR_INVALID_VALUE;
  for (unsigned i = 0; i < count; ++i) {
    if (static_cast<unsigned>(names[i]) >= CU_LIBRARY_NUM_OPTIONS) return CUDA_ERROR_INVALID_VALUE;
    if (names[i] == CU_LIBRARY_HOST_UNIVERSAL_FUNCTION_AND_DATA_TABLE && values[i] != nullptr) {
      return call.refuse("a remote device cannot share tables of functions with this process");
    }
  }
  return CUDA_SUCCESS;
}

// Loading a function may wait for the context, so nothing there may be waiting for the host.
bool may_load_ahead(const Call& call) {
  return call.context() != nullptr && may_skip_wait(call, Shortcut::kPrefetch);
}

// `scope` is as for describe().
void take_described(Call& call, rgpuBytes described, KeyId scope) {
  const Session& session = call.session();
  for (Reader each(bytes_at(described.data, described.size)); !each.done();) {
    const auto [kernel_id, function_id, facts] = each.get<rgpuDescribedKernel>();
    const std::string_view name = as_text(each.take_sized());
    const Bytes layout = each.take_sized();
    auto* kernel = session.find<Kernel>(kernel_id);
    auto* function = session.find<Function>(function_id);
    auto* library = kernel != nullptr ? session.find<Library>(kernel->owner) : nullptr;
    if (library == nullptr || function == nullptr) continue;
    describe(*function, name, facts, layout, scope);
    library->kernels.emplace(name, kernel_id);
    if (kernel->function_in(call.context_id()) == 0)
      kernel->functions.emplace_back(call.context_id(), function_id);
  }
}

CUresult load(Call& call, CUlibrary* library, Bytes image, JitOptions& options) {
  const CUresult result = load_module(call, image, options, [&](const LastPiece& last) {
    const KeyId scope = call.session().kernel_settings.id();
    rgpuBytes report{};
    rgpuBytes described{};
    const CUresult loaded =
        remote::rgpuLoadLibrary(call, library, last.offset, last.bytes, options.encoded(),
                                may_load_ahead(call), &report, &described);
    options.take(report);
    take_described(call, described, scope);
    return loaded;
  });
  if (result != CUDA_SUCCESS) return explain_ptx(result, ptx_version(image));
  if (auto* loaded = call.session().find<Library>(*library))
    loaded->ptx_version = ptx_version(image);
  return CUDA_SUCCESS;
}

using GetVariable = decltype(&remote::cuLibraryGetGlobal);

CUresult get_variable(Call& call, GetVariable get, CUdeviceptr* address, size_t* bytes,
                      CUlibrary library, const char* name) {
  if (address == nullptr) return get(call, address, bytes, library, name, {});
  std::size_t size = 0;
  if (const CUresult result = get(call, address, &size, library, name, {})) return result;
  if (bytes != nullptr) *bytes = size;
  return record_variable(call, *address, size, call.context_id(), id_of(library));
}

// The last kernel that the program has looked up.
struct LastKernel : Part {
  HandleId id = 0;
};

// A program that has used the last kernel that it looked up will most likely use the next.
bool should_describe_ahead(const Call& call) {
  const auto* last = call.session().find<Kernel>(call.session().parts.get<LastKernel>().id);
  return last != nullptr && last->is_used && may_load_ahead(call);
}

CUresult get_described_kernel(Call& call, CUkernel& handle, CUlibrary library, const char* name) {
  const KeyId scope = call.session().kernel_settings.id();
  rgpuBytes described{};
  const CUresult result = remote::rgpuGetDescribedKernel(call, &handle, library, name, &described);
  take_described(call, described, scope);
  return result;
}

CUresult stale_kernel(CUkernel kernel) {
  return kernel == nullptr ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_INVALID_HANDLE;
}

}  // namespace

CUresult by_hand::cuLibraryLoadData(Call& call, CUlibrary* library, const void* code,
                                    CUjit_option* jitOptions, void** jitOptionsValues,
                                    unsigned int numJitOptions, CUlibraryOption* libraryOptions,
                                    void** libraryOptionValues, unsigned int numLibraryOptions) {
  if (library == nullptr || code == nullptr) return CUDA_ERROR_INVALID_VALUE;
  JitOptions jit;
  if (const CUresult result = jit.read(call, numJitOptions, jitOptions, jitOptionsValues))
    return result;
  if (const CUresult result =
          check_options(call, libraryOptions, libraryOptionValues, numLibraryOptions))
    return result;
  const auto bytes = image_bytes(code);
  return bytes ? load(call, library, *bytes, jit) : CUDA_ERROR_INVALID_IMAGE;
}

CUresult by_hand::cuLibraryLoadFromFile(Call& call, CUlibrary* library, const char* fileName,
                                        CUjit_option* jitOptions, void** jitOptionsValues,
                                        unsigned int numJitOptions, CUlibraryOption* libraryOptions,
                                        void** libraryOptionValues,
                                        unsigned int numLibraryOptions) {
  if (library == nullptr || fileName == nullptr) return CUDA_ERROR_INVALID_VALUE;
  Buffer contents;
  if (const CUresult result = read_image(call, fileName, contents)) return result;
  if (!is_whole_image(contents.bytes())) return CUDA_ERROR_INVALID_IMAGE;
  return cuLibraryLoadData(call, library, contents.data(), jitOptions, jitOptionsValues,
                           numJitOptions, libraryOptions, libraryOptionValues, numLibraryOptions);
}

CUresult by_hand::cuLibraryGetKernel(Call& call, CUkernel* pKernel, CUlibrary library,
                                     const char* name) {
  Session& session = call.session();
  auto* loaded = session.find<Library>(library);
  if (loaded == nullptr || pKernel == nullptr || name == nullptr || !call.may_answer())
    return remote::cuLibraryGetKernel(call, pKernel, library, name);
  if (const auto known = loaded->kernels.find(name); known != loaded->kernels.end()) {
    *pKernel = as_handle<CUkernel>(known->second);
  } else if (const CUresult result =
                 should_describe_ahead(call)
                     ? get_described_kernel(call, *pKernel, library, name)
                     : remote::cuLibraryGetKernel(call, pKernel, library, name)) {
    return result;
  } else if ((loaded = session.find<Library>(library)) != nullptr) {
    loaded->kernels.emplace(name, id_of(*pKernel));
  }
  session.parts.get<LastKernel>().id = id_of(*pKernel);
  return CUDA_SUCCESS;
}

CUresult by_hand::cuKernelSetAttribute(Call& call, CUfunction_attribute attrib, int val,
                                       CUkernel kernel, CUdevice dev) {
  const CUresult result = remote::cuKernelSetAttribute(call, attrib, val, kernel, dev);
  call.session().kernel_settings.forget();
  return result;
}

CUresult by_hand::cuKernelSetCacheConfig(Call& call, CUkernel kernel, CUfunc_cache config,
                                         CUdevice dev) {
  const CUresult result = remote::cuKernelSetCacheConfig(call, kernel, config, dev);
  call.session().kernel_settings.forget();
  return result;
}

CUresult by_hand::cuLibraryGetGlobal(Call& call, CUdeviceptr* dptr, size_t* bytes,
                                     CUlibrary library, const char* name) {
  return get_variable(call, remote::cuLibraryGetGlobal, dptr, bytes, library, name);
}

CUresult by_hand::cuLibraryGetManaged(Call& call, CUdeviceptr* dptr, size_t* bytes,
                                      CUlibrary library, const char* name) {
  return get_variable(call, remote::cuLibraryGetManaged, dptr, bytes, library, name);
}

CUresult by_hand::cuLibraryGetUnifiedFunction(Call& call, void** fptr, CUlibrary library,
                                              const char* symbol) {
  if (fptr == nullptr) return CUDA_ERROR_INVALID_VALUE;
  cuuint64_t address = 0;
  if (const CUresult result = remote::rgpuGetUnifiedFunction(call, &address, library, symbol))
    return result;
  return answer(fptr, as_handle<void*>(address));
}

CUresult by_hand::cuKernelGetFunction(Call& call, CUfunction* pFunc, CUkernel kernel) {
  if (pFunc == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (call.session().find<Kernel>(kernel) == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  Function* function = nullptr;
  if (const CUresult result = find_function(call, id_of(kernel), call.context_id(), function))
    return result;
  return answer(pFunc, as_handle<CUfunction>(function->id));
}

CUresult by_hand::cuKernelGetLibrary(Call& call, CUlibrary* pLib, CUkernel kernel) {
  const auto* found = call.session().find<Kernel>(kernel);
  return found != nullptr ? answer(pLib, as_handle<CUlibrary>(found->owner))
                          : CUDA_ERROR_INVALID_HANDLE;
}

CUresult by_hand::cuKernelGetName(Call& call, const char** name, CUkernel hfunc) {
  auto* kernel = call.session().find<Kernel>(hfunc);
  if (kernel != nullptr && kernel->symbol.empty()) {
    rgpuBytes symbol{};
    if (const CUresult result = remote::rgpuGetKernelName(call, hfunc, &symbol)) return result;
    kernel = call.session().find<Kernel>(hfunc);
    if (kernel != nullptr && kernel->symbol.empty())
      kernel->symbol = as_text(bytes_at(symbol.data, symbol.size));
  }
  return kernel != nullptr ? answer(name, kernel->symbol.c_str()) : stale_kernel(hfunc);
}

}  // namespace rgpu::shim
