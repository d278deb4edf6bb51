// Loads, stores and atomics. Whatever PTX orders at all is sequentially consistent here.
#include <algorithm>
#include <atomic>
#include <cstring>

#include "server/simulator/device/ptx/access.hpp"

namespace rgpu::cpu::ptx {
namespace {

std::span<const Argument> vector_at(Builder& b, std::size_t index, int log_count) {
  const Argument& data = b.argument(index);
  const auto elements = data.kind == Argument::kList ? std::span(data.items) : std::span(&data, 1);
  if (elements.size() != 1U << log_count) b.fail("the vector has the wrong length");
  return elements;
}

// Operand 0 is the address and the rest are the elements; the mode is the space.
template <class T, int kCount, bool kStores, bool kOrdered>
void transfer(Thread& thread, const Instruction& instruction) {
  std::byte* bytes =
      thread.block->locate(thread, static_cast<Space>(instruction.mode),
                           thread.get(instruction.operands[0]), sizeof(T) * kCount, kStores);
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
  const int log_count = b.take_any({"v2", "v4", "v8"}) + 1;
  const Type type = b.take_type();
  b.expect_count(2 + take_cache_hints(b));

  const auto elements = vector_at(b, kStores ? 1 : 0, log_count);
  std::array<Operand, 8> values;
  for (std::size_t i = 0; i < elements.size(); ++i) {
    values[i] = kStores ? b.source(elements[i], type) : b.target(elements[i]);
  }
  Operand address = b.address(b.argument(kStores ? 0 : 1));

  // Only the width matters, and for a load the sign.
  const bool extends = !kStores && type.kind == Type::kSigned;
  using Types = TypeList<std::uint8_t, std::int8_t, std::uint16_t, std::int16_t, std::uint32_t,
                         std::int32_t, std::uint64_t, std::int64_t>;
  with(Types{}, {extends ? Type::kSigned : Type::kUnsigned, type.bytes}, [&]<class T>(T) {
    const auto& handlers = ordered ? kTransfers<T, kStores, true> : kTransfers<T, kStores, false>;
    for (std::size_t i = 0; i < elements.size(); i += 4, address.constant += 4 * sizeof(T)) {
      b.emit(handlers[std::min(log_count, 2)],
             {address, values[i], values[i + 1], values[i + 2], values[i + 3]},
             static_cast<int>(space));
    }
  });
}

enum Update {
  kAtomicAdd,
  kAtomicMin,
  kAtomicMax,
  kExchange,
  kCompareAndSwap,
  kAnd,
  kOr,
  kXor,
  kInc,
  kDec
};

template <class T>
T updated(int update, T old, T value, T replacement) {
  if (update == kAtomicMin) return std::min(old, value);
  if (update == kAtomicMax) return std::max(old, value);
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
std::atomic_ref<T> cell_at(Thread& thread, const Instruction& instruction) {
  return std::atomic_ref(*reinterpret_cast<T*>(
      thread.block->locate(thread, static_cast<Space>(instruction.mode),
                           thread.get(instruction.operands[1]), sizeof(T), true)));
}

template <class T>
void atomic_update(Thread& thread, const Instruction& instruction) {
  const auto& [result, address, value, replacement, update] = instruction.operands;
  const std::atomic_ref cell = cell_at<T>(thread, instruction);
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

// Operand 3 is the format.
template <class T>
void atomic_narrow_update(Thread& thread, const Instruction& instruction) {
  const auto& [result, address, value, packed_format, update] = instruction.operands;
  const auto format = std::bit_cast<Narrow>(packed_format.constant);
  const std::atomic_ref cell = cell_at<T>(thread, instruction);
  T old = cell.load();
  for (T bits = 0;; bits = 0) {
    for (int lane = 0; lane < format.lanes; ++lane) {
      bits |= format.write(updated(static_cast<int>(update.constant), format.read(old, lane),
                                   format.read(thread.get(value), lane), 0.0),
                           lane);
    }
    if (cell.compare_exchange_weak(old, bits)) break;
  }
  thread.set(result, old);
}

// Each element of a vector is updated by itself.
template <bool kReturns>
void decode_atomic(Builder& b) {
  const Space space = take_space(b);
  take_ordering(b);
  const int update =
      b.take_one({"add", "min", "max", "exch", "cas", "and", "or", "xor", "inc", "dec"});
  const int log_count = b.take_any({"v2", "v4", "v8"}) + 1;
  const auto narrow = b.take_narrow();
  const Type type =
      narrow ? Type{Type::kUnsigned, static_cast<std::uint8_t>(narrow->lanes * narrow->width / 8)}
             : b.take_type();
  if (narrow) b.take("noftz");
  if ((narrow || type.kind == Type::kFloat) && update > kExchange) throw Unsupported{};
  constexpr std::size_t kFirst = kReturns ? 1 : 0;
  const bool swaps = update == kCompareAndSwap;
  Handler handler =
      type.bytes == 2 ? atomic_narrow_update<std::uint16_t> : atomic_narrow_update<std::uint32_t>;
  if (!narrow) with(Numbers{}, type, [&]<class T>(T) { handler = atomic_update<T>; });
  b.expect_count(kFirst + (swaps ? 3 : 2) + take_cache_hints(b));
  const Operand extra = narrow  ? constant(*narrow)
                        : swaps ? b.source(b.argument(kFirst + 2), type)
                                : Operand{};
  Operand address = b.address(b.argument(kFirst));
  const auto values = vector_at(b, kFirst + 1, log_count);
  for (std::size_t i = 0; i < values.size(); ++i, address.constant += type.bytes) {
    b.emit(handler,
           {kReturns ? b.target(vector_at(b, 0, log_count)[i]) : Operand{kSink}, address,
            b.source(values[i], type), extra, constant(update)},
           static_cast<int>(space));
  }
}

// An update of one shared word orders as a fence does, and ThreadSanitizer understands it.
void fence(Thread&, const Instruction&) {
  static std::atomic<unsigned> fences;
  ++fences;
}

void decode_fence(Builder& b) {
  take_ordering(b);
  b.take_any({"gl", "proxy", "mbarrier_init"});
  take_space(b);
  b.take_any({"alias", "async"});
  b.emit(fence);
}

// There is no cache for it to steer.
void decode_policy(Builder& b) {
  b.take_any({"fractional", "range"});
  b.take("global");
  b.drop_prefixed("L2::");
  b.take_one({"b64"});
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
  op["createpolicy"] = decode_policy;
  op["membar"] = op["fence"] = decode_fence;
  op["prefetch"] = op["prefetchu"] = decode_prefetch;
}

}  // namespace rgpu::cpu::ptx
