#include "server/simulator/device/ptx/system_calls.hpp"

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "proto/base/text.hpp"
#include "server/simulator/device/ptx/block.hpp"

namespace rgpu::cpu::ptx {
namespace {

using U64 = std::uint64_t;

// A wider field is cut to this, so that one conversion cannot ask for gigabytes.
constexpr int kMaxField = 1 << 16;

template <class T>
T load(Thread& thread, U64 address) {
  T value;
  std::memcpy(&value, thread.block->locate(thread, Space::kGeneric, address, sizeof value),
              sizeof value);
  return value;
}

std::string string_at(Thread& thread, U64 address, std::size_t limit = std::string::npos) {
  if (address == 0) return "(null)";
  std::string found;
  while (found.size() < limit) {
    const char letter = load<char>(thread, address++);
    if (letter == '\0') break;
    found += letter;
  }
  return found;
}

// Formats as C does. The arguments lie one after another, each aligned to its size.
class Formatter {
 public:
  Formatter(Thread& thread, U64 arguments) : thread_(thread), next_(arguments) {}

  std::string format(std::string_view pattern) {
    rest_ = pattern;
    while (!rest_.empty()) {
      output_ += take(rest_.find('%'));
      if (!rest_.empty()) convert();
    }
    return output_;
  }

  int arguments_read() const { return count_; }

 private:
  std::string_view take(std::size_t length) {
    const std::string_view taken = rest_.substr(0, length);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view take_all(std::string_view letters) {
    return take(rest_.find_first_not_of(letters));
  }

  template <class T>
  T argument() {
    next_ = round_up(next_, sizeof(T)) + sizeof(T);
    ++count_;
    return load<T>(thread_, next_ - sizeof(T));
  }

  int field() {
    if (rest_.starts_with('*')) return take(1), std::clamp(argument<int>(), -kMaxField, kMaxField);
    int value = 0;
    for (const char digit : take_all("0123456789")) {
      value = std::min(value * 10 + digit - '0', kMaxField);
    }
    return value;
  }

  void convert() {
    const std::string_view whole = rest_;
    take(1);
    const std::string head = text("%", take_all("#0- +"), "*.*");
    const int width = field();
    const int precision = rest_.starts_with('.') ? (take(1), field()) : -1;
    const std::string_view size = take_all("hlzjt");
    const std::string_view letter = take(1);
    auto is_one_of = [letter](const char* letters) { return letter.find_first_of(letters) == 0; };
    auto append = [&](std::string_view length, auto value) {
      const std::string form = text(head, length, letter);
      std::string words(std::snprintf(nullptr, 0, form.c_str(), width, precision, value), '\0');
      std::snprintf(words.data(), words.size() + 1, form.c_str(), width, precision, value);
      output_ += words;
    };
    if (is_one_of("diouxX")) {
      const bool is_long = !size.empty() && size[0] != 'h';
      is_long ? append("ll", argument<long long>())
              : append(size == "hh" ? size : size.substr(0, 1), argument<int>());
    } else if (is_one_of("eEfFgGaA")) {
      append("", argument<double>());
    } else if (letter == "c") {
      append("", argument<int>());
    } else if (letter == "p") {
      append("", argument<void*>());
    } else if (letter == "s") {
      append("", string_at(thread_, argument<U64>(), precision).c_str());
    } else {
      output_ += letter == "%" ? letter : whole.substr(0, whole.size() - rest_.size());
    }
  }

  Thread& thread_;
  U64 next_;
  int count_ = 0;
  std::string_view rest_;
  std::string output_;
};

// The programming guide: it returns the number of arguments, or -1 for a null format.
void print(Thread& thread, const Instruction& instruction) {
  const Frame frame(thread, instruction);
  if (frame.argument(0) == 0) return frame.give(-1);
  Formatter formatter(thread, frame.argument(1));
  thread.block->grid().print(formatter.format(string_at(thread, frame.argument(0))));
  frame.give(formatter.arguments_read());
}

void fail_assertion(Thread& thread, const Instruction& instruction) {
  const Frame frame(thread, instruction);
  throw Fault{CUDA_ERROR_ASSERT,
              text("Assertion `", string_at(thread, frame.argument(0)), "` failed at ",
                   string_at(thread, frame.argument(1)), ":", frame.argument(2))};
}

void allocate(Thread& thread, const Instruction& instruction) {
  const Frame frame(thread, instruction);
  frame.give(thread.block->launch().allocate(frame.argument(0)));
}

void release(Thread& thread, const Instruction& instruction) {
  const U64 address = Frame(thread, instruction).argument(0);
  if (address == 0 || thread.block->launch().release(address)) return;
  throw Fault{CUDA_ERROR_ILLEGAL_ADDRESS,
              text("free of ", hex(address), ", which malloc has not given,")};
}

// The handle of a graph's condition is the address of its word.
void set_condition(Thread& thread, const Instruction& instruction) {
  const Frame frame(thread, instruction);
  const auto value = static_cast<std::uint32_t>(frame.argument(1));
  std::memcpy(thread.block->locate(thread, Space::kGlobal, frame.argument(0), sizeof value), &value,
              sizeof value);
}

}  // namespace

Handler system_call(std::string_view name, const Signature& site) {
  const std::size_t count = site.parameters.size();
  if (name == "vprintf" && count == 2) return print;
  if (name == "__assertfail" && count == 5) return fail_assertion;
  if (name == "malloc" && count == 1) return allocate;
  if (name == "free" && count == 1) return release;
  if (name == "cudaGraphSetConditional" && count == 2) return set_condition;
  return device_runtime_call(name, count);
}

}  // namespace rgpu::cpu::ptx
