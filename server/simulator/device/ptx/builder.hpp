// Turns one statement into instructions. Each ops_*.cpp file registers the decoders of a family;
// a modifier that a decoder does not take makes the statement unsupported.
#pragma once

#include <initializer_list>
#include <span>
#include <utility>

#include "server/simulator/device/ptx/narrow.hpp"
#include "server/simulator/device/ptx/scopes.hpp"
#include "server/simulator/device/ptx/statement.hpp"
#include "server/simulator/device/ptx/thread.hpp"

namespace rgpu::cpu::ptx {

// Makes a handler of a lambda without captures: operand 0 gets its result, given the others.
template <class Lambda, class Call = decltype(&Lambda::operator())>
struct Pure;

template <class Lambda, class Result, class... Inputs>
struct Pure<Lambda, Result (Lambda::*)(Inputs...) const> {
  static constexpr std::array<Type, sizeof...(Inputs)> kInputs{kTypeOf<Inputs>...};

  static void run(Thread& thread, const Instruction& instruction) {
    apply(thread, instruction.operands.data(), std::index_sequence_for<Inputs...>{});
  }

  template <std::size_t... kIndex>
  static void apply(Thread& thread, const Operand* operands, std::index_sequence<kIndex...>) {
    thread.set(operands[0], Lambda{}(thread.get<Inputs>(operands[kIndex + 1])...));
  }
};

inline Operand constant(std::uint64_t value) { return {kZero, value}; }
inline Operand constant(Narrow format) { return {kZero, std::bit_cast<std::uint64_t>(format)}; }

class Builder {
 public:
  Builder(Program& program, Function& function, Scopes& scopes)
      : program_(program), function_(function), scopes_(scopes) {}

  void add(const Statement& statement);

  Program& program() { return program_; }
  Function& function() { return function_; }
  const Scopes& scopes() const { return scopes_; }
  [[noreturn]] void fail(std::string_view problem) const;

  bool take(std::string_view modifier);
  // The position among `choices` of the modifier that was taken, or -1.
  int take_any(std::initializer_list<std::string_view> choices);
  int take_one(std::initializer_list<std::string_view> choices);
  void drop_prefixed(std::string_view prefix);
  Type take_type();
  // Takes the next type only if it is a narrow one.
  std::optional<Narrow> take_narrow();

  std::size_t count() const { return statement_->arguments.size(); }
  void expect_count(std::size_t wanted) const;
  const Argument& argument(std::size_t index) const;
  const Symbol* find(std::string_view name);

  // May emit instructions that compute the operand.
  Operand source(const Argument& argument, Type type);
  Operand target(const Argument& argument);
  Operand address(const Argument& argument);
  template <class T>
  Operand source(std::size_t index) {
    return source(argument(index), kTypeOf<T>);
  }
  Operand target(std::size_t index) { return target(argument(index)); }

  // A register that lasts for this statement.
  Operand temporary();

  // Makes the f32 sources of this statement read subnormal numbers as zero.
  void flush_sources() { flushes_ = true; }
  Operand flush(Operand to, Operand from);
  // A temporary with one lane of `bits`, as a double.
  Operand widen(Operand bits, Narrow format, int lane);

  void emit(Handler handler, std::initializer_list<Operand> operands = {}, int mode = 0);
  // Operand 0 of the instruction becomes the distance to the label.
  void emit_jump(Handler handler, std::string_view label, Operand first = {}, Operand second = {});

  template <class Lambda, class... Operands>
  Operand emit_pure(Lambda, Operand to, Operands... from) {
    static_assert(sizeof...(from) == Pure<Lambda>::kInputs.size());
    emit(Pure<Lambda>::run, {to, from...});
    return to;
  }

  // Emits `d = lambda(a, b, ..., extras...)` for a statement of the form `op d, a, b, ...`.
  template <class Lambda>
  void compute(Lambda, std::initializer_list<std::uint64_t> extras = {}) {
    compute(Pure<Lambda>::run, Pure<Lambda>::kInputs, extras);
  }

 private:
  void compute(Handler handler, std::span<const Type> inputs,
               std::initializer_list<std::uint64_t> extras);
  void decode();
  void guard_from(std::size_t start);
  Operand named(std::string_view name);

  Program& program_;
  Function& function_;
  Scopes& scopes_;
  const Statement* statement_ = nullptr;
  std::vector<std::string_view> modifiers_;
  std::vector<std::uint32_t> temporaries_;
  std::size_t temporaries_used_ = 0;
  bool flushes_ = false;
};

using Decoder = void (*)(Builder&);

struct Decoders {
  using Table = std::unordered_map<std::string_view, Decoder>;

  // The first of these that fits one of a statement's types and knows its name is used.
  Table narrow;
  Table real;    // .f32 and .f64
  Table halves;  // .u16x2 and .s16x2
  Table any;
};

void add_integer_ops(Decoders& decoders);
void add_bit_ops(Decoders& decoders);
void add_float_ops(Decoders& decoders);
void add_narrow_ops(Decoders& decoders);
void add_packed_ops(Decoders& decoders);
void add_matrix_ops(Decoders& decoders);
void add_compare_ops(Decoders& decoders);
void add_move_ops(Decoders& decoders);
void add_memory_ops(Decoders& decoders);
void add_async_ops(Decoders& decoders);
void add_control_ops(Decoders& decoders);
void add_sync_ops(Decoders& decoders);
void add_texture_ops(Decoders& decoders);

// Parks the thread until its whole warp has come. All lanes run the next instruction at once.
void emit_warp_meeting(Builder& builder, Operand offer);

// Empty if `name` is not a special register.
std::optional<Operand> read_special_register(Builder& builder, std::string_view name);

}  // namespace rgpu::cpu::ptx
