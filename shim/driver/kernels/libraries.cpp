// Libraries and their kernels, which belong to no context.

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

CUresult load(Call& call, CUlibrary* library, Bytes image, JitOptions& options) {
  LastPiece last;
  if (const CUresult result = stage_module(call, image, options, last)) return result;
  rgpuBytes report{};
  const CUresult result =
      remote::rgpuLoadLibrary(call, library, last.offset, last.bytes, options.encoded(), &report);
  options.take(report);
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
