// Tensor maps. They are checked and encoded, but no instruction that reads one is executed.
#include <algorithm>
#include <cstring>

#include "server/simulator/device/call.hpp"

using namespace rgpu::cpu;

namespace {

constexpr unsigned kMaxRank = 5;

// What a CUtensorMap holds on this device.
struct Map {
  enum Kind : std::uint8_t { kTiled = 1, kIm2col, kIm2colWide };
  std::uint64_t address;
  std::array<std::uint64_t, kMaxRank - 1> strides;
  std::array<std::uint32_t, kMaxRank> last_indices;
  std::array<std::uint32_t, kMaxRank> box;  // for im2col: channels, pixels, and the wide mode
  std::array<std::int16_t, kMaxRank - 2> lower_corner, upper_corner;
  std::array<std::uint8_t, kMaxRank> steps;
  std::uint8_t kind, type, rank, interleave, swizzle, promotion, fill;
  std::array<std::uint8_t, 24> unused;

  bool is_padded() const { return type >= CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN16B; }
  unsigned alignment() const {
    return is_padded() || interleave == CU_TENSOR_MAP_INTERLEAVE_32B ? 32 : 16;
  }
};
static_assert(sizeof(Map) == sizeof(CUtensorMap));

// The arguments that all three encodings take.
struct Tensor {
  unsigned type, rank;
  void* address;
  const cuuint64_t *sizes, *strides;
  const cuuint32_t* steps;
  unsigned interleave, swizzle, promotion, fill;
};

void set_address(Map& map, void* address) {
  map.address = reinterpret_cast<std::uintptr_t>(address);
  require(map.address % map.alignment() == 0);
}

void store(CUtensorMap* to, const Map& map) {
  require(to != nullptr && reinterpret_cast<std::uintptr_t>(to) % 64 == 0);
  std::memcpy(static_cast<void*>(to), &map, sizeof map);
}

Map start_map(Map::Kind kind, const Tensor& tensor) {
  const bool is_interleaved = tensor.interleave != CU_TENSOR_MAP_INTERLEAVE_NONE;
  const bool is_float = tensor.type >= CU_TENSOR_MAP_DATA_TYPE_FLOAT16 &&
                        tensor.type <= CU_TENSOR_MAP_DATA_TYPE_TFLOAT32_FTZ;
  require(
      tensor.type <= CU_TENSOR_MAP_DATA_TYPE_16U6_ALIGN16B && tensor.rank <= kMaxRank &&
      tensor.rank >= (is_interleaved || kind != Map::kTiled ? 3 : 1) && tensor.sizes != nullptr &&
      tensor.steps != nullptr && (tensor.strides != nullptr || tensor.rank == 1) &&
      tensor.interleave <= CU_TENSOR_MAP_INTERLEAVE_32B &&
      tensor.swizzle <= CU_TENSOR_MAP_SWIZZLE_128B_ATOM_64B &&
      tensor.promotion <= CU_TENSOR_MAP_L2_PROMOTION_L2_256B && tensor.fill <= (is_float ? 1 : 0));
  require(tensor.interleave != CU_TENSOR_MAP_INTERLEAVE_32B ||
          tensor.swizzle == CU_TENSOR_MAP_SWIZZLE_32B);
  Map map{};
  map.kind = kind;
  map.type = tensor.type;
  map.rank = tensor.rank;
  map.interleave = tensor.interleave;
  map.swizzle = tensor.swizzle;
  map.promotion = tensor.promotion;
  map.fill = tensor.fill;
  set_address(map, tensor.address);
  for (unsigned axis = 0; axis < tensor.rank; ++axis) {
    const bool has_step = axis != 0 || is_interleaved;
    require(tensor.sizes[axis] - 1 <= UINT32_MAX && (!has_step || tensor.steps[axis] - 1 < 8));
    map.last_indices[axis] = tensor.sizes[axis] - 1;
    map.steps[axis] = has_step ? tensor.steps[axis] : 1;
    if (axis == 0) continue;
    const std::uint64_t stride = map.strides[axis - 1] = tensor.strides[axis - 1];
    require(stride % map.alignment() == 0 && stride >> 40 == 0);
  }
  require(tensor.type != CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN8B || tensor.sizes[0] % 2 == 0);
  if (!map.is_padded()) return map;
  const bool has_six_bits = tensor.type == CU_TENSOR_MAP_DATA_TYPE_16U6_ALIGN16B;
  require(tensor.sizes[0] % 128 == 0 && !(has_six_bits && is_interleaved) &&
          (map.swizzle == CU_TENSOR_MAP_SWIZZLE_NONE || map.swizzle == CU_TENSOR_MAP_SWIZZLE_128B ||
           map.swizzle == CU_TENSOR_MAP_SWIZZLE_128B_ATOM_32B ||
           (map.swizzle == CU_TENSOR_MAP_SWIZZLE_128B_ATOM_64B && has_six_bits)));
  return map;
}

// Checks the box's innermost dimension.
void check_row(const Map& map) {
  constexpr std::array<unsigned, 16> kBits{8,  16, 32, 32, 64, 64, 16, 32,
                                           64, 16, 32, 32, 32, 4,  8,  8};
  const unsigned elements = map.box[0];
  require(elements - 1 < 256 && (!map.is_padded() || elements == 128));
  if (map.interleave != CU_TENSOR_MAP_INTERLEAVE_NONE) return;
  const unsigned bits = elements * kBits[map.type];
  require((map.kind != Map::kTiled || bits % 128 == 0) &&
          (map.swizzle == CU_TENSOR_MAP_SWIZZLE_NONE ||
           bits <= 128U << std::min<unsigned>(map.swizzle, CU_TENSOR_MAP_SWIZZLE_128B)));
}

void set_corners(Map& map, const int* lower, const int* upper, unsigned count) {
  const int limit = 1 << (16 / count - 1);
  require(lower != nullptr && upper != nullptr);
  for (unsigned i = 0; i < count; ++i) {
    for (const int offset : {lower[i], upper[i]}) require(offset >= -limit && offset < limit);
    require(std::int64_t{map.last_indices[i + 1]} + upper[i] >= lower[i]);
    map.lower_corner[i] = static_cast<std::int16_t>(lower[i]);
    map.upper_corner[i] = static_cast<std::int16_t>(upper[i]);
  }
}

}  // namespace

