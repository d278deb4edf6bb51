#include "server/simulator/device/ptx/lexer.hpp"

#include <algorithm>

#include "proto/base/number.hpp"
#include "proto/base/text.hpp"
#include "server/simulator/device/ptx/program.hpp"

namespace rgpu::cpu::ptx {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool starts_name(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$' || c == '%';
}

}  // namespace

Lexer::Lexer(std::string_view source) : rest_(source) { advance(); }

bool Lexer::at_number() const { return !token_.empty() && is_digit(token_[0]); }

bool Lexer::at_name() const { return !token_.empty() && starts_name(token_[0]); }

std::string_view Lexer::take() {
  if (token_.empty()) fail("the text ends too early");
  const std::string_view taken = token_;
  advance();
  return taken;
}

bool Lexer::accept(std::string_view token) {
  if (token_ != token) return false;
  advance();
  return true;
}

void Lexer::expect(std::string_view token) {
  if (!accept(token)) expected(text("'", token, "'"));
}

std::string_view Lexer::name() {
  if (!at_name()) expected("a name");
  return take();
}

std::uint64_t Lexer::integer() {
  std::string_view digits = token_;
  if (digits.ends_with('U')) digits.remove_suffix(1);
  int base = 10;
  if (digits.size() > 1 && digits[0] == '0') {
    const int letter = digits[1] | 0x20;
    base = letter == 'x' ? 16 : letter == 'b' ? 2 : 8;
    digits.remove_prefix(base == 8 ? 1 : 2);
  }
  const auto value = whole_number(digits, base);
  if (!value) expected("an integer");
  advance();
  return *value;
}

void Lexer::skip_line() {
  for (const int line = line_; line_ == line && !token_.empty();) advance();
}

void Lexer::skip_past(std::string_view token) {
  while (take() != token) {
  }
}

void Lexer::expected(std::string_view what) const {
  std::string found(token_.substr(0, 40));
  std::replace_if(
      found.begin(), found.end(), [](char c) { return c < ' ' || c > '~'; }, '?');
  fail(text("expected ", what, ", found ", found.empty() ? "the end" : text("'", found, "'")));
}

void Lexer::fail(std::string message) const { throw SyntaxError{line_, std::move(message)}; }

void Lexer::skip_blanks() {
  while (!rest_.empty()) {
    std::size_t length = 1;
    if (rest_.starts_with("//")) {
      length = std::min(rest_.find('\n'), rest_.size());
    } else if (rest_.starts_with("/*")) {
      const std::size_t end = rest_.find("*/", 2);
      if (end == std::string_view::npos) fail("a comment is not closed");
      length = end + 2;
    } else if (rest_[0] != ' ' && (rest_[0] < '\t' || rest_[0] > '\r')) {
      return;
    }
    line_ += static_cast<int>(std::count(rest_.begin(), rest_.begin() + length, '\n'));
    rest_.remove_prefix(length);
  }
}

std::size_t Lexer::token_length() const {
  const char first = rest_[0];
  if (first == '"') {
    const std::size_t end = rest_.find('"', 1);
    if (end == std::string_view::npos) fail("a string is not closed");
    return end + 1;
  }
  if (!starts_name(first) && !is_digit(first) && first != '.') return 1;
  const bool is_decimal = is_digit(first) && rest_.substr(1, 1).find_first_of("xXfFdD") != 0;
  std::size_t length = 1;
  for (; length < rest_.size(); ++length) {
    const char c = rest_[length];
    const bool signs_exponent =
        is_decimal && (c == '+' || c == '-') && (rest_[length - 1] | 0x20) == 'e';
    if (c == ':' && rest_.substr(length).starts_with("::")) {
      ++length;
    } else if (!starts_name(c) && !is_digit(c) && !signs_exponent && (c != '.' || first == '.')) {
      break;
    }
  }
  return length;
}

void Lexer::advance() {
  skip_blanks();
  token_ = rest_.substr(0, rest_.empty() ? 0 : token_length());
  rest_.remove_prefix(token_.size());
}

}  // namespace rgpu::cpu::ptx
