// Asynchronous copies, which here finish at once, and the barriers in memory that count them.
#include <algorithm>
#include <cstring>

#include "server/simulator/device/ptx/access.hpp"

namespace rgpu::cpu::ptx {
namespace {

using U32 = std::uint32_t;

constexpr std::size_t kBulkUnit = 16;

// The state that an arrival returns is the phase's parity, so both ways to wait are the same.
struct Barrier {
  std::uint64_t phase : 1;
  std::uint64_t expected : 20;
  std::uint64_t pending : 20;
  std::uint64_t bytes_due : 23;  // wraps, as copies may finish before they are announced
};

Barrier& barrier_of(Thread& thread, const Instruction& instruction) {
  return *reinterpret_cast<Barrier*>(
      thread.block->locate(thread, static_cast<Space>(instruction.mode),
                           thread.get(instruction.operands[1]), sizeof(Barrier), true));
}

void initialise(Thread& thread, const Instruction& instruction) {
  const auto count = thread.get<U32>(instruction.operands[2]);
  barrier_of(thread, instruction) = {0, count, count, 0};
}

void change(Thread& thread, const Instruction& instruction) {
  const auto& [state, address, bytes, arrivals, drops] = instruction.operands;
  Barrier& barrier = barrier_of(thread, instruction);
  barrier.bytes_due += thread.get<U32>(bytes);
  barrier.pending -= thread.get<U32>(arrivals);
  barrier.expected -= thread.get<U32>(drops);
  thread.set(state, U32(barrier.phase));
  if (barrier.pending != 0 || barrier.bytes_due != 0) return;
  barrier.phase ^= 1;
  barrier.pending = barrier.expected;
}

void test(Thread& thread, const Instruction& instruction) {
  const bool is_over =
      barrier_of(thread, instruction).phase != (thread.get(instruction.operands[2]) & 1);
  thread.set(instruction.operands[0], is_over);
  if (!is_over) thread.state = Thread::kReady;
}

void emit_change(Builder& b, Space space, Operand state, std::size_t address, Operand bytes,
                 Operand arrivals = {}, Operand drops = {}) {
  b.emit(change, {state, b.address(b.argument(address)), bytes, arrivals, drops},
         static_cast<int>(space));
}

Operand negated(Builder& b, Operand count) {
  return b.emit_pure([](U32 x) { return -x; }, b.temporary(), count);
}

void decode_mbarrier(Builder& b) {
  const Space space = take_space(b);
  take_ordering(b);
  b.take_one({"b64"});
  if (b.take("inval")) return;
  if (b.take("init")) {
    return b.emit(initialise, {{}, b.address(b.argument(0)), b.source<U32>(1)},
                  static_cast<int>(space));
  }
  if (b.take_any({"test_wait", "try_wait"}) >= 0) {
    b.take("parity");
    return b.emit(test, {b.target(0), b.address(b.argument(1)), b.source<U32>(2)},
                  static_cast<int>(space));
  }
  const int arrival = b.take_any({"arrive", "arrive_drop"});
  const bool announces = b.take("expect_tx");
  if (arrival < 0) {
    if (!announces) b.take_one({"complete_tx"});
    return emit_change(b, space, {kSink}, 0,
                       announces ? b.source<U32>(1) : negated(b, b.source<U32>(1)));
  }
  b.take("noComplete");
  const Operand count = b.count() > 2 && !announces ? b.source<U32>(2) : constant(1);
  emit_change(b, space, b.target(0), 1, announces ? b.source<U32>(2) : Operand{}, count,
              arrival == 1 ? count : Operand{});
}

// The mode says whether it goes to shared memory, or comes from there.
void copy_bulk(Thread& thread, const Instruction& instruction) {
  const Space to = instruction.mode != 0 ? Space::kShared : Space::kGlobal;
  const Space from = instruction.mode != 0 ? Space::kGlobal : Space::kShared;
  for (std::size_t i = 0; i < thread.get<U32>(instruction.operands[2]); i += kBulkUnit) {
    std::byte* target =
        thread.block->locate(thread, to, thread.get(instruction.operands[0]) + i, kBulkUnit, true);
    std::memcpy(
        target,
        thread.block->locate(thread, from, thread.get(instruction.operands[1]) + i, kBulkUnit),
        kBulkUnit);
  }
}

void decode_bulk(Builder& b) {
  const bool loads = b.take_one({"bulk_group", "mbarrier::complete_tx::bytes"}) == 1;
  b.take_one({"global"});
  if (take_space(b) != Space::kShared) throw Unsupported{};
  b.expect_count((loads ? 4 : 3) + take_cache_hints(b));
  const Operand size = b.source<U32>(2);
  b.emit(copy_bulk, {b.address(b.argument(0)), b.address(b.argument(1)), size}, loads ? 1 : 0);
  if (loads) emit_change(b, Space::kShared, {kSink}, 3, negated(b, size));
}

// Bytes beyond those that the source has become zeros.
void copy_to_shared(Thread& thread, const Instruction& instruction) {
  const auto& [to, from, size, present, unused] = instruction.operands;
  std::byte* target = thread.block->locate(thread, Space::kShared, thread.get(to), size.constant);
  const std::size_t length = std::min<std::size_t>(thread.get<U32>(present), size.constant);
  const std::size_t step = length == size.constant ? length : 1;
  std::memset(target, 0, size.constant);
  for (std::size_t i = 0; i < length; i += step) {
    std::memcpy(target + i,
                thread.block->locate(thread, Space::kGlobal, thread.get(from) + i, step), step);
  }
}

void decode_copy(Builder& b) {
  b.take_one({"async"});
  const bool is_bulk = b.take("bulk");
  b.take("read");
  if (b.take_any({"commit_group", "wait_group", "wait_all"}) >= 0) return;
  if (is_bulk) return decode_bulk(b);
  if (b.take("mbarrier")) {
    // Without .noinc, it raises the count that its arrival then lowers.
    b.take_one({"arrive"});
    b.take_one({"b64"});
    return emit_change(b, take_space(b), {kSink}, 0, {}, constant(b.take("noinc") ? 1 : 0));
  }
  b.take_one({"global"});
  b.take_one({"shared", "shared::cta"});
  const bool is_partial = b.count() == 4 + take_cache_hints(b);
  const Operand size = b.source<U32>(2);
  if (size.constant != 4 && size.constant != 8 && size.constant != 16) throw Unsupported{};
  Operand present = is_partial ? b.source<U32>(3) : size;
  const Symbol* symbol = is_partial ? b.find(b.argument(3).name) : nullptr;
  if (symbol != nullptr && symbol->size == sizeof(bool)) {
    present = b.emit_pure([](bool ignored) { return ignored ? 0 : 16; }, b.temporary(), present);
  }
  b.emit(copy_to_shared, {b.address(b.argument(0)), b.address(b.argument(1)), size, present});
}

}  // namespace

void add_async_ops(Decoders& decoders) {
  decoders.any["cp"] = decode_copy;
  decoders.any["mbarrier"] = decode_mbarrier;
}

}  // namespace rgpu::cpu::ptx
