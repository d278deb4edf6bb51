#include "server/simulator/device/ptx/block.hpp"

#include <algorithm>
#include <cfenv>
#include <chrono>
#include <cstdio>
#include <limits>
#include <list>
#include <thread>

#include "proto/base/text.hpp"

namespace rgpu::cpu::ptx {
namespace {

constexpr std::uint32_t kBranchesPerTurn = 4096;
constexpr std::size_t kOutputBytes = std::size_t{64} << 10;
constexpr std::size_t kMaxPendingLaunches = 1 << 16;

std::string triple(const Dim3& value) {
  return text("(", value[0], ",", value[1], ",", value[2], ")");
}

// These two return false if the launch was cancelled.
bool finish(std::list<Block>& blocks, const Launch& launch) {
  for (bool busy = true; busy;) {
    if (launch.is_cancelled()) return false;
    busy = false;
    for (Block& block : blocks) busy |= block.run_round();
    if (busy || !launch.is_cooperative) continue;
    for (Block& block : blocks) busy |= block.pass_grid_barrier();
  }
  return true;
}

// Ascending order lets a block wait for an earlier one, as single-pass scans do.
bool run_blocks(Grid& grid) {
  const Launch& launch = grid.launch;
  std::list<Block> blocks;
  for (std::uint32_t z = 0; z < launch.grid[2]; ++z) {
    for (std::uint32_t y = 0; y < launch.grid[1]; ++y) {
      for (std::uint32_t x = 0; x < launch.grid[0]; ++x) {
        if (blocks.empty() || launch.is_cooperative) blocks.emplace_back(grid);
        blocks.back().start({x, y, z});
        if (!launch.is_cooperative && !finish(blocks, launch)) return false;
      }
    }
  }
  return finish(blocks, launch);
}

}  // namespace

std::uint64_t global_time() {
  using std::chrono::steady_clock;
  static const auto start =
      std::chrono::system_clock::now().time_since_epoch() - steady_clock::now().time_since_epoch();
  return std::chrono::nanoseconds(start + steady_clock::now().time_since_epoch()).count();
}

void run(const Launch& launch) {
  // A new thread inherits the rounding and flushing modes of the program's thread that made it.
  std::fesetenv(FE_DFL_ENV);
  std::list<Launch> later;
  std::vector<Launch> next;
  for (const Launch* current = &launch;; current = &later.front()) {
    {
      Grid grid(*current);
      if (!run_blocks(grid)) return;
      next = std::move(grid.children);
      std::move(grid.tails.begin(), grid.tails.end(), std::back_inserter(next));
    }
    if (current != &launch) later.pop_front();
    later.insert(later.begin(), std::move_iterator(next.begin()), std::move_iterator(next.end()));
    if (later.empty()) return;
    if (later.size() > kMaxPendingLaunches) {
      throw Fault{CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, "too many launches by kernels are pending"};
    }
  }
}

void Grid::print(std::string_view words) {
  output_ += words;
  if (output_.size() >= kOutputBytes) flush();
}

void Grid::flush() {
  if (output_.empty()) return;
  std::fwrite(output_.data(), 1, output_.size(), stdout);
  std::fflush(stdout);
  output_.clear();
}

Storage Grid::workspace() {
  if (!launch.is_cooperative) return {};
  return {reinterpret_cast<std::uintptr_t>(workspace_.data()), sizeof workspace_,
          reinterpret_cast<std::byte*>(workspace_.data())};
}

void Thread::enter(const Function& callee, std::size_t first_register, std::uint32_t frame) {
  local_end = frame + callee.frame_bytes;
  if (local.size() < local_end) local.resize(local_end);
  if (register_stack.size() < first_register + callee.registers) {
    register_stack.resize(first_register + callee.registers);
  }
  registers = &register_stack[first_register];
  registers[kZero] = 0;
  registers[kFrame] = kLocalWindow + frame;
  function = &callee;
  next = callee.code.data();
}

Block::Block(Grid& grid)
    : grid_(grid),
      launch_(grid.launch),
      threads_(std::size_t{launch_.block[0]} * launch_.block[1] * launch_.block[2]),
      parameters_(launch_.parameters),
      shared_(launch_.kernel->dynamic_shared_offset + launch_.dynamic_shared_bytes),
      shared_offsets_(launch_.program->shared_variables.size(),
                      launch_.kernel->dynamic_shared_offset) {
  for (const auto& [variable, offset] : launch_.kernel->shared_offsets) {
    shared_offsets_[variable] = offset;
  }
  const auto [width, height, depth] = launch_.block;
  for (std::uint32_t index = 0; index < threads_.size(); ++index) {
    threads_[index].block = this;
    threads_[index].index = index;
    threads_[index].position = {index % width, index / width % height, index / width / height};
  }
}

void Block::start(Dim3 position) {
  position_ = position;
  alive_ = threads_.size();
  barriers_ = {};
  for (Thread& thread : threads_) {
    thread.callers.clear();
    thread.enter(*launch_.kernel, 0, 0);
    thread.state = Thread::kRunning;
  }
}

bool Block::run_round() {
  if (alive_ == 0) return false;
  for (Thread& thread : threads_) {
    if (thread.state == Thread::kRunning) take_turn(thread);
  }
  return alive_ != 0 && prepare_round();
}

bool Block::pass_grid_barrier() {
  for (Thread& thread : threads_) {
    if (thread.state == Thread::kAtGridBarrier) thread.state = Thread::kRunning;
  }
  return alive_ != 0;
}

void Block::take_turn(Thread& thread) {
  thread.branches_left = kBranchesPerTurn;
  try {
    do {
      const Instruction& instruction = *thread.next++;
      if ((thread.registers[instruction.guard] != 0) == instruction.runs_if) {
        instruction.run(thread, instruction);
      }
    } while (thread.state == Thread::kRunning);
  } catch (Fault& fault) {
    fault.message += text(" in thread ", triple(thread.position), " of block ", triple(position_));
    throw;
  }
  if (thread.state == Thread::kExited) --alive_;
}

bool Block::prepare_round() {
  // A thread that has exited is no longer awaited.
  for (std::uint32_t barrier = 0; barrier < barriers_.size(); ++barrier) {
    release_if_complete(barrier);
  }
  constexpr auto kNever = std::numeric_limits<std::uint64_t>::max();
  std::uint64_t now = 0;
  std::uint64_t first_wake = kNever;
  bool any_runs = false;
  for (Thread& thread : threads_) {
    if (thread.state == Thread::kMeeting || thread.state == Thread::kConverging) {
      try_meeting(thread);
    }
  }
  for (Thread& thread : threads_) {
    if (thread.state == Thread::kSleeping) {
      if (now == 0) now = global_time();
      if (thread.wake_time <= now) thread.state = Thread::kReady;
      first_wake = std::min(first_wake, thread.wake_time);
    }
    if (thread.state != Thread::kReady) continue;
    thread.state = Thread::kRunning;
    any_runs = true;
  }
  if (any_runs) return true;
  if (std::count_if(threads_.begin(), threads_.end(), [](const Thread& thread) {
        return thread.state == Thread::kAtGridBarrier;
      }) == alive_)
    return false;
  if (first_wake == kNever) {
    throw Fault{CUDA_ERROR_LAUNCH_FAILED,
                text("the threads of block ", triple(position_), " wait for each other forever")};
  }
  std::this_thread::sleep_for(std::chrono::nanoseconds(first_wake - now));
  return true;
}

void Block::try_meeting(Thread& thread) {
  Thread* const warp = &thread - thread.lane();
  const std::size_t width = std::min<std::size_t>(kWarpSize, threads_.size() - warp->index);
  std::uint32_t present = 0;
  for (std::uint32_t lane = 0; lane < width; ++lane) {
    const Thread& other = warp[lane];
    if (thread.state == Thread::kConverging) {
      if (other.state == thread.state && other.next == thread.next) present |= 1U << lane;
    } else if ((thread.lanes >> lane & 1) != 0 && other.state != Thread::kExited) {
      if (other.state != thread.state || other.lanes != thread.lanes) return;
      present |= 1U << lane;
    }
  }
  // The instruction after a meeting reads what the lanes offered, so all run it before any goes on.
  for (std::uint32_t lane = 0; lane < width; ++lane) {
    if ((present >> lane & 1) == 0) continue;
    Thread& member = warp[lane];
    member.lanes = present;
    member.state = Thread::kReady;
    const Instruction& finish = *member.next++;
    finish.run(member, finish);
  }
}

void Block::arrive(std::uint32_t barrier, std::uint32_t expected, bool vote) {
  if (barrier >= barriers_.size()) {
    throw Fault{CUDA_ERROR_ILLEGAL_INSTRUCTION, text("barrier ", barrier, " does not exist")};
  }
  barriers_[barrier].expected = expected;
  barriers_[barrier].arrived += 1;
  barriers_[barrier].votes += vote ? 1 : 0;
  release_if_complete(barrier);
}

void Block::release_if_complete(std::uint32_t barrier) {
  const auto [expected, arrived, votes] = barriers_[barrier];
  if (arrived == 0 || arrived < (expected == 0 ? alive_ : std::min(expected, alive_))) return;
  barriers_[barrier] = {};
  for (Thread& thread : threads_) {
    if (thread.state != Thread::kAtBarrier || thread.barrier != barrier) continue;
    thread.offered = std::uint64_t{arrived} << 32 | votes;
    thread.state = Thread::kReady;
  }
}

std::byte* Block::locate_in_window(Thread& thread, std::uint64_t address, std::size_t size) {
  const std::uint64_t window = address & kWindowMask;
  const std::uint64_t offset = address - window;
  if (window == kSharedWindow && offset + size <= shared_.size()) return &shared_[offset];
  if (window == kLocalWindow && offset + size <= thread.local_end) return &thread.local[offset];
  if (window == kParameterWindow && offset + size <= parameters_.size()) {
    return &parameters_[offset];
  }
  bad_access(CUDA_ERROR_ILLEGAL_ADDRESS, address, size);
}

std::byte* Block::locate_global(std::uint64_t address, std::size_t size, bool writes) {
  const Storage workspace = grid_.workspace();
  auto memory = address - workspace.address < workspace.size
                    ? std::make_shared<const Storage>(workspace)
                    : launch_.find_memory(address);
  if (!memory || size > memory->size - (address - memory->address)) {
    bad_access(CUDA_ERROR_ILLEGAL_ADDRESS, address, size);
  }
  if (writes && memory->is_read_only) {
    throw Fault{CUDA_ERROR_ILLEGAL_ADDRESS, text("write to read-only memory at ", hex(address))};
  }
  const std::size_t slot = misses_++ % recent_.size();
  recent_[slot] = *memory;
  owners_[slot] = std::move(memory);
  return recent_[slot].bytes + (address - recent_[slot].address);
}

void Block::bad_access(CUresult code, std::uint64_t address, std::size_t size) {
  const std::uint64_t window = address & kWindowMask;
  const std::string place = window == kSharedWindow  ? text("shared offset ", address - window)
                            : window == kLocalWindow ? text("local offset ", address - window)
                                                     : hex(address);
  const char* flaw = code == CUDA_ERROR_MISALIGNED_ADDRESS ? "misaligned" : "out-of-bounds";
  throw Fault{code, text(flaw, " access of ", size, " bytes at ", place)};
}

}  // namespace rgpu::cpu::ptx
