// Textures and surfaces. They have more operands than an instruction, so these travel in pairs.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "proto/base/text.hpp"
#include "server/simulator/device/ptx/block.hpp"
#include "server/simulator/device/ptx/builder.hpp"
#include "server/simulator/device/ptx/texture.hpp"

namespace rgpu::cpu::ptx {
namespace {

using U32 = std::uint32_t;
using U64 = std::uint64_t;

enum Geometry { k1D, k2D, k3D, kLayered1D, kLayered2D, kCube, kLayeredCube };
constexpr std::array<unsigned, 7> kAxes{1, 2, 3, 1, 2, 3, 3};

// The mode of a fetch: its geometry, these bits, and above them the channel to gather.
constexpr unsigned kGeometryMask = 7;
constexpr unsigned kIntegers = 8;
constexpr unsigned kGathers = 16;
constexpr unsigned kChannelShift = 5;

enum Outside { kTrap, kClamp, kReadZero };

std::shared_ptr<const Texture> find(const Thread& thread, const Operand& operand, bool is_surface) {
  const U64 handle = thread.get(operand);
  auto texture = thread.block->launch().find_texture(handle);
  if (texture && texture->is_surface == is_surface) return texture;
  const auto& references = thread.block->launch().program->references;
  const char* kind = is_surface ? "surface" : "texture";
  throw Fault{CUDA_ERROR_ILLEGAL_ADDRESS,
              handle - kReferenceWindow < references.size()
                  ? text("nothing is bound to the ", kind, " reference ",
                         references[handle - kReferenceWindow].name)
                  : text(handle, " is not a ", kind, " object of this context")};
}

template <class T>
std::array<T, 2> halves(const Thread& thread, const Operand& pair) {
  return std::bit_cast<std::array<T, 2>>(thread.get(pair));
}

Operand pair(Builder& b, Operand low, Operand high) {
  return b.emit_pure([](U32 x, U32 y) { return U64{y} << 32 | x; }, b.temporary(), low, high);
}

std::span<const Argument> items_of(const Argument& vector) {
  if (vector.kind == Argument::kList) return vector.items;
  return {&vector, 1};
}

// The first `count` members of a vector, and zeros after them.
std::array<Operand, 3> members(Builder& b, std::span<const Argument> items, unsigned count,
                               Type type) {
  if (items.size() < count) b.fail("a coordinate is missing");
  std::array<Operand, 3> operands{};
  for (unsigned i = 0; i < count; ++i) operands[i] = b.source(items[i], type);
  return operands;
}

struct Location {
  Operand handle;
  std::array<Operand, 3> position;
  Operand layer;
};

// Reads `[handle, {layer, x, y, z}]`.
Location locate(Builder& b, const Argument& address, Geometry geometry, Type type) {
  if (address.kind != Argument::kAddress || address.items.size() < 2) {
    b.fail("expected a texture or surface and its coordinates in brackets");
  }
  if (address.items.size() > 2) throw Unsupported{"a separate sampler"};
  Location location{b.source(address.items[0], kTypeOf<U64>), {}, {}};
  auto items = items_of(address.items[1]);
  if (geometry == kLayered1D || geometry == kLayered2D || geometry == kLayeredCube) {
    location.layer = members(b, items, 1, kTypeOf<U32>)[0];
    items = items.subspan(1);
  }
  location.position = members(b, items, kAxes[geometry], type);
  return location;
}

// Writes `bits` bits of the two words to each of `targets` in turn.
void scatter(Builder& b, std::span<const Argument> targets, const std::array<Operand, 2>& words,
             U64 bits) {
  for (std::size_t i = 0; i < targets.size(); ++i) {
    b.emit_pure([](U64 word, U64 at, U64 spare) { return word >> at << spare >> spare; },
                b.target(targets[i]), words[i * bits / 64], constant(i * bits % 64),
                constant(64 - bits));
  }
}

// Operands: x and y, then z and the layer, which both become the result; handle; level; offsets.
void fetch_texel(Thread& thread, const Instruction& instruction) {
  const auto& operands = instruction.operands;
  const unsigned geometry = instruction.mode & kGeometryMask;
  Fetch fetch{kAxes[geometry], geometry >= kCube, (instruction.mode & kIntegers) != 0};
  const auto [x, y] = halves<U32>(thread, operands[0]);
  const auto [z, layer] = halves<U32>(thread, operands[1]);
  const std::array<U32, 3> position{x, y, z};
  const auto offsets = halves<U32>(thread, operands[4])[0];
  for (unsigned axis = 0; axis < fetch.axes; ++axis) {
    fetch.position[axis] = fetch.has_integers
                               ? static_cast<double>(static_cast<std::int32_t>(position[axis]))
                               : std::bit_cast<float>(position[axis]);
    fetch.offset[axis] = static_cast<int>((offsets >> 8 * axis & 0xFF) ^ 0x80) - 0x80;
  }
  fetch.layer = layer;
  fetch.level = thread.get<float>(operands[3]);
  const auto texture = find(thread, operands[2], false);
  const auto result = std::bit_cast<std::array<U64, 2>>(
      (instruction.mode & kGathers) != 0
          ? gather(*texture, fetch, instruction.mode >> kChannelShift)
          : sample(*texture, fetch));
  thread.set(operands[0], result[0]);
  thread.set(operands[1], result[1]);
}

// Operands: each axis's pair of derivatives, of which the first becomes the level; handle; scale.
void find_level(Thread& thread, const Instruction& instruction) {
  const auto& operands = instruction.operands;
  const auto texture = find(thread, operands[3], false);
  std::array<double, 2> squares{};
  for (unsigned axis = 0; axis < 3; ++axis) {
    const std::size_t size = texture->levels.front().size[instruction.mode >= kCube ? 0 : axis];
    const auto steps = halves<float>(thread, operands[axis]);
    for (const unsigned i : {0, 1}) squares[i] += std::pow(steps[i] * static_cast<double>(size), 2);
  }
  const double longest = std::sqrt(std::max(squares[0], squares[1]));
  thread.set(operands[0], static_cast<float>(std::log2(longest * thread.get<float>(operands[4]))));
}

Operand level_from_gradients(Builder& b, const Location& location, Geometry geometry) {
  const auto across = members(b, items_of(b.argument(2)), kAxes[geometry], kTypeOf<float>);
  const auto down = members(b, items_of(b.argument(3)), kAxes[geometry], kTypeOf<float>);
  Operand scale = constant(to_bits(1.0F));
  if (geometry >= kCube) {
    const auto [x, y, z] = location.position;
    scale = b.emit_pure(
        [](float s, float t, float r) {
          return 0.5F / std::max({std::abs(s), std::abs(t), std::abs(r)});
        },
        b.temporary(), x, y, z);
  }
  const Operand level = pair(b, across[0], down[0]);
  b.emit(find_level,
         {level, pair(b, across[1], down[1]), pair(b, across[2], down[2]), location.handle, scale},
         geometry);
  return level;
}

void decode_fetch(Builder& b, unsigned mode) {
  enum { kBase, kLevel, kGradients };
  const int mipmap = std::max(b.take_any({"base", "level", "grad"}), 0);
  const auto geometry =
      static_cast<Geometry>(b.take_one({"1d", "2d", "3d", "a1d", "a2d", "cube", "acube"}));
  b.take_one({"v4"});
  if (b.take_type().bytes != 4) throw Unsupported{};
  const Type type = b.take_type();
  if (type.kind != Type::kFloat) mode |= kIntegers;
  const Location location = locate(b, b.argument(1), geometry, type);

  Operand level;
  if (mipmap == kGradients) level = level_from_gradients(b, location, geometry);
  if (mipmap == kLevel) level = b.source(b.argument(2), type);
  if (mipmap == kLevel && type.kind != Type::kFloat) {
    level = b.emit_pure([](std::int32_t n) { return static_cast<float>(n); }, b.temporary(), level);
  }
  std::size_t used = 2 + mipmap;
  Operand offsets;
  if (used < b.count() && b.argument(used).kind == Argument::kList) {
    const auto [x, y, z] = members(b, b.argument(used++).items, kAxes[geometry], kTypeOf<U32>);
    offsets = b.emit_pure(
        [](U32 s, U32 t, U32 r) { return (s & 0xFF) | (t & 0xFF) << 8 | (r & 0xFF) << 16; },
        b.temporary(), x, y, z);
  }
  if (used != b.count()) throw Unsupported{"a texture's depth comparison"};

  const std::array words{pair(b, location.position[0], location.position[1]),
                         pair(b, location.position[2], location.layer)};
  b.emit(fetch_texel, {words[0], words[1], location.handle, level, offsets},
         static_cast<int>(mode | geometry));
  // After `|` comes the predicate that says whether the texels were resident, as all here are.
  const Argument& result = b.argument(0);
  const bool asks_residency = result.kind == Argument::kPair;
  const auto targets = items_of(asks_residency ? result.items[0] : result);
  if (targets.size() != 4) b.fail("expected four results");
  scatter(b, targets, words, 32);
  if (asks_residency) b.emit_pure([](bool x) { return x; }, b.target(result.items[1]), constant(1));
}

// Operands: the two words of data; handle; x and y; z. The mode holds the size and `Outside`.
template <bool kStores>
void access_surface(Thread& thread, const Instruction& instruction) {
  const auto& operands = instruction.operands;
  const auto surface = find(thread, operands[2], true);
  const Level& level = surface->levels.front();
  const std::int64_t size = instruction.mode / 4;
  const auto [x, y] = halves<std::int32_t>(thread, operands[3]);
  if (x % size != 0) {
    throw Fault{CUDA_ERROR_MISALIGNED_ADDRESS,
                text("a surface access of ", size, " bytes starts at byte ", x)};
  }
  std::array<std::int64_t, 3> at{x / size, y, thread.get<std::int32_t>(operands[4])};
  const std::array<std::size_t, 3> room{level.pitch / size, level.size[1], level.size[2]};
  bool is_inside = true;
  for (std::size_t axis = 0; axis < at.size(); ++axis) {
    const auto last = static_cast<std::int64_t>(room[axis]) - 1;
    if (instruction.mode % 4 == kClamp)
      at[axis] = std::max<std::int64_t>(std::min(at[axis], last), 0);
    is_inside = is_inside && at[axis] >= 0 && at[axis] <= last;
  }
  if (!is_inside && instruction.mode % 4 == kTrap) {
    throw Fault{CUDA_ERROR_ILLEGAL_ADDRESS,
                text("byte ", x, " of row ", y, " of slice ", at[2], " is outside its surface")};
  }
  std::array<U64, 2> words{};
  if constexpr (kStores) {
    words = {thread.get(operands[0]), thread.get(operands[1])};
    if (is_inside) std::memcpy(level.row(at[1], at[2]) + at[0] * size, words.data(), size);
  } else {
    if (is_inside) std::memcpy(words.data(), level.row(at[1], at[2]) + at[0] * size, size);
    thread.set(operands[0], words[0]);
    thread.set(operands[1], words[1]);
  }
}

template <bool kStores>
void decode_surface(Builder& b) {
  b.take_one({"b"});
  const auto geometry = static_cast<Geometry>(b.take_one({"1d", "2d", "3d", "a1d", "a2d"}));
  b.take_any({"ca", "cg", "cs", "cv", "wb", "wt"});
  const unsigned lanes = 1U << (b.take_any({"v2", "v4"}) + 1);
  const U64 bits = 8 * b.take_type().bytes;
  const int outside = b.take_one({"trap", "clamp", "zero"});
  b.expect_count(2);
  const auto data = items_of(b.argument(kStores ? 1 : 0));
  if (data.size() != lanes || bits > 64 || lanes * bits > 128)
    b.fail("the data do not fit the type");
  const Location location = locate(b, b.argument(kStores ? 0 : 1), geometry, kTypeOf<U32>);
  std::array<Operand, 2> words{};
  if (!kStores) words = {b.temporary(), b.temporary()};
  for (std::size_t i = 0; kStores && i < lanes; ++i) {
    Operand& word = words[i * bits / 64];
    word = b.emit_pure(
        [](U64 rest, U64 part, U64 at, U64 spare) { return rest | part << spare >> spare << at; },
        b.temporary(), word, b.source(data[i], kTypeOf<U64>), constant(i * bits % 64),
        constant(64 - bits));
  }
  b.emit(access_surface<kStores>,
         {words[0], words[1], location.handle, pair(b, location.position[0], location.position[1]),
          geometry == k3D ? location.position[2] : location.layer},
         static_cast<int>(lanes * bits / 8 * 4) + outside);
  if (!kStores) scatter(b, data, words, bits);
}

// The mode is the position of the question in decode_query's list.
template <bool kSurface>
void query(Thread& thread, const Instruction& instruction) {
  const auto texture = find(thread, instruction.operands[1], kSurface);
  const std::size_t levels = texture->levels.size();
  const auto [width, height, depth] =
      texture->levels[std::min<std::size_t>(thread.get<U32>(instruction.operands[2]), levels - 1)]
          .size;
  const bool is_cube = (texture->array_flags & CUDA_ARRAY3D_CUBEMAP) != 0;
  const bool is_layered = (texture->array_flags & CUDA_ARRAY3D_LAYERED) != 0;
  const std::array<std::size_t, 8> answers{
      width,
      height,
      is_layered || is_cube ? 1 : depth,
      is_layered ? depth / (is_cube ? 6 : 1) : 0,
      levels,
      (texture->sampler.flags & CU_TRSF_NORMALIZED_COORDINATES) != 0 ? 1U : 0U,
      texture->sampler.filterMode,
      1};
  thread.set(instruction.operands[0], answers[instruction.mode]);
}

template <bool kSurface>
void decode_query(Builder& b) {
  const bool has_level = !kSurface && b.take("level");
  const int question = b.take_one({"width", "height", "depth", "array_size", "num_mipmap_levels",
                                   "normalized_coords", "filter_mode", "num_samples"});
  b.take_one({"b32"});
  b.expect_count(has_level ? 3 : 2);
  b.emit(query<kSurface>,
         {b.target(0), b.address(b.argument(1)), has_level ? b.source<U32>(2) : Operand{}},
         question);
}

}  // namespace

void add_texture_ops(Decoders& decoders) {
  decoders.any["tex"] = [](Builder& b) { decode_fetch(b, 0); };
  decoders.any["tld4"] = [](Builder& b) {
    decode_fetch(b, kGathers | b.take_one({"r", "g", "b", "a"}) << kChannelShift);
  };
  decoders.any["txq"] = decode_query<false>;
  decoders.any["suq"] = decode_query<true>;
  decoders.any["suld"] = decode_surface<false>;
  decoders.any["sust"] = decode_surface<true>;
}

}  // namespace rgpu::cpu::ptx
