#include "server/simulator/device/ptx/statement.hpp"

#include <algorithm>
#include <bit>

#include "proto/base/number.hpp"
#include "server/simulator/device/ptx/program.hpp"

namespace rgpu::cpu::ptx {
namespace {

constexpr int kMaxNesting = 8;
constexpr std::uint64_t kMaxVariableBytes = 0xFFFF'FFFF;

Argument parse_number(Lexer& lexer) {
  Argument number;
  const bool negative = lexer.accept("-");
  if (!lexer.at_number()) lexer.expected("an operand");
  const std::string_view token = lexer.peek();
  const int letter = token.size() > 2 && token[0] == '0' ? token[1] | 0x20 : 0;
  std::optional<std::uint64_t> bits;
  if (letter == 'f' || letter == 'd') {
    number.kind = letter == 'f' ? Argument::kFloat : Argument::kDouble;
    bits = whole_number(token.substr(2), 16);
  } else if (letter != 'x' && token.find_first_of(".eE") != std::string_view::npos) {
    number.kind = Argument::kDouble;
    if (const auto value = whole_number<double>(token)) bits = std::bit_cast<std::uint64_t>(*value);
  } else {
    number.kind = Argument::kInteger;
    number.value = negative ? -lexer.integer() : lexer.integer();
    return number;
  }
  if (!bits) lexer.expected("a number");
  number.value = *bits;
  lexer.take();
  if (negative) number.value ^= std::uint64_t{1} << (number.kind == Argument::kFloat ? 31 : 63);
  return number;
}

Argument parse_term(Lexer& lexer) {
  Argument term;
  term.negated = lexer.accept("!");
  if (lexer.accept("WARP_SZ")) {
    term.kind = Argument::kInteger;
    term.value = kWarpSize;
  } else if (lexer.at_name()) {
    term.name = lexer.take();
  } else {
    term = parse_number(lexer);
  }
  while (lexer.accept("+") || lexer.peek() == "-") term.value += parse_number(lexer).value;
  return term;
}

std::vector<Argument> parse_list(Lexer& lexer, std::string_view closer, int depth);

Argument parse_nested(Lexer& lexer, int depth) {
  if (depth > kMaxNesting) lexer.fail("operands are nested too deeply");
  Argument outer;
  for (const std::string_view brackets : {"[]", "{}", "()"}) {
    if (!lexer.accept(brackets.substr(0, 1))) continue;
    outer.kind = brackets == "[]" ? Argument::kAddress : Argument::kList;
    outer.items = parse_list(lexer, brackets.substr(1), depth + 1);
    break;
  }
  if (outer.kind == Argument::kName) outer = parse_term(lexer);
  if (!lexer.accept("|")) return outer;
  Argument pair;
  pair.kind = Argument::kPair;
  pair.items = {std::move(outer), parse_term(lexer)};
  return pair;
}

std::vector<Argument> parse_list(Lexer& lexer, std::string_view closer, int depth) {
  std::vector<Argument> items;
  if (lexer.accept(closer)) return items;
  do {
    items.push_back(parse_nested(lexer, depth));
  } while (lexer.accept(","));
  lexer.expect(closer);
  return items;
}

std::uint32_t parse_alignment(Lexer& lexer) {
  const std::uint64_t alignment = lexer.integer();
  if (!std::has_single_bit(alignment) || alignment > 65536) {
    lexer.fail("an alignment must be a power of two, up to 65536");
  }
  return alignment;
}

}  // namespace

std::uint64_t Argument::literal(Type type) const {
  if (type.kind == Type::kPredicate) return value != 0 ? 1 : 0;
  if (type.kind != Type::kFloat || (kind == kFloat && type.bytes == 4)) return value;
  const double real = kind == kDouble  ? std::bit_cast<double>(value)
                      : kind == kFloat ? std::bit_cast<float>(static_cast<std::uint32_t>(value))
                                       : static_cast<double>(static_cast<std::int64_t>(value));
  if (type.bytes == 4) return std::bit_cast<std::uint32_t>(static_cast<float>(real));
  return std::bit_cast<std::uint64_t>(real);
}

Argument parse_argument(Lexer& lexer) { return parse_nested(lexer, 0); }

std::vector<Argument> parse_arguments(Lexer& lexer, std::string_view closer) {
  return parse_list(lexer, closer, 0);
}

Declaration parse_qualifiers(Lexer& lexer) {
  Declaration declaration;
  while (lexer.at_directive()) {
    const std::string_view word = lexer.peek();
    if (lexer.accept(".align")) {
      declaration.alignment = parse_alignment(lexer);
    } else if (lexer.accept(".ptr")) {
      // These describe what the parameter points to, not the parameter.
      for (const char* space : {".global", ".shared", ".const", ".local"}) lexer.accept(space);
      if (lexer.accept(".align")) parse_alignment(lexer);
    } else if (lexer.accept(".v2") || lexer.accept(".v4")) {
      declaration.lanes = word[2] - '0';
    } else if (lexer.accept(".attribute")) {
      lexer.expect("(");
      declaration.is_managed = lexer.accept(".managed");
      if (lexer.peek() != ")") declaration.unsupported = lexer.peek();
      lexer.skip_past(")");
    } else if (lexer.accept(".texref") || lexer.accept(".surfref") || lexer.accept(".samplerref")) {
      declaration.type = kTypeOf<std::uint64_t>;
      declaration.unsupported = word;
    } else if (lexer.accept(".f16x2")) {
      declaration.type = kTypeOf<std::uint32_t>;
    } else if (const auto type = type_named(word.substr(1))) {
      declaration.type = *type;
      lexer.take();
    } else {
      lexer.expected("a type");
    }
  }
  if (declaration.type.bytes == 0) lexer.expected("a type");
  declaration.alignment =
      std::max(declaration.alignment, declaration.type.bytes * declaration.lanes);
  return declaration;
}

void parse_declarator(Lexer& lexer, Declaration& declaration) {
  declaration.name = lexer.name();
  declaration.size = declaration.type.bytes * declaration.lanes;
  declaration.numbered = 0;
  if (lexer.accept("<")) {
    declaration.numbered = lexer.integer();
    lexer.expect(">");
  }
  while (lexer.accept("[")) {
    const std::uint64_t length = lexer.peek() == "]" ? 0 : lexer.integer();
    if (length > kMaxVariableBytes || (declaration.size *= length) > kMaxVariableBytes) {
      lexer.fail("a variable must be smaller than 4 GiB");
    }
    lexer.expect("]");
  }
}

}  // namespace rgpu::cpu::ptx
