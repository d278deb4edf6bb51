// Branches, calls, and the ways in which a thread pauses or ends.
#include <algorithm>

#include "proto/base/text.hpp"
#include "server/simulator/device/ptx/block.hpp"
#include "server/simulator/device/ptx/builder.hpp"
#include "server/simulator/device/ptx/system_calls.hpp"

namespace rgpu::cpu::ptx {
namespace {

constexpr std::size_t kMaxCallDepth = 1024;
constexpr std::uint32_t kFrameAlignment = 128;
constexpr std::uint32_t kMaxSleepNanoseconds = 1'000'000;  // as the PTX manual says of nanosleep

void branch(Thread& thread, const Instruction& instruction) {
  thread.next += static_cast<std::ptrdiff_t>(instruction.operands[0].constant);
  if (--thread.branches_left == 0) thread.state = Thread::kReady;
}

void branch_if_equal(Thread& thread, const Instruction& instruction) {
  if (thread.get<std::uint32_t>(instruction.operands[1]) == instruction.operands[2].constant) {
    branch(thread, instruction);
  }
}

void decode_bra(Builder& b) {
  b.take("uni");
  b.expect_count(1);
  b.emit_jump(branch, b.argument(0).name);
}

void decode_brx(Builder& b) {
  b.take_one({"idx"});
  b.take("uni");
  b.expect_count(2);
  const Operand index = b.source<std::uint32_t>(0);
  for (const Scope& scope : b.scopes()) {
    const auto table = scope.branch_tables.find(b.argument(1).name);
    if (table == scope.branch_tables.end()) continue;
    for (std::size_t i = 0; i < table->second.size(); ++i) {
      b.emit_jump(branch_if_equal, table->second[i], index, constant(i));
    }
    return;
  }
  b.fail("the list of targets is not declared");
}

std::uint32_t frame_of(const Thread& thread) { return thread.registers[kFrame] - kLocalWindow; }

void pass(Thread& thread, const std::vector<Slot>& from, std::uint32_t from_frame,
          const std::vector<Slot>& to, std::uint32_t to_frame) {
  for (std::size_t i = 0; i < std::min(from.size(), to.size()); ++i) {
    std::copy_n(thread.local.data() + from_frame + from[i].offset,
                std::min(from[i].size, to[i].size), thread.local.data() + to_frame + to[i].offset);
  }
}

void call(Thread& thread, const Instruction& instruction) {
  const auto& functions = thread.block->launch().program->functions;
  const std::uint64_t index = thread.get(instruction.operands[0]) - kFunctionWindow;
  const bool is_direct = instruction.mode != 0;
  if (index >= functions.size() || functions[index].code.empty() || functions[index].is_kernel ||
      !(is_direct || functions[index].is_address_taken)) {
    throw Fault{CUDA_ERROR_INVALID_PC, "a call to an address that is not a function's"};
  }
  const Function& callee = functions[index];
  const std::uint32_t frame = round_up(thread.local_end, kFrameAlignment);
  if (thread.callers.size() == kMaxCallDepth || frame + callee.frame_bytes > kMaxLocalBytes) {
    throw Fault{CUDA_ERROR_ILLEGAL_ADDRESS, text("stack overflow on calling ", callee.name)};
  }
  const Function& caller = *thread.function;
  const Signature& site = caller.call_sites[instruction.operands[1].constant];
  const std::uint32_t caller_frame = frame_of(thread);
  const std::size_t first_register = thread.registers - thread.register_stack.data();
  thread.callers.push_back({&caller, thread.next, &site, first_register});
  thread.enter(callee, first_register + caller.registers, frame);
  pass(thread, site.parameters, caller_frame, callee.signature.parameters, frame);
}

void leave(Thread& thread, const Instruction&) { thread.state = Thread::kExited; }

void return_to_caller(Thread& thread, const Instruction& instruction) {
  if (thread.callers.empty()) return leave(thread, instruction);
  const Thread::Caller caller = thread.callers.back();
  thread.callers.pop_back();
  const std::uint32_t callee_frame = frame_of(thread);
  thread.registers = &thread.register_stack[caller.first_register];
  pass(thread, thread.function->signature.results, callee_frame, caller.site->results,
       frame_of(thread));
  thread.function = caller.function;
  thread.next = caller.resume;
  thread.local_end = frame_of(thread) + caller.function->frame_bytes;
}

void trap(Thread&, const Instruction&) { throw Fault{CUDA_ERROR_LAUNCH_FAILED, "trap"}; }

std::vector<Slot> slots_of(Builder& b, const Argument& list) {
  std::vector<Slot> slots;
  for (const Argument& item : list.items) {
    const Symbol* symbol = b.find(item.name);
    if (symbol == nullptr || symbol->kind != Symbol::kFrameSlot) {
      throw Unsupported{"a call whose arguments are not .param variables"};
    }
    slots.push_back({static_cast<std::uint32_t>(symbol->operand.constant), symbol->size});
  }
  return slots;
}

void decode_call(Builder& b) {
  b.take("uni");
  Signature site;
  std::size_t position = 0;
  if (b.argument(0).kind == Argument::kList) site.results = slots_of(b, b.argument(position++));
  const Argument& callee = b.argument(position++);
  if (position < b.count()) site.parameters = slots_of(b, b.argument(position));
  const Handler supplied = system_call(callee.name, site);

  Function& caller = b.function();
  const Operand site_index = constant(caller.call_sites.size());
  caller.call_sites.push_back(std::move(site));
  const Symbol* symbol = b.find(callee.name);
  if (symbol != nullptr && symbol->kind == Symbol::kFunction) {
    if (supplied != nullptr && b.program().functions[symbol->operand.constant].code.empty()) {
      return b.emit(supplied, {{}, site_index});
    }
    caller.callees.push_back(symbol->operand.constant);
    b.emit(call, {constant(kFunctionWindow + symbol->operand.constant), site_index}, 1);
  } else {
    caller.calls_indirectly = true;
    b.emit(call, {b.source(callee, kTypeOf<std::uint64_t>), site_index});
  }
}

void nanosleep(Thread& thread, const Instruction& instruction) {
  const auto duration = thread.get<std::uint32_t>(instruction.operands[0]);
  thread.wake_time = global_time() + std::min(duration, kMaxSleepNanoseconds);
  thread.state = Thread::kSleeping;
}

template <Handler kHandler>
void decode_plain(Builder& b) {
  b.take("uni");
  b.expect_count(0);
  b.emit(kHandler);
}

}  // namespace

void add_control_ops(Decoders& decoders) {
  auto& op = decoders.any;
  op["bra"] = decode_bra;
  op["brx"] = decode_brx;
  op["call"] = decode_call;
  op["ret"] = decode_plain<return_to_caller>;
  op["exit"] = decode_plain<leave>;
  op["trap"] = op["brkpt"] = decode_plain<trap>;
  op["nanosleep"] = [](Builder& b) {
    b.take_one({"u32"});
    b.expect_count(1);
    b.emit(nanosleep, {b.source<std::uint32_t>(0)});
  };
}

}  // namespace rgpu::cpu::ptx
