// The structure of a module: its directives, variables, functions and their braces.
#include <algorithm>
#include <cstring>

#include "proto/base/number.hpp"
#include "proto/base/text.hpp"
#include "server/simulator/device/ptx/builder.hpp"
#include "server/simulator/device/ptx/system_calls.hpp"
#include "server/simulator/device/release.hpp"

namespace rgpu::cpu::ptx {
namespace {

constexpr std::size_t kMaxBraces = 256;
constexpr std::uint32_t kMaxParameterBytes = 32764;
// Where an H100 has a kernel's parameters in its constant bank.
constexpr std::uint32_t kParameterBase = 0x210;

enum class Linkage { kPrivate, kExtern, kVisible, kWeak };

using Symbols = std::unordered_map<std::string_view, Symbol>;

class Parser {
 public:
  // `foreseen` holds variables that one unit uses before another defines them.
  Parser(std::string_view source, const Allocator& allocate, Symbols foreseen = {})
      : lexer_(source), allocate_(allocate), scopes_(1), foreseen_(std::move(foreseen)) {}

  Program parse() {
    if (lexer_.peek() != ".version") lexer_.expected("PTX, which starts with .version");
    while (!lexer_.peek().empty()) parse_module_item();
    if (program_.target == 0) lexer_.expected("a .target directive");
    for (const auto& [name, linkage] : definitions_) {
      program_.exports.emplace(name);
      program_.imports.erase(std::string(name));
    }
    link(program_);
    return std::move(program_);
  }

  Symbols defined_too_late() const {
    Symbols late;
    for (const std::string_view name : awaited_) {
      if (const auto found = visible_.find(name); found != visible_.end()) late.insert(*found);
    }
    return late;
  }

 private:
  void parse_module_item() {
    if (skip_annotation()) return;
    if (lexer_.accept(".version")) {
      start_unit();
    } else if (lexer_.accept(".target")) {
      do {
        const std::string_view name = lexer_.name();
        if (name.starts_with("sm_"))
          program_.target = leading_number<int>(name.substr(3)).value_or(program_.target);
      } while (lexer_.accept(","));
    } else if (lexer_.accept(".address_size")) {
      if (lexer_.integer() != 64) lexer_.fail("addresses must have 64 bits");
    } else {
      const Linkage linkage = parse_linkage();
      if (lexer_.peek() == ".entry" || lexer_.peek() == ".func") {
        parse_function(linkage);
      } else if (!parse_variables(nullptr, linkage)) {
        lexer_.expected("a variable or a function");
      }
    }
  }

  void start_unit() {
    if (!lexer_.at_number()) lexer_.expected("a version");
    const std::string_view word = lexer_.take();
    std::string_view rest = word;
    std::pair version{take_number(rest).value_or(0), 0};
    if (!rest.empty()) version.second = leading_number<int>(rest.substr(1)).value_or(0);
    if (const auto newest = release().newest_ptx; version > newest) {
      throw NewerVersion{std::string(word), text(newest.first, ".", newest.second)};
    }
    scopes_.back().symbols.clear();
  }

  Linkage parse_linkage() {
    if (lexer_.accept(".extern")) return Linkage::kExtern;
    const bool is_visible = lexer_.accept(".visible");
    if (lexer_.accept(".weak") || lexer_.accept(".common")) return Linkage::kWeak;
    return is_visible ? Linkage::kVisible : Linkage::kPrivate;
  }

  // Whether this definition is the one that counts, so far.
  bool prevails(std::string_view name, Linkage linkage) {
    if (linkage == Linkage::kPrivate) return true;
    const auto [earlier, is_first] = definitions_.try_emplace(name, linkage);
    if (is_first || linkage == Linkage::kWeak) return is_first;
    if (earlier->second != Linkage::kWeak) lexer_.fail(text("'", name, "' is defined twice"));
    earlier->second = linkage;
    return true;
  }

  bool skip_annotation() {
    if (lexer_.peek() == ".loc" || lexer_.peek() == ".file") {
      lexer_.skip_line();
    } else if (lexer_.accept(".pragma")) {
      lexer_.skip_past(";");
    } else if (lexer_.accept(".section")) {
      lexer_.skip_past("}");
    } else {
      return false;
    }
    return true;
  }

