// Loads, stores and atomics. Whatever PTX orders at all is sequentially consistent here.
#include <algorithm>
#include <atomic>
#include <cstring>

#include "server/cpu_device/ptx/block.hpp"
#include "server/cpu_device/ptx/builder.hpp"

namespace rgpu::cpu::ptx {
namespace {

Space take_space(Builder& b) {
  if (b.take_any({"global", "const"}) >= 0) return Space::kGlobal;
  if (b.take_any({"shared", "shared::cta"}) >= 0) return Space::kShared;
  if (b.take("local")) return Space::kLocal;
  b.take_any({"param", "param::entry", "param::func"});
  return Space::kGeneric;
}

bool take_ordering(Builder& b) {
  b.take_any({"cta", "cluster", "gpu", "sys"});
  return b.take_any({"volatile", "relaxed", "acquire", "release", "acq_rel", "sc"}) >= 0;
}

// Returns how many operands the hints add.
std::size_t take_cache_hints(Builder& b) {
  const bool has_policy = b.take("L2::cache_hint");
  for (const char* hint : {"weak", "nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt"}) b.take(hint);
  b.drop_prefixed("L1::");
  b.drop_prefixed("L2::");
  return has_policy ? 1 : 0;
}

// Operand 0 is the address and the rest are the elements; the mode is the space.
template <class T, int kCount, bool kStores, bool kOrdered>
void transfer(Thread& thread, const Instruction& instruction) {
  std::byte* bytes = thread.block->locate(thread, static_cast<Space>(instruction.mode),
                                          thread.get(instruction.operands[0]), sizeof(T) * kCount);
  for (int i = 1; i <= kCount; ++i, bytes += sizeof(T)) {
    const Operand& element = instruction.operands[i];
    T value = kStores ? thread.get<T>(element) : T{};
    if constexpr (kOrdered) {
      const std::atomic_ref cell(*reinterpret_cast<T*>(bytes));
      kStores ? cell.store(value) : void(value = cell.load());
    } else {
      kStores ? std::memcpy(bytes, &value, sizeof(T)) : std::memcpy(&value, bytes, sizeof(T));
    }
    if constexpr (!kStores) thread.set(element, value);
  }
  // Ending the turn keeps a warp in step from one volatile access to the next, which reductions
  // written without __syncwarp rely on.
  if constexpr (kOrdered) thread.state = Thread::kReady;
}

template <class T, bool kStores, bool kOrdered>
constexpr std::array<Handler, 3> kTransfers{transfer<T, 1, kStores, kOrdered>,
                                            transfer<T, 2, kStores, kOrdered>,
                                            transfer<T, 4, kStores, kOrdered>};

template <bool kStores>
void decode_transfer(Builder& b) {
  const Space space = take_space(b);
  const bool ordered = take_ordering(b);
  const int log_count = b.take_any({"v2", "v4"}) + 1;
  const Type type = b.take_type();
  if (b.take("v8")) throw Unsupported{};
  b.expect_count(2 + take_cache_hints(b));

  const Argument& data = b.argument(kStores ? 1 : 0);
  const std::span elements =
      data.kind == Argument::kList ? std::span(data.items) : std::span(&data, 1);
  std::array<Operand, 4> values;
  for (std::size_t i = 0; i < std::min(elements.size(), values.size()); ++i) {
    values[i] = kStores ? b.source(elements[i], type) : b.target(elements[i]);
  }
  if (elements.size() != 1U << log_count) b.fail("the vector has the wrong length");
  const Operand address = b.address(b.argument(kStores ? 0 : 1));

  // Only the width matters, and for a load the sign.
  const bool extends = !kStores && type.kind == Type::kSigned;
  using Types = TypeList<std::uint8_t, std::int8_t, std::uint16_t, std::int16_t, std::uint32_t,
                         std::int32_t, std::uint64_t, std::int64_t>;
  with(Types{}, {extends ? Type::kSigned : Type::kUnsigned, type.bytes}, [&]<class T>(T) {
    b.emit((ordered ? kTransfers<T, kStores, true> : kTransfers<T, kStores, false>)[log_count],
           {address, values[0], values[1], values[2], values[3]}, static_cast<int>(space));
  });
}

enum Update { kAdd, kMin, kMax, kExchange, kCompareAndSwap, kAnd, kOr, kXor, kInc, kDec };

template <class T>
T updated(int update, T old, T value, T replacement) {
  if (update == kMin) return std::min(old, value);
  if (update == kMax) return std::max(old, value);
  if (update == kExchange) return value;
  if constexpr (std::is_floating_point_v<T>) {
    return old + value;
  } else {
    switch (update) {
      case kCompareAndSwap:
        return old == value ? replacement : old;
      case kAnd:
        return old & value;
      case kOr:
        return old | value;
      case kXor:
        return old ^ value;
      case kInc:
        return old >= value ? 0 : old + 1;
      case kDec:
        return old == 0 || old > value ? value : T(to_bits(old) - 1);
      default:
        return T(to_bits(old) + to_bits(value));
    }
  }
}

template <class T>
void atomic_update(Thread& thread, const Instruction& instruction) {
  const auto& [result, address, value, replacement, update] = instruction.operands;
  const std::atomic_ref cell(*reinterpret_cast<T*>(thread.block->locate(
      thread, static_cast<Space>(instruction.mode), thread.get(address), sizeof(T))));
  T old = cell.load();
  while (!cell.compare_exchange_weak(
      old,
      updated(thread.get<int>(update), old, thread.get<T>(value), thread.get<T>(replacement)))) {
  }
  // A swap that changes nothing is usually a wait for a lock, which another thread must release.
  const bool waits = update.constant == kCompareAndSwap
                         ? old != thread.get<T>(value)
                         : update.constant == kExchange && old == thread.get<T>(value);
  if (waits) thread.state = Thread::kReady;
  thread.set(result, old);
}

template <bool kReturns>
void decode_atomic(Builder& b) {
  const Space space = take_space(b);
  take_ordering(b);
  const int update =
      b.take_one({"add", "min", "max", "exch", "cas", "and", "or", "xor", "inc", "dec"});
  const Type type = b.take_type();
  if (b.take_any({"v2", "v4", "v8"}) >= 0 || (type.kind == Type::kFloat && update > kExchange)) {
    throw Unsupported{};
  }
  constexpr std::size_t kFirst = kReturns ? 1 : 0;
  const bool swaps = update == kCompareAndSwap;
  with(Numbers{}, type, [&]<class T>(T) {
    b.expect_count(kFirst + (swaps ? 3 : 2) + take_cache_hints(b));
    b.emit(atomic_update<T>,
           {kReturns ? b.target(0) : Operand{kSink}, b.address(b.argument(kFirst)),
            b.source<T>(kFirst + 1), swaps ? b.source<T>(kFirst + 2) : Operand{}, constant(update)},
           static_cast<int>(space));
  });
}

// An update of one shared word orders as a fence does, and ThreadSanitizer understands it.
void fence(Thread&, const Instruction&) {
  static std::atomic<unsigned> fences;
  ++fences;
}

void decode_fence(Builder& b) {
  take_ordering(b);
  b.take("gl");
  b.emit(fence);
}

void decode_prefetch(Builder& b) {
  take_space(b);
  b.drop_prefixed("L");
}

}  // namespace

void add_memory_ops(Decoders& decoders) {
  auto& op = decoders.any;
  op["ld"] = op["ldu"] = decode_transfer<false>;
  op["st"] = decode_transfer<true>;
  op["atom"] = decode_atomic<true>;
  op["red"] = decode_atomic<false>;
  op["membar"] = op["fence"] = decode_fence;
  op["prefetch"] = op["prefetchu"] = decode_prefetch;
}

}  // namespace rgpu::cpu::ptx
