// The names that are visible at a point in a module: its own, then those of each open brace.
#pragma once

#include <deque>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "server/simulator/device/ptx/program.hpp"

namespace rgpu::cpu::ptx {

struct Symbol {
  enum Kind {
    kRegister,
    kAddress,
    kFrameSlot,
    kShared,    // operand.constant indexes Program::shared_variables
    kFunction,  // operand.constant indexes Program::functions
    kUnsupported,
  };
  Kind kind = kRegister;
  Operand operand;
  std::uint32_t size = 0;           // 1 for a predicate
  std::string_view qualifier = {};  // why it is unsupported
};

struct Scope {
  struct Numbered {
    std::uint64_t count;
    std::uint32_t size;
  };
  struct Jump {
    std::size_t from;
    std::string_view label;
    int line;
  };
  std::unordered_map<std::string_view, Symbol> symbols;
  std::unordered_map<std::string_view, Numbered> numbered_registers;
  std::unordered_map<std::string_view, std::size_t> labels;
  std::unordered_map<std::string_view, std::vector<std::string_view>> branch_tables;
  std::vector<Jump> jumps;  // aimed when the scope closes, since labels may come later
};

// Innermost first.
using Scopes = std::deque<Scope>;

}  // namespace rgpu::cpu::ptx
