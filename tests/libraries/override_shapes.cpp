// Gives cuDNN real vectors of vectors, and prints what it makes of them. It needs no GPU.

#include <cudnn.h>

#include <array>
#include <cstdio>
#include <vector>

namespace {

using Shapes = std::vector<std::vector<int64_t>>;

void finalize_with(const Shapes& shapes, const Shapes& strides) {
  const std::array<int64_t, 2> ids{1, 2};
  cudnnBackendDescriptor_t pack = nullptr;
  std::printf("%d", cudnnBackendCreateDescriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, &pack));
  auto set = [&](auto name, auto type, int count, const void* elements) {
    std::printf(" %d", cudnnBackendSetAttribute(pack, name, type, count, elements));
  };
  set(CUDNN_ATTR_VARIANT_PACK_OVERRIDE_UNIQUE_IDS, CUDNN_TYPE_INT64, ids.size(), ids.data());
  set(CUDNN_ATTR_VARIANT_PACK_OVERRIDE_SHAPES, CUDNN_TYPE_VOID_PTR, 1, &shapes);
  set(CUDNN_ATTR_VARIANT_PACK_OVERRIDE_STRIDES, CUDNN_TYPE_VOID_PTR, 1, &strides);
  std::printf(" %d", cudnnBackendFinalize(pack));
  std::array<char, 200> error{};
  cudnnGetLastErrorString(error.data(), error.size());
  std::printf(" %s\n", error.data());
  cudnnBackendDestroyDescriptor(pack);
}

}  // namespace

int main() {
  const Shapes shapes{{2, 8, 128, 64}, {2, 8}};
  const Shapes strides{{65536, 8192, 64, 1}, {8, 1}};
  finalize_with(shapes, strides);
  finalize_with(shapes, strides);
  finalize_with({shapes[0]}, strides);
  finalize_with(shapes, {});
}
