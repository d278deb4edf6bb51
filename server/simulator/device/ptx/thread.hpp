// The state of one device thread, as instruction handlers see it.
#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <type_traits>
#include <vector>

#include "server/simulator/device/ptx/program.hpp"

namespace rgpu::cpu::ptx {

class Block;

// Registers hold integers extended to 64 bits by their own sign, so that an instruction may write
// a type narrower than its register, as ld and cvt do.
template <class T>
std::uint64_t to_bits(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::bit_cast<std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>(value);
  } else {
    return static_cast<std::uint64_t>(value);
  }
}

template <class T>
T from_bits(std::uint64_t bits) {
  if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  } else if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<double>(bits);
  } else {
    return static_cast<T>(bits);
  }
}

struct Thread {
  enum State {
    kRunning,
    kReady,  // runs in the block's next round
    kSleeping,
    kAtBarrier,
    kAtGridBarrier,
    kMeeting,     // waits for the lanes of `lanes`
    kConverging,  // joins whichever lanes reach the same instruction in this round
    kExited,
  };

  struct Caller {
    const Function* function;
    const Instruction* resume;
    const Signature* site;
    std::size_t first_register;
  };

  template <class T = std::uint64_t>
  T get(const Operand& operand) const {
    return from_bits<T>(registers[operand.reg] + operand.constant);
  }

  template <class T>
  void set(const Operand& operand, T value) {
    registers[operand.reg] = to_bits(value);
  }

  std::uint32_t lane() const { return index % kWarpSize; }
  const Thread& in_lane(std::uint32_t other) const { return *(this - lane() + other); }

  // Gives `callee` registers and a frame above those in use, and goes to its first instruction.
  void enter(const Function& callee, std::size_t first_register, std::uint32_t frame);

  const Instruction* next = nullptr;
  std::uint64_t* registers = nullptr;
  State state = kReady;
  std::uint32_t branches_left = 0;  // before the other threads get a turn

  Block* block = nullptr;
  std::uint32_t index = 0;
  Dim3 position{};

  const Function* function = nullptr;
  std::vector<Caller> callers;
  std::vector<std::uint64_t> register_stack;
  std::vector<std::byte> local;
  std::uint32_t local_end = 0;

  std::uint64_t wake_time = 0;
  std::uint32_t barrier = 0;
  std::uint32_t lanes = 0;    // who is awaited; once met, who came
  std::uint64_t offered = 0;  // to the other lanes; after a barrier, its tally
};

}  // namespace rgpu::cpu::ptx
