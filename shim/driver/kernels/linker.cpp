// The driver's linker.

#include "generated/kernels/shim_calls.hpp"
#include "proto/api/driver/image.hpp"
#include "shim/driver/kernels/images.hpp"

namespace rgpu::shim {
namespace {

// Every step of a link writes to the options of its creation.
void take_report(Call& call, CUlinkState state, rgpuBytes report) {
  if (auto* link = call.session().find<LinkState>(state)) link->options.take(report);
}

CUresult add(Call& call, CUlinkState state, CUjitInputType type, Bytes input, const char* name,
             unsigned count, const CUjit_option* names, void** values) {
  JitOptions own;
  LastPiece last;
  if (const CUresult result = own.read(call, count, names, values)) return result;
  if (const CUresult result = stage_image(call, input, last)) return result;
  rgpuBytes report{};
  rgpuBytes own_report{};
  const CUresult result = remote::rgpuLinkAdd(call, state, type, last.offset, last.bytes, name,
                                              own.encoded(), &report, &own_report);
  take_report(call, state, report);
  own.take(own_report);
  return result == CUDA_SUCCESS ? result : explain_ptx(result, ptx_version(input));
}

}  // namespace

CUresult by_hand::cuLinkCreate_v2(Call& call, unsigned int numOptions, CUjit_option* options,
                                  void** optionValues, CUlinkState* stateOut) {
  JitOptions jit;
  if (const CUresult result = jit.read(call, numOptions, options, optionValues)) return result;
  rgpuBytes report{};
  const CUresult result = remote::rgpuLinkCreate(call, stateOut, jit.encoded(), &report);
  jit.take(report);
  if (result != CUDA_SUCCESS || stateOut == nullptr) return result;
  if (auto* link = call.session().find<LinkState>(*stateOut)) link->options = std::move(jit);
  return CUDA_SUCCESS;
}

CUresult by_hand::cuLinkAddData_v2(Call& call, CUlinkState state, CUjitInputType type, void* data,
                                   size_t size, const char* name, unsigned int numOptions,
                                   CUjit_option* options, void** optionValues) {
  if (data == nullptr || size >= kMaxImageBytes) return CUDA_ERROR_INVALID_VALUE;
  Bytes input = bytes_at(data, size);
  // A wrapper holds the address of its fatbin.
  if (type == CU_JIT_INPUT_FATBINARY && size >= sizeof(FatbinHeader) &&
      image_kind(data) == ImageKind::kFatbinWrapper) {
    const auto fatbin = image_bytes(data);
    if (!fatbin) return CUDA_ERROR_INVALID_IMAGE;
    input = *fatbin;
  }
  return add(call, state, type, input, name, numOptions, options, optionValues);
}

CUresult by_hand::cuLinkAddFile_v2(Call& call, CUlinkState state, CUjitInputType type,
                                   const char* path, unsigned int numOptions, CUjit_option* options,
                                   void** optionValues) {
  if (call.session().find<LinkState>(state) == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  if (path == nullptr) return CUDA_ERROR_INVALID_VALUE;
  Buffer contents;
  if (const CUresult result = read_image(call, path, contents)) return result;
  const Bytes input = contents.bytes().first(contents.size() - (type != CU_JIT_INPUT_PTX));
  return add(call, state, type, input, path, numOptions, options, optionValues);
}

// The image lasts as long as the link.
CUresult by_hand::cuLinkComplete(Call& call, CUlinkState state, void** cubinOut, size_t* sizeOut) {
  if (call.session().find<LinkState>(state) == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  if (cubinOut == nullptr) return CUDA_ERROR_INVALID_VALUE;
  std::size_t size = 0;
  rgpuBytes report{};
  const CUresult linked = remote::rgpuLinkComplete(call, state, &size, &report);
  take_report(call, state, report);
  Buffer image;
  if (const CUresult result = linked != CUDA_SUCCESS ? linked : fetch(call, size, image))
    return explain_ptx(result, {});
  auto* link = call.session().find<LinkState>(state);
  if (link == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  if (sizeOut != nullptr) *sizeOut = size;
  return answer(cubinOut, link->images.emplace_back(std::move(image)).data());
}

}  // namespace rgpu::shim
