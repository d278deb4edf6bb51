// Loading modules.

#include "generated/shim_calls.hpp"
#include "proto/api/driver/image.hpp"
#include "shim/driver/kernels/images.hpp"

namespace rgpu::shim {
namespace {

CUresult load(Call& call, CUmodule* module, Bytes image, JitOptions options) {
  const CUresult result = load_module(call, image, options, [&](const LastPiece& last) {
    rgpuBytes results{};
    rgpuBytes info_log{};
    rgpuBytes error_log{};
    const CUresult loaded = remote::rgpuLoadModule(
        call, module, last.offset, last.bytes, options.encoded(), &results, &info_log, &error_log);
    options.take(results, info_log, error_log);
    return loaded;
  });
  return result == CUDA_SUCCESS ? result : explain_ptx(result, ptx_version(image));
}

}  // namespace

CUresult by_hand::cuModuleLoad(Call& call, CUmodule* module, const char* fname) {
  if (const CUresult result = call.check_context()) return result;
  if (module == nullptr || fname == nullptr) return CUDA_ERROR_INVALID_VALUE;
  Buffer contents;
  if (const CUresult result = read_image(call, fname, contents)) return result;
  return load(call, module, contents.bytes(), {});
}

CUresult by_hand::cuModuleLoadData(Call& call, CUmodule* module, const void* image) {
  return cuModuleLoadDataEx(call, module, image, 0, nullptr, nullptr);
}

CUresult by_hand::cuModuleLoadDataEx(Call& call, CUmodule* module, const void* image,
                                     unsigned int numOptions, CUjit_option* options,
                                     void** optionValues) {
  if (const CUresult result = call.check_context()) return result;
  if (module == nullptr || image == nullptr) return CUDA_ERROR_INVALID_VALUE;
  JitOptions jit;
  if (const CUresult result = jit.read(call, numOptions, options, optionValues)) return result;
  const auto bytes = image_bytes(image);
  return bytes ? load(call, module, *bytes, jit) : CUDA_ERROR_INVALID_IMAGE;
}

}  // namespace rgpu::shim
