// The matrix instructions of a warp. Each lane holds a fragment; the layouts are the PTX manual's.
#include "server/simulator/device/ptx/block.hpp"
#include "server/simulator/device/ptx/builder.hpp"
#include "server/simulator/device/ptx/reals.hpp"

namespace rgpu::cpu::ptx {
namespace {

using U32 = std::uint32_t;

// They read each other's registers, so all must be in the same function.
void require_whole_warp(const Thread& thread) {
  bool is_whole = thread.lanes == ~0U;
  for (U32 lane = 0; is_whole && lane < kWarpSize; ++lane) {
    is_whole = thread.in_lane(lane).function == thread.function;
  }
  if (is_whole) return;
  throw Fault{CUDA_ERROR_ILLEGAL_INSTRUCTION, "a matrix instruction that not all lanes reach"};
}

const std::vector<Argument>& fragment(Builder& b, std::size_t index, std::size_t registers) {
  const auto& items = b.argument(index).items;
  if (items.size() != registers) b.fail("a fragment has the wrong length");
  return items;
}

// Lane 8m + r offers the address of row r of matrix m. The mode says whether to transpose.
template <bool kStores>
void move_matrices(Thread& thread, const Instruction& instruction) {
  require_whole_warp(thread);
  const auto [count, space] = instruction.operands[4];
  for (U32 matrix = 0; matrix < count; ++matrix) {
    U32 value = kStores ? thread.get<U32>(instruction.operands[matrix]) : 0;
    for (std::size_t half = 0; half < 2; ++half) {
      std::size_t row = thread.lane() / 4;
      std::size_t column = std::size_t{thread.lane()} % 4 * 2 + half;
      if (instruction.mode != 0) std::swap(row, column);
      const std::uint64_t address = thread.in_lane(std::size_t{matrix} * 8 + row).offered;
      std::byte* there =
          thread.block->locate(thread, static_cast<Space>(space), address, 16, kStores) +
          2 * column;
      std::byte* here = reinterpret_cast<std::byte*>(&value) + 2 * half;
      std::copy_n(kStores ? here : there, 2, kStores ? there : here);
    }
    if (!kStores) thread.set(instruction.operands[matrix], value);
  }
}

template <bool kStores>
void decode_move(Builder& b) {
  for (const char* word : {"sync", "aligned", "m8n8", "b16"}) b.take_one({word});
  const U32 count = 1U << b.take_one({"x1", "x2", "x4"});
  const bool transposes = b.take("trans");
  const Space space = b.take_any({"shared", "shared::cta"}) >= 0 ? Space::kShared : Space::kGeneric;
  b.expect_count(2);
  std::array<Operand, 4> values;
  const auto& items = fragment(b, kStores ? 1 : 0, count);
  for (U32 i = 0; i < count; ++i) {
    values[i] = kStores ? b.source(items[i], kTypeOf<U32>) : b.target(items[i]);
  }
  emit_warp_meeting(b, b.address(b.argument(kStores ? 0 : 1)));
  b.emit(move_matrices<kStores>,
         {values[0], values[1], values[2], values[3], {count, static_cast<std::uint64_t>(space)}},
         transposes ? 1 : 0);
}

// Each lane offers its two elements of a row.
void transpose(Thread& thread, const Instruction& instruction) {
  require_whole_warp(thread);
  const U32 row = thread.lane() / 4;
  U32 value = 0;
  for (U32 half = 0; half < 2; ++half) {
    const U32 column = thread.lane() % 4 * 2 + half;
    const std::uint64_t pair = thread.in_lane(column * 4 + row / 2).offered;
    value |= (pair >> row % 2 * 16 & 0xFFFF) << half * 16;
  }
  thread.set(instruction.operands[0], value);
}

void decode_transpose(Builder& b) {
  for (const char* word : {"sync", "aligned", "m8n8", "trans", "b16"}) b.take_one({word});
  b.expect_count(2);
  emit_warp_meeting(b, b.source(b.argument(1), kTypeOf<U32>));
  b.emit(transpose, {b.target(b.argument(0))});
}

// An element's type: a narrow float, or else a plain type.
struct Element {
  std::optional<Narrow> narrow;
  Type type;
  bool saturates = false;

  U32 per_register() const { return narrow ? 32 / narrow->width : 4 / type.bytes; }

  double read(U32 bits, U32 index) const {
    if (narrow) return narrow->read(bits, static_cast<int>(index));
    if (type.kind == Type::kFloat) return from_bits<float>(bits);
    if (type.bytes == 4) return static_cast<std::int32_t>(bits);
    const std::uint8_t byte = bits >> index * 8;
    return type.kind == Type::kSigned ? static_cast<std::int8_t>(byte) : byte;
  }