  bool parse_variables(Function* function, Linkage linkage) {
    const std::string_view space = lexer_.peek();
    const bool is_private = space == ".reg" || space == ".local" || space == ".param";
    if (is_private ? function == nullptr
                   : space != ".global" && space != ".const" && space != ".shared") {
      return false;
    }
    lexer_.take();
    Declaration variable = parse_qualifiers(lexer_);
    if (space == ".reg" && variable.lanes > 1) variable.unsupported = "vector";
    do {
      parse_declarator(lexer_, variable);
      if (space == ".global" &&
          (variable.unsupported == ".texref" || variable.unsupported == ".surfref") &&
          lexer_.peek() != "=") {
        declare_reference(variable);
      } else if (!variable.unsupported.empty()) {
        declare(variable.name, {Symbol::kUnsupported, {}, 0, variable.unsupported});
        if (lexer_.accept("=")) {
          lexer_.skip_past(";");
          return true;
        }
      } else if (is_private) {
        declare_private(*function, space, variable);
      } else if (space == ".shared") {
        declare(variable.name, {Symbol::kShared, constant(program_.shared_variables.size())});
        program_.shared_variables.push_back(
            {static_cast<std::uint32_t>(variable.size), variable.alignment});
      } else if (linkage == Linkage::kExtern) {
        import_variable(variable.name);
      } else {
        const std::size_t size = define_global(variable, linkage);
        if (space == ".const") program_.constant_bytes += size;
      }
    } while (lexer_.accept(","));
    lexer_.expect(";");
    return true;
  }

  void declare(std::string_view name, const Symbol& symbol) {
    scopes_.front().symbols[name] = symbol;
  }

  // Linked units that name the same reference share it.
  void declare_reference(const Declaration& variable) {
    auto& all = program_.references;
    const Reference reference{std::string(variable.name), variable.unsupported == ".surfref"};
    const std::size_t index = std::find(all.begin(), all.end(), reference) - all.begin();
    if (index == all.size()) all.push_back(reference);
    declare(variable.name, {Symbol::kAddress, constant(kReferenceWindow + index)});
  }

  // `base` is the address of offset 0, as far as alignment goes.
  Slot reserve(std::uint32_t& end, const Declaration& variable, std::uint32_t limit,
               std::uint32_t base = 0) {
    const std::uint64_t offset = round_up(base + end, variable.alignment) - base;
    if (offset + variable.size > limit) {
      lexer_.fail(text("'", variable.name, "' does not fit in ", limit, " bytes"));
    }
    end = offset + variable.size;
    return {static_cast<std::uint32_t>(offset), static_cast<std::uint32_t>(variable.size)};
  }

  Slot declare_private(Function& function, std::string_view space, const Declaration& variable) {
    if (space != ".reg") {
      const Slot slot = reserve(function.frame_bytes, variable, kMaxLocalBytes);
      declare(variable.name, {Symbol::kFrameSlot, {kFrame, slot.offset}, slot.size});
      return slot;
    }
    if (variable.numbered != 0) {
      scopes_.front().numbered_registers[variable.name] = {variable.numbered, variable.type.bytes};
    } else {
      declare(variable.name, {Symbol::kRegister, {function.registers++}, variable.type.bytes});
    }
    return {};
  }

  void import_variable(std::string_view name) {
    for (const Symbols* known : {&visible_, &foreseen_}) {
      if (known->contains(name)) return declare(name, known->at(name));
    }
    awaited_.push_back(name);
    program_.imports.emplace(name);
    declare(name, {Symbol::kUnsupported, {}, 0, ".extern"});
  }

  std::size_t define_global(const Declaration& variable, Linkage linkage) {
    const bool is_repeated =
        linkage != Linkage::kPrivate && visible_storage_.contains(variable.name);
    const bool initialises = prevails(variable.name, linkage);
    Storage storage;
    auto place = [&](std::size_t size) {
      if (size == 0) lexer_.fail(text("'", variable.name, "' has no size"));
      storage = is_repeated ? visible_storage_[variable.name]
                            : allocate_({variable.name, size, variable.is_managed});
      if (storage.size < size) lexer_.fail(text("'", variable.name, "' has two sizes"));
      const Symbol symbol{Symbol::kAddress, constant(storage.address)};
      declare(variable.name, symbol);
      program_.variables[std::string(variable.name)] = storage;
      if (linkage == Linkage::kPrivate) return;
      visible_[variable.name] = symbol;
      visible_storage_[variable.name] = storage;
    };
    // Placed first when its size is known, since an initialiser may hold the variable's address.
    if (variable.size != 0) place(variable.size);
    const std::vector<std::byte> initial =
        lexer_.accept("=") ? parse_initialiser(variable.type) : std::vector<std::byte>();
    if (variable.size == 0) place(initial.size());
    if (initial.size() > storage.size) lexer_.fail(text("too many values for ", variable.name));
    if (initialises && storage.bytes != nullptr)
      std::copy(initial.begin(), initial.end(), storage.bytes);
    return is_repeated ? 0 : storage.size;
  }

