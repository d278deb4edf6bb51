// Instructions and declarations as written, before their names are looked up.
#pragma once

#include <string_view>
#include <vector>

#include "server/simulator/device/ptx/lexer.hpp"
#include "server/simulator/device/ptx/types.hpp"

namespace rgpu::cpu::ptx {

struct Argument {
  enum Kind {
    kName,  // plus `value`
    kInteger,
    kFloat,  // `value` holds the bits, as it does for kDouble
    kDouble,
    kAddress,  // [items]
    kList,     // {items} or (items)
    kPair,     // item|item
  };
  Kind kind = kName;
  bool negated = false;
  std::string_view name;
  std::uint64_t value = 0;
  std::vector<Argument> items;

  // A literal's bits when it is used as `type`.
  std::uint64_t literal(Type type) const;
};

struct Statement {
  int line = 0;
  Argument guard;  // nameless when there is none
  std::string_view opcode;
  std::vector<Argument> arguments;
};

// What follows a state space: `.align 4 .b8 name[16]`, or `.b32 %r<9>`.
struct Declaration {
  Type type;
  std::uint32_t lanes = 1;
  std::uint32_t alignment = 1;
  bool is_managed = false;
  std::string_view unsupported;  // a qualifier that the variable cannot be used with

  std::string_view name;
  std::uint64_t size = 0;      // 0 for an array of unstated length
  std::uint64_t numbered = 0;  // the N of name<N>
};

Argument parse_argument(Lexer& lexer);
std::vector<Argument> parse_arguments(Lexer& lexer, std::string_view closer);

Declaration parse_qualifiers(Lexer& lexer);
void parse_declarator(Lexer& lexer, Declaration& declaration);

}  // namespace rgpu::cpu::ptx