  U32 write(double value, U32 index) const {
    if (narrow) return narrow->write(value, static_cast<int>(index));
    if (saturates) return clamp_to<std::int32_t>(value);
    return type.kind == Type::kFloat ? to_bits(static_cast<float>(value))
                                     : static_cast<std::int64_t>(value);
  }
};

// D = A * B + C, of 16 by 8 elements.
struct Product {
  struct Matrix {
    Element element;
    std::vector<Operand> registers;
  };
  U32 depth = 0;
  Matrix d, a, b, c;
};

void multiply(Thread& thread, const Instruction& instruction) {
  require_whole_warp(thread);
  const auto& [depth, d, a, b, c] = *static_cast<const Product*>(
      thread.function->details[instruction.operands[0].constant].get());
  const U32 packed = a.element.per_register();
  const U32 in_c = c.element.per_register();
  std::array<double, 4> sums{};
  for (U32 i = 0; i < 4; ++i)
    sums[i] = c.element.read(thread.get<U32>(c.registers[i / in_c]), i % in_c);
  for (U32 word = 0; word < depth / packed; ++word) {
    const U32 neighbour = word % 4;
    const U32 part = word / 4;
    const Thread& has_a = thread.in_lane(thread.lane() / 4 * 4 + neighbour);
    for (U32 index = 0; index < packed; ++index) {
      std::array<double, 2> of_rows{};
      std::array<double, 2> of_columns{};
      for (U32 i = 0; i < 2; ++i) {
        const Thread& has_b = thread.in_lane((thread.lane() % 4 * 2 + i) * 4 + neighbour);
        of_rows[i] = a.element.read(has_a.get<U32>(a.registers[part * 2 + i]), index);
        of_columns[i] = b.element.read(has_b.get<U32>(b.registers[part]), index);
      }
      for (U32 i = 0; i < 4; ++i) sums[i] += of_rows[i / 2] * of_columns[i % 2];
    }
  }
  std::array<U32, 4> results{};
  const U32 in_d = d.element.per_register();
  for (U32 i = 0; i < 4; ++i) results[i / in_d] |= d.element.write(sums[i], i % in_d);
  for (std::size_t i = 0; i < d.registers.size(); ++i) thread.set(d.registers[i], results[i]);
}

void decode_mma(Builder& b) {
  for (const char* word : {"sync", "aligned", "row", "col"}) b.take_one({word});
  const auto product = std::make_shared<Product>();
  auto& [depth, d, left, right, c] = *product;
  depth = 4U << b.take_one({"m16n8k4", "m16n8k8", "m16n8k16", "m16n8k32"});
  for (Product::Matrix* matrix : {&d, &left, &right, &c}) {
    Element& element = matrix->element;
    if (!(element.narrow = b.take_narrow())) element.type = b.take_type();
    const bool is_factor = matrix == &left || matrix == &right;
    if (element.narrow ? !is_factor && element.narrow->width != 16
                       : element.type.bytes != (is_factor ? 1 : 4)) {
      throw Unsupported{};
    }
  }
  d.element.saturates = d.element.type.kind == Type::kSigned && b.take("satfinite");
  const U32 packed = left.element.per_register();
  if (packed != right.element.per_register() || depth % (4 * packed) != 0) throw Unsupported{};
  b.expect_count(4);
  auto read = [&](Product::Matrix& matrix, std::size_t index, U32 elements) {
    for (const Argument& item : fragment(b, index, elements / matrix.element.per_register())) {
      matrix.registers.push_back(b.source(item, kTypeOf<U32>));
    }
  };
  read(left, 1, depth / 2);
  read(right, 2, depth / 4);
  read(c, 3, 4);
  // The results wait in temporaries, since later lanes still read the registers of A and B.
  const auto& targets = fragment(b, 0, 4 / d.element.per_register());
  for (std::size_t i = 0; i < targets.size(); ++i) d.registers.push_back(b.temporary());
  emit_warp_meeting(b, {});
  b.emit(multiply, {constant(b.function().details.size())});
  b.function().details.push_back(product);
  for (std::size_t i = 0; i < targets.size(); ++i) {
    b.emit_pure([](U32 x) { return x; }, b.target(targets[i]), d.registers[i]);
  }
}

}  // namespace

void add_matrix_ops(Decoders& decoders) {
  decoders.any["ldmatrix"] = decode_move<false>;
  decoders.any["stmatrix"] = decode_move<true>;
  decoders.any["movmatrix"] = decode_transpose;
  decoders.any["mma"] = decode_mma;
}

}  // namespace rgpu::cpu::ptx
