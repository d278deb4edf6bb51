#include "server/simulator/device/ptx/builder.hpp"

#include <algorithm>
#include <cmath>

#include "proto/base/number.hpp"
#include "proto/base/text.hpp"
#include "server/simulator/device/ptx/block.hpp"

namespace rgpu::cpu::ptx {
namespace {

const Decoders& decoders() {
  static const Decoders* const all = [] {
    auto* table = new Decoders;
    for (auto* add : {add_integer_ops, add_bit_ops, add_float_ops, add_compare_ops, add_move_ops,
                      add_memory_ops, add_control_ops, add_sync_ops, add_texture_ops,
                      add_narrow_ops, add_packed_ops, add_matrix_ops, add_async_ops}) {
      add(*table);
    }
    return table;
  }();
  return *all;
}

void skip(Thread& thread, const Instruction& instruction) {
  thread.next += instruction.operands[0].constant;
}

void read_shared_address(Thread& thread, const Instruction& instruction) {
  thread.set(instruction.operands[0],
             thread.block->shared_address(instruction.operands[1].constant));
}

Decoder decoder_for(std::string_view mnemonic, const std::vector<std::string_view>& modifiers) {
  auto has = [&](auto test) { return std::any_of(modifiers.begin(), modifiers.end(), test); };
  const std::pair<const Decoders::Table&, bool> tables[] = {
      {decoders().narrow, has([](auto word) { return narrow_named(word).has_value(); })},
      {decoders().real, has([](auto word) { return word == "f32" || word == "f64"; })},
      {decoders().halves, has([](auto word) { return word == "u16x2" || word == "s16x2"; })},
      {decoders().any, true}};
  for (const auto& [table, fits] : tables) {
    if (fits && table.contains(mnemonic)) return table.at(mnemonic);
  }
  throw Unsupported{};
}

const Scope::Numbered* numbered_in(const Scope& scope, std::string_view name) {
  const std::size_t digits = name.find_last_not_of("0123456789") + 1;
  const auto found = scope.numbered_registers.find(name.substr(0, digits));
  const bool is_declared =
      found != scope.numbered_registers.end() &&
      whole_number(name.substr(digits)).value_or(UINT64_MAX) < found->second.count;
  return is_declared ? &found->second : nullptr;
}

}  // namespace

void Builder::add(const Statement& statement) {
  statement_ = &statement;
  temporaries_used_ = 0;
  flushes_ = false;
  const std::size_t start = function_.code.size();
  try {
    decode();
    if (!statement.guard.name.empty()) guard_from(start);
  } catch (const Unsupported& unsupported) {
    if (!function_.refusal.empty()) return;
    function_.refusal = text(
        unsupported.what.empty() ? text("the instruction ", statement.opcode) : unsupported.what,
        " (PTX line ", statement.line, ")");
  }
}

void Builder::decode() {
  const std::string_view opcode = statement_->opcode;
  const std::string_view mnemonic = opcode.substr(0, opcode.find('.'));
  modifiers_.clear();
  for (std::size_t dot = mnemonic.size(); dot < opcode.size();) {
    const std::size_t end = std::min(opcode.find('.', dot + 1), opcode.size());
    modifiers_.push_back(opcode.substr(dot + 1, end - dot - 1));
    dot = end;
  }
  decoder_for(mnemonic, modifiers_)(*this);
  if (!modifiers_.empty()) throw Unsupported{};
}

void Builder::guard_from(std::size_t start) {
  auto& code = function_.code;
  const std::uint32_t guard = target(statement_->guard).reg;
  bool runs_if = !statement_->guard.negated;
  // Several instructions are skipped as one, because the first could change the predicate.
  if (const std::size_t length = code.size() - start; length != 1) {
    emit(skip, {constant(length)});
    std::rotate(code.begin() + static_cast<std::ptrdiff_t>(start), code.end() - 1, code.end());
    auto& jumps = scopes_.front().jumps;
    for (auto jump = jumps.rbegin(); jump != jumps.rend() && jump->from >= start; ++jump) {
      ++jump->from;
    }
    runs_if = !runs_if;
  }
  code[start].guard = guard;
  code[start].runs_if = runs_if;
}

void Builder::fail(std::string_view problem) const {
  throw SyntaxError{statement_->line, text(statement_->opcode, ": ", problem)};
}

bool Builder::take(std::string_view modifier) {
  const auto found = std::find(modifiers_.begin(), modifiers_.end(), modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

int Builder::take_any(std::initializer_list<std::string_view> choices) {
  for (const std::string_view& choice : choices) {
    if (take(choice)) return static_cast<int>(&choice - choices.begin());
  }
  return -1;
}

int Builder::take_one(std::initializer_list<std::string_view> choices) {
  const int choice = take_any(choices);
  if (choice < 0) throw Unsupported{};
  return choice;
}

void Builder::drop_prefixed(std::string_view prefix) {
  std::erase_if(modifiers_, [prefix](std::string_view word) { return word.starts_with(prefix); });
}

Type Builder::take_type() {
  for (const std::string_view word : modifiers_) {
    if (const auto type = type_named(word)) {
      take(word);
      return *type;
    }
  }
  throw Unsupported{};
}

std::optional<Narrow> Builder::take_narrow() {
  for (const std::string_view word : modifiers_) {
    const auto format = narrow_named(word);
    if (format) take(word);
    if (format || type_named(word)) return format;
  }
  return std::nullopt;
}

void Builder::expect_count(std::size_t wanted) const {
  if (count() == wanted) return;
  // A modifier that nobody took may be the reason for the other operands.
  if (!modifiers_.empty()) throw Unsupported{};
  fail(text("expected ", wanted, " operands, found ", count()));
}

const Argument& Builder::argument(std::size_t index) const {
  if (index >= count()) fail("an operand is missing");
  return statement_->arguments[index];
}

const Symbol* Builder::find(std::string_view name) {
  for (Scope& scope : scopes_) {
    if (const auto found = scope.symbols.find(name); found != scope.symbols.end()) {
      return &found->second;
    }
    if (const auto* numbered = numbered_in(scope, name)) {
      return &(scope.symbols[name] = {Symbol::kRegister, {function_.registers++}, numbered->size});
    }
  }
  return nullptr;
}

Operand Builder::named(std::string_view name) {
  const Symbol* symbol = find(name);
  if (symbol == nullptr) {
    if (const auto special = read_special_register(*this, name)) return *special;
    symbol = find(name.substr(0, name.find('.')));
    if (symbol == nullptr || symbol->kind != Symbol::kUnsupported) {
      fail(text("'", name, "' is not declared"));
    }
  }
  const std::uint64_t index = symbol->operand.constant;
  switch (symbol->kind) {
    case Symbol::kUnsupported:
      if (symbol->qualifier == ".extern") function_.missing_variables.emplace(name);
      throw Unsupported{text("the ", symbol->qualifier, " variable ", name)};
    case Symbol::kFunction:
      program_.functions[index].is_address_taken = true;
      return constant(kFunctionWindow + index);
    case Symbol::kShared: {
      function_.shared_variables.push_back(index);
      const Operand address = temporary();
      emit(read_shared_address, {address, constant(index)});
      return address;
    }
    default:
      return symbol->operand;
  }
}

Operand Builder::source(const Argument& argument, Type type) {
  if (argument.kind >= Argument::kAddress) fail("expected a register or a number");
  Operand operand = constant(argument.literal(type));
  if (argument.kind == Argument::kName) {
    operand = named(argument.name);
    operand.constant += argument.value;
  }
  if (argument.negated) return emit_pure([](bool a) { return !a; }, temporary(), operand);
  return flushes_ && type == kTypeOf<float> ? flush(temporary(), operand) : operand;
}

Operand Builder::target(const Argument& argument) {
  if (argument.kind != Argument::kName) fail("expected a register");
  if (argument.name == "_") return {kSink};
  const Operand operand = named(argument.name);
  const Symbol* symbol = find(argument.name);
  if (symbol == nullptr || symbol->kind != Symbol::kRegister) {
    fail(text("'", argument.name, "' is not a register"));
  }
  return operand;
}

Operand Builder::address(const Argument& argument) {
  if (argument.kind != Argument::kAddress || argument.items.size() != 1) {
    fail("expected an address in brackets");
  }
  return source(argument.items[0], kTypeOf<std::uint64_t>);
}

Operand Builder::temporary() {
  if (temporaries_used_ == temporaries_.size()) temporaries_.push_back(function_.registers++);
  return {temporaries_[temporaries_used_++]};
}

Operand Builder::flush(Operand to, Operand from) {
  return emit_pure(
      [](float a) { return std::fpclassify(a) == FP_SUBNORMAL ? std::copysign(0.0F, a) : a; }, to,
      from);
}

Operand Builder::widen(Operand bits, Narrow format, int lane) {
  return emit_pure([](std::uint32_t x, std::uint64_t how,
                      int at) { return std::bit_cast<Narrow>(how).read(x, at); },
                   temporary(), bits, constant(format), constant(lane));
}

void Builder::emit(Handler handler, std::initializer_list<Operand> operands, int mode) {
  Instruction& instruction = function_.code.emplace_back();
  instruction.run = handler;
  instruction.mode = mode;
  std::copy(operands.begin(), operands.end(), instruction.operands.begin());
}

void Builder::emit_jump(Handler handler, std::string_view label, Operand first, Operand second) {
  scopes_.front().jumps.push_back({function_.code.size(), label, statement_->line});
  emit(handler, {{}, first, second});
}

void Builder::compute(Handler handler, std::span<const Type> inputs,
                      std::initializer_list<std::uint64_t> extras) {
  const std::size_t written = inputs.size() - extras.size();
  expect_count(written + 1);
  decltype(Instruction::operands) operands{target(0)};
  for (std::size_t i = 0; i < written; ++i) operands[i + 1] = source(argument(i + 1), inputs[i]);
  std::transform(extras.begin(), extras.end(), operands.begin() + written + 1,
                 [](std::uint64_t extra) { return constant(extra); });
  emit(handler);
  function_.code.back().operands = operands;
}

}  // namespace rgpu::cpu::ptx
