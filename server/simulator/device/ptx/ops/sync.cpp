// Barriers and warp operations. Each is two instructions: the first parks the thread, and the
// second computes its result once the others have come (Block::try_meeting).
#include <algorithm>

#include "server/simulator/device/ptx/block.hpp"
#include "server/simulator/device/ptx/builder.hpp"

namespace rgpu::cpu::ptx {
namespace {

using U32 = std::uint32_t;

void meet(Thread& thread, const Instruction& instruction) {
  thread.offered = thread.get(instruction.operands[0]);
  thread.lanes = thread.get<U32>(instruction.operands[1]);
  thread.state = static_cast<Thread::State>(instruction.mode);
  if (thread.state == Thread::kMeeting && (thread.lanes >> thread.lane() & 1) == 0) {
    throw Fault{CUDA_ERROR_ILLEGAL_INSTRUCTION, "a warp operation whose mask omits its own lane"};
  }
}

// With .sync, a member mask follows the statement's `operands` others.
void emit_meeting(Builder& b, std::size_t operands, Operand offer) {
  const bool has_mask = b.take("sync");
  b.expect_count(operands + (has_mask ? 1 : 0));
  b.emit(meet, {offer, has_mask ? b.source<U32>(operands) : Operand{}},
         has_mask ? Thread::kMeeting : Thread::kConverging);
}

template <class Test>
U32 lanes_where(const Thread& thread, Test test) {
  U32 found = 0;
  for (U32 lane = 0; lane < kWarpSize; ++lane) {
    if ((thread.lanes >> lane & 1) != 0 && test(thread.in_lane(lane).offered)) found |= 1U << lane;
  }
  return found;
}

std::pair<Operand, Operand> value_and_predicate(Builder& b) {
  const Argument& results = b.argument(0);
  if (results.kind != Argument::kPair) return {b.target(results), {kSink}};
  return {b.target(results.items[0]), b.target(results.items[1])};
}

enum Shuffle { kUp, kDown, kButterfly, kIndexed };

void shuffle(Thread& thread, const Instruction& instruction) {
  const int lane = static_cast<int>(thread.lane());
  const int step = thread.get<int>(instruction.operands[2]) & 31;
  const int control = thread.get<int>(instruction.operands[3]);
  const int segment = control >> 8 & 31;
  const int bound = (lane & segment) | (control & 31 & ~segment);
  const std::array choices{lane - step, lane + step, lane ^ step,
                           (lane & segment) | (step & ~segment)};
  const int from = choices[instruction.mode];
  const bool in_range = instruction.mode == kUp ? from >= bound : from <= bound;
  // PTX leaves open what an absent lane gives. NVIDIA's reduction sample relies on 0.
  const bool is_absent = in_range && (thread.lanes >> from & 1) == 0;
  thread.set(instruction.operands[0],
             is_absent ? 0 : U32((in_range ? thread.in_lane(from) : thread).offered));
  thread.set(instruction.operands[1], in_range);
}

void decode_shfl(Builder& b) {
  const int mode = b.take_one({"up", "down", "bfly", "idx"});
  b.take_one({"b32"});
  const auto [value, in_range] = value_and_predicate(b);
  const Operand step = b.source<U32>(2);
  const Operand control = b.source<U32>(3);
  emit_meeting(b, 4, b.source<U32>(1));
  b.emit(shuffle, {value, in_range, step, control}, mode);
}

void vote(Thread& thread, const Instruction& instruction) {
  const U32 ballot = lanes_where(thread, [](std::uint64_t offer) { return offer != 0; });
  const bool all = ballot == thread.lanes;
  const std::array<U32, 4> results{ballot, all, ballot != 0, all || ballot == 0};
  thread.set(instruction.operands[0], results[instruction.mode]);
}

void decode_vote(Builder& b) {
  const int mode = b.take_one({"ballot", "all", "any", "uni"});
  b.take_type();
  const Operand result = b.target(0);
  emit_meeting(b, 2, b.source<bool>(1));
  b.emit(vote, {result}, mode);
}

void decode_activemask(Builder& b) {
  b.take_one({"b32"});
  const Operand result = b.target(0);
  emit_meeting(b, 1, constant(1));
  b.emit(vote, {result});
}

void elect(Thread& thread, const Instruction& instruction) {
  const U32 leader = std::countr_zero(thread.lanes);
  thread.set(instruction.operands[0], leader);
  thread.set(instruction.operands[1], leader == thread.lane());
}

void decode_elect(Builder& b) {
  const auto [leader, is_leader] = value_and_predicate(b);
  emit_meeting(b, 1, {});
  b.emit(elect, {leader, is_leader});
}

template <class T>
void match(Thread& thread, const Instruction& instruction) {
  const U32 same =
      lanes_where(thread, [&](std::uint64_t offer) { return T(offer) == T(thread.offered); });
  const bool all = same == thread.lanes;
  thread.set(instruction.operands[0], instruction.mode == 0 || all ? same : 0);
  thread.set(instruction.operands[1], all);
}

void decode_match(Builder& b) {
  const int mode = b.take_one({"any", "all"});
  const auto results = value_and_predicate(b);
  with(Words{}, b.take_type(), [&]<class T>(T) {
    emit_meeting(b, 2, b.source<T>(1));
    b.emit(match<T>, {results.first, results.second}, mode);
  });
}

template <class T>
void reduce(Thread& thread, const Instruction& instruction) {
  T total = T(thread.offered);
  for (U32 rest = thread.lanes & ~(1U << thread.lane()); rest != 0; rest &= rest - 1) {
    const T x = T(thread.in_lane(std::countr_zero(rest)).offered);
    total = std::array<T, 6>{T(U32(total) + U32(x)),
                             std::min(total, x),
                             std::max(total, x),
                             total & x,
                             total | x,
                             total ^ x}[instruction.mode];
  }
  thread.set(instruction.operands[0], total);
}

void decode_redux(Builder& b) {
  const int mode = b.take_one({"add", "min", "max", "and", "or", "xor"});
  const Operand result = b.target(0);
  with(TypeList<U32, std::int32_t>{}, b.take_type(), [&]<class T>(T) {
    emit_meeting(b, 2, b.source<T>(1));
    b.emit(reduce<T>, {result}, mode);
  });
}

void arrive(Thread& thread, const Instruction& instruction) {
  thread.barrier = thread.get<U32>(instruction.operands[0]);
  thread.state = static_cast<Thread::State>(instruction.mode);
  thread.block->arrive(thread.barrier, thread.get<U32>(instruction.operands[1]),
                       thread.get<bool>(instruction.operands[2]));
}

void tally(Thread& thread, const Instruction& instruction) {
  const U32 votes = thread.offered;
  const std::array<U32, 3> results{votes, votes == thread.offered >> 32, votes != 0};
  thread.set(instruction.operands[0], results[instruction.mode]);
}

void decode_barrier(Builder& b) {
  if (b.take("warp")) {
    emit_meeting(b, 0, {});
    return b.emit([](Thread&, const Instruction&) {});
  }
  if (b.take("cluster")) throw Unsupported{};
  b.take("cta");
  b.take("aligned");
  if (!b.take("red")) {
    const bool waits = b.take_one({"arrive", "sync"}) == 1;
    return b.emit(arrive, {b.source<U32>(0), b.count() > 1 ? b.source<U32>(1) : Operand{}},
                  waits ? Thread::kAtBarrier : Thread::kReady);
  }
  const int mode = b.take_one({"popc", "and", "or"});
  b.take_type();
  const bool has_count = b.count() > 3;
  b.emit(arrive,
         {b.source<U32>(1), has_count ? b.source<U32>(2) : Operand{},
          b.source<bool>(has_count ? 3 : 2)},
         Thread::kAtBarrier);
  b.emit(tally, {b.target(0)}, mode);
}

}  // namespace

void emit_warp_meeting(Builder& builder, Operand offer) {
  builder.emit(meet, {offer, constant(~0U)}, Thread::kMeeting);
}

void add_sync_ops(Decoders& decoders) {
  auto& op = decoders.any;
  op["bar"] = op["barrier"] = decode_barrier;
  op["shfl"] = decode_shfl;
  op["vote"] = decode_vote;
  op["activemask"] = decode_activemask;
  op["elect"] = decode_elect;
  // No grid starts before those ahead of it have ended, so there is nothing to signal or await.
  op["griddepcontrol"] = [](Builder& b) { b.take_one({"launch_dependents", "wait"}); };
  op["match"] = decode_match;
  op["redux"] = decode_redux;
}

}  // namespace rgpu::cpu::ptx
