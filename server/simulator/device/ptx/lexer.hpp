// Splits PTX text into tokens, one at a time.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace rgpu::cpu::ptx {

class Lexer {
 public:
  explicit Lexer(std::string_view source);

  // The next token, which is empty at the end. A name keeps its dots (`ld.global.u32`, `%tid.x`),
  // while a directive ends at the next one.
  std::string_view peek() const { return token_; }
  int line() const { return line_; }
  bool at_directive() const { return token_.starts_with('.'); }
  bool at_number() const;
  bool at_name() const;

  std::string_view take();
  bool accept(std::string_view token);
  void expect(std::string_view token);
  std::string_view name();
  std::uint64_t integer();

  void skip_line();
  void skip_past(std::string_view token);

  // Throws a SyntaxError that says what was wanted in place of the next token.
  [[noreturn]] void expected(std::string_view what) const;
  [[noreturn]] void fail(std::string message) const;

 private:
  void skip_blanks();
  void advance();
  std::size_t token_length() const;

  std::string_view rest_;
  std::string_view token_;
  int line_ = 1;
};

}  // namespace rgpu::cpu::ptx