CUresult cuTensorMapEncodeTiled(CUtensorMap* to, CUtensorMapDataType type, cuuint32_t rank,
                                void* address, const cuuint64_t* sizes, const cuuint64_t* strides,
                                const cuuint32_t* box, const cuuint32_t* steps,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  return api([&](Call& call) {
    call.context();
    Map map = start_map(Map::kTiled, {type, rank, address, sizes, strides, steps, interleave,
                                      swizzle, promotion, fill});
    std::copy_n(&out(box), rank, map.box.begin());
    require(std::all_of(box, box + rank, [](cuuint32_t side) { return side - 1 < 256; }));
    check_row(map);
    store(to, map);
  });
}

CUresult cuTensorMapEncodeIm2col(CUtensorMap* to, CUtensorMapDataType type, cuuint32_t rank,
                                 void* address, const cuuint64_t* sizes, const cuuint64_t* strides,
                                 const int* lower, const int* upper, cuuint32_t channels,
                                 cuuint32_t pixels, const cuuint32_t* steps,
                                 CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                 CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  return api([&](Call& call) {
    call.context();
    Map map = start_map(Map::kIm2col, {type, rank, address, sizes, strides, steps, interleave,
                                       swizzle, promotion, fill});
    require(pixels - 1 < 1024);
    map.box = {channels, pixels};
    check_row(map);
    set_corners(map, lower, upper, rank - 2);
    store(to, map);
  });
}

CUresult cuTensorMapEncodeIm2colWide(CUtensorMap* to, CUtensorMapDataType type, cuuint32_t rank,
                                     void* address, const cuuint64_t* sizes,
                                     const cuuint64_t* strides, int lower, int upper,
                                     cuuint32_t channels, cuuint32_t pixels,
                                     const cuuint32_t* steps, CUtensorMapInterleave interleave,
                                     CUtensorMapIm2ColWideMode mode, CUtensorMapSwizzle swizzle,
                                     CUtensorMapL2promotion promotion,
                                     CUtensorMapFloatOOBfill fill) {
  return api([&](Call& call) {
    call.context();
    Map map = start_map(Map::kIm2colWide, {type, rank, address, sizes, strides, steps, interleave,
                                           swizzle, promotion, fill});
    const bool is_fixed = mode == CU_TENSOR_MAP_IM2COL_WIDE_MODE_W128;
    require(is_fixed || (mode == CU_TENSOR_MAP_IM2COL_WIDE_MODE_W && pixels - 1 < 1024));
    require(swizzle >= CU_TENSOR_MAP_SWIZZLE_64B && swizzle <= CU_TENSOR_MAP_SWIZZLE_128B_ATOM_32B);
    map.box = {channels, is_fixed ? 128 : pixels, mode};
    check_row(map);
    set_corners(map, &lower, &upper, 1);
    store(to, map);
  });
}

CUresult cuTensorMapReplaceAddress(CUtensorMap* tensor_map, void* address) {
  return api([&](Call& call) {
    call.context();
    require(tensor_map != nullptr);
    Map map{};
    std::memcpy(&map, static_cast<void*>(tensor_map), sizeof map);
    set_address(map, address);
    store(tensor_map, map);
  });
}