  std::vector<std::byte> parse_initialiser(Type type) {
    if (type.bytes > 8) lexer_.fail("a 128-bit variable cannot have an initial value");
    std::vector<std::byte> bytes;
    std::size_t depth = 0;
    do {
      while (lexer_.accept("{")) ++depth;
      const std::uint64_t value = parse_initial_value(type);
      bytes.resize(bytes.size() + type.bytes);
      std::memcpy(&bytes[bytes.size() - type.bytes], &value, type.bytes);
      while (depth > 0 && lexer_.accept("}")) --depth;
      if (depth > 0) lexer_.expect(",");
    } while (depth > 0);
    return bytes;
  }

  std::uint64_t parse_initial_value(Type type) {
    if (lexer_.at_name()) return parse_initial_address();
    const Argument number = parse_argument(lexer_);
    if (number.kind >= Argument::kAddress) lexer_.expected("a number");
    if (!lexer_.accept("(")) return number.literal(type);
    // `0xFF00(address)` selects one byte of an address.
    const std::uint64_t selected = parse_initial_address() & number.value;
    lexer_.expect(")");
    return number.value == 0 ? 0 : selected >> std::countr_zero(number.value);
  }

  std::uint64_t parse_initial_address() {
    const bool is_generic = lexer_.accept("generic");
    if (is_generic) lexer_.expect("(");
    const std::string_view name = lexer_.name();
    if (is_generic) lexer_.expect(")");
    const auto found = scopes_.back().symbols.find(name);
    if (found == scopes_.back().symbols.end() ||
        (found->second.kind != Symbol::kAddress && found->second.kind != Symbol::kFunction &&
         found->second.qualifier != ".extern")) {
      lexer_.fail(text("'", name, "' has no address that a variable can start with"));
    }
    std::uint64_t address = found->second.operand.constant;
    if (found->second.kind == Symbol::kFunction) {
      program_.functions[address].is_address_taken = true;
      address += kFunctionWindow;
    }
    return lexer_.accept("+") ? address + parse_argument(lexer_).value : address;
  }

  void parse_function(Linkage linkage) {
    Function function;
    function.is_kernel = lexer_.take() == ".entry";
    scopes_.emplace_front();
    if (!function.is_kernel) function.signature.results = parse_parameters(function);
    const std::string_view name = lexer_.name();
    function.name = name;
    function.signature.parameters = parse_parameters(function);
    parse_tuning(function);

    Symbols& unit = scopes_.back().symbols;
    if (linkage != Linkage::kPrivate && visible_.contains(name)) unit[name] = visible_[name];
    const auto [entry, is_new] =
        unit.try_emplace(name, Symbol{Symbol::kFunction, constant(program_.functions.size())});
    if (entry->second.kind != Symbol::kFunction) lexer_.fail(text(name, " is already a variable"));
    if (is_new) program_.functions.push_back(function);
    if (linkage != Linkage::kPrivate) visible_.insert(*entry);
    Function& known = program_.functions[entry->second.operand.constant];
    if (lexer_.accept(";")) {
      if (linkage == Linkage::kExtern && system_call(name, function.signature) == nullptr)
        program_.imports.emplace(name);
      scopes_.pop_front();
      return;
    }
    lexer_.expect("{");
    const bool counts = prevails(name, linkage);
    parse_body(function);
    function.is_address_taken = known.is_address_taken;
    if (counts) known = std::move(function);
  }

  std::vector<Slot> parse_parameters(Function& function) {
    std::vector<Slot> slots;
    if (!lexer_.accept("(") || lexer_.accept(")")) return slots;
    do {
      const std::string_view space = lexer_.peek();
      if (!lexer_.accept(".reg")) lexer_.expect(".param");
      Declaration parameter = parse_qualifiers(lexer_);
      parse_declarator(lexer_, parameter);
      if (space == ".reg") function.refusal = text("the .reg parameter ", parameter.name);
      if (function.is_kernel) {
        slots.push_back(
            reserve(function.parameter_bytes, parameter, kMaxParameterBytes, kParameterBase));
        declare(parameter.name,
                {Symbol::kAddress, constant(kParameterWindow + slots.back().offset)});
      } else {
        slots.push_back(declare_private(function, space, parameter));
      }
    } while (lexer_.accept(","));
    lexer_.expect(")");
    return slots;
  }

