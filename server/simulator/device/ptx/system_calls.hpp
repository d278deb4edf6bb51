// The functions that the driver supplies to device code.
#pragma once

#include <algorithm>
#include <cstring>

#include "server/simulator/device/ptx/thread.hpp"

namespace rgpu::cpu::ptx {

// Null for any other name. Operand 1 of the handler's instruction indexes its call site.
Handler system_call(std::string_view name, const Signature& site);
// The part of them that cuda_device_runtime_api.h declares.
Handler device_runtime_call(std::string_view name, std::size_t arguments);

// The arguments and the result of the call that a thread is making.
class Frame {
 public:
  Frame(Thread& thread, const Instruction& instruction)
      : site_(thread.function->call_sites[instruction.operands[1].constant]),
        bytes_(thread.local.data() + (thread.registers[kFrame] - kLocalWindow)) {}

  template <class T = std::uint64_t>
  T argument(std::size_t index) const {
    const Slot slot = site_.parameters[index];
    T value{};
    std::memcpy(&value, bytes_ + slot.offset, std::min<std::size_t>(slot.size, sizeof value));
    return value;
  }

  void give(std::uint64_t value) const {
    for (const Slot slot : site_.results) {
      std::memcpy(bytes_ + slot.offset, &value, std::min<std::size_t>(slot.size, sizeof value));
    }
  }

 private:
  const Signature& site_;
  std::byte* bytes_;
};

}  // namespace rgpu::cpu::ptx
