// Fatbins, cubins and PTX: the readers of both ends, and the CPU device's behind them.

#include <cuda.h>

#include "proto/api/driver/image.hpp"
#include "shim/driver/kernels/narrow_fatbin.hpp"

namespace {

// As the worker does, which gives a driver only what is whole.
void load(rgpu::Bytes image) {
  static const bool has_context = [] {
    CUcontext context = nullptr;
    return cuInit(0) == CUDA_SUCCESS && cuDevicePrimaryCtxRetain(&context, 0) == CUDA_SUCCESS &&
           cuCtxSetCurrent(context) == CUDA_SUCCESS;
  }();
  if (!has_context) std::abort();
  CUmodule module = nullptr;
  if (rgpu::is_whole_image(image) && cuModuleLoadData(&module, image.data()) == CUDA_SUCCESS) {
    cuModuleUnload(module);
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace rgpu;
  std::vector<std::byte> bytes(size + 1);  // with the NUL that ends a text
  std::ranges::copy(bytes_at(data, size), bytes.begin());
  const ImageKind kind = image_kind(bytes.data());
  const auto image =
      kind != ImageKind::kFatbinWrapper ? image_bytes(bytes.data(), bytes.size()) : std::nullopt;
  if (!image) return 0;
  load(*image);
  if (kind != ImageKind::kFatbin) return 0;
  const std::array<shim::Target, 2> targets{{{75, false}, {120, true}}};
  const Buffer narrowed = shim::narrow_fatbin(*image, targets);
  if (!narrowed.empty()) load(narrowed.bytes());
  return 0;
}