  void parse_tuning(Function& function) {
    while (lexer_.at_directive()) {
      if (skip_annotation()) continue;
      const std::string_view directive = lexer_.take();
      Dim3 shape{1, 1, 1};
      for (std::uint32_t& extent : shape) {
        if (!lexer_.at_number()) break;
        extent = std::min<std::uint64_t>(lexer_.integer(), 1024);
        lexer_.accept(",");
      }
      if (directive == ".maxntid" || directive == ".reqntid") {
        function.max_threads = std::min(function.max_threads, shape[0] * shape[1] * shape[2]);
        if (directive == ".reqntid") function.required_block = shape;
      } else if (directive == ".reqnctapercluster" || directive == ".explicitcluster") {
        function.refusal = text("the directive ", directive);
      }
    }
  }

  void parse_body(Function& function) {
    Builder builder(program_, function, scopes_);
    while (scopes_.size() > 1) {
      if (lexer_.accept("{")) {
        if (scopes_.size() > kMaxBraces) lexer_.fail("braces are nested too deeply");
        scopes_.emplace_front();
      } else if (lexer_.accept("}")) {
        if (scopes_.size() == 2) builder.add({lexer_.line(), {}, "ret", {}});
        close_scope(function);
      } else if (!skip_annotation() && !parse_variables(&function, parse_linkage())) {
        parse_statement(builder);
      }
    }
  }

  void parse_statement(Builder& builder) {
    Statement statement;
    statement.line = lexer_.line();
    if (lexer_.accept("@")) {
      statement.guard.negated = lexer_.accept("!");
      statement.guard.name = lexer_.name();
    }
    if (!lexer_.at_name()) lexer_.expected("an instruction");
    statement.opcode = lexer_.take();
    if (lexer_.accept(":")) return parse_label(statement.opcode, builder.function());
    statement.arguments = parse_arguments(lexer_, ";");
    builder.add(statement);
  }

  void parse_label(std::string_view label, const Function& function) {
    if (lexer_.accept(".callprototype") || lexer_.accept(".calltargets")) {
      lexer_.skip_past(";");
    } else if (lexer_.accept(".branchtargets")) {
      for (const Argument& target : parse_arguments(lexer_, ";")) {
        scopes_.front().branch_tables[label].push_back(target.name);
      }
    } else if (!scopes_.front().labels.emplace(label, function.code.size()).second) {
      lexer_.fail(text("the label ", label, " is defined twice"));
    }
  }

  void close_scope(Function& function) {
    const Scope& scope = scopes_.front();
    for (const Scope::Jump& jump : scope.jumps) {
      if (const auto label = scope.labels.find(jump.label); label != scope.labels.end()) {
        function.code[jump.from].operands[0] = constant(label->second - jump.from - 1);
      } else if (scopes_.size() > 2) {
        scopes_[1].jumps.push_back(jump);
      } else {
        throw SyntaxError{jump.line, text("the label ", jump.label, " is not defined")};
      }
    }
    scopes_.pop_front();
  }

  Lexer lexer_;
  const Allocator& allocate_;
  Scopes scopes_;
  Program program_;

  // Across the units.
  Symbols visible_;
  Symbols foreseen_;
  std::unordered_map<std::string_view, Storage> visible_storage_;
  std::unordered_map<std::string_view, Linkage> definitions_;
  std::vector<std::string_view> awaited_;
};

}  // namespace

Program parse(std::string_view source, const Allocator& allocate) {
  std::vector<Storage> placed;
  const Allocator place = [&](const Variable& variable) {
    return placed.emplace_back(allocate(variable));
  };
  Parser first(source, place);
  Program program = first.parse();
  Symbols late = first.defined_too_late();
  if (late.empty()) return program;
  // Addresses are built into instructions, so those that came late take a second reading.
  const Allocator recall = [next = placed.begin()](const Variable&) mutable { return *next++; };
  return Parser(source, recall, std::move(late)).parse();
}

}  // namespace rgpu::cpu::ptx
