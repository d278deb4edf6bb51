// The structure of a module: its directives, variables, functions and their braces.
#include <algorithm>
#include <charconv>
#include <cstring>

#include "proto/text.hpp"
#include "server/cpu_device/ptx/builder.hpp"

namespace rgpu::cpu::ptx {
namespace {

constexpr std::size_t kMaxBraces = 256;
constexpr std::uint32_t kMaxParameterBytes = 32764;

class Parser {
 public:
  Parser(std::string_view source, const Allocator& allocate)
      : lexer_(source), allocate_(allocate), scopes_(1) {}

  Program parse() {
    if (lexer_.peek() != ".version") lexer_.expected("PTX, which starts with .version");
    while (!lexer_.peek().empty()) parse_module_item();
    if (program_.target == 0) lexer_.expected("a .target directive");
    link(program_);
    return std::move(program_);
  }

 private:
  void parse_module_item() {
    if (skip_annotation()) return;
    if (lexer_.accept(".version")) {
      if (!lexer_.at_number()) lexer_.expected("a version");
      lexer_.take();
    } else if (lexer_.accept(".target")) {
      do {
        const std::string_view name = lexer_.name();
        if (name.starts_with("sm_")) std::from_chars(name.begin() + 3, name.end(), program_.target);
      } while (lexer_.accept(","));
    } else if (lexer_.accept(".address_size")) {
      if (lexer_.integer() != 64) lexer_.fail("addresses must have 64 bits");
    } else {
      const bool is_extern = lexer_.accept(".extern");
      for (const char* linkage : {".visible", ".weak", ".common"}) lexer_.accept(linkage);
      if (lexer_.peek() == ".entry" || lexer_.peek() == ".func") {
        parse_function();
      } else if (!parse_variables(nullptr, is_extern)) {
        lexer_.expected("a variable or a function");
      }
    }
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

  bool parse_variables(Function* function, bool is_extern) {
    const std::string_view space = lexer_.peek();
    const bool is_private = space == ".reg" || space == ".local" || space == ".param";
    if (is_private ? function == nullptr
                   : space != ".global" && space != ".const" && space != ".shared") {
      return false;
    }
    lexer_.take();
    Declaration variable = parse_qualifiers(lexer_);
    if (is_extern && space != ".shared") variable.unsupported = ".extern";
    if (space == ".reg" && variable.lanes > 1) variable.unsupported = "vector";
    do {
      parse_declarator(lexer_, variable);
      if (!variable.unsupported.empty()) {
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
      } else {
        const std::size_t size = define_global(variable);
        if (space == ".const") program_.constant_bytes += size;
      }
    } while (lexer_.accept(","));
    lexer_.expect(";");
    return true;
  }

  void declare(std::string_view name, const Symbol& symbol) {
    scopes_.front().symbols[name] = symbol;
  }

  Slot reserve(std::uint32_t& end, const Declaration& variable, std::uint32_t limit) {
    const std::uint64_t offset = round_up(end, variable.alignment);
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
      scopes_.front().numbered_registers[variable.name] = variable.numbered;
    } else {
      declare(variable.name, {Symbol::kRegister, {function.registers++}});
    }
    return {};
  }

  std::size_t define_global(const Declaration& variable) {
    Storage storage;
    auto place = [&](std::size_t size) {
      if (size == 0) lexer_.fail(text("'", variable.name, "' has no size"));
      storage = allocate_(size);
      declare(variable.name, {Symbol::kAddress, constant(storage.address)});
      program_.variables[std::string(variable.name)] = storage;
    };
    // Placed first when its size is known, since an initialiser may hold the variable's address.
    if (variable.size != 0) place(variable.size);
    const std::vector<std::byte> initial =
        lexer_.accept("=") ? parse_initialiser(variable.type) : std::vector<std::byte>();
    if (variable.size == 0) place(initial.size());
    if (initial.size() > storage.size) lexer_.fail(text("too many values for ", variable.name));
    std::copy(initial.begin(), initial.end(), storage.bytes);
    return storage.size;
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
        (found->second.kind != Symbol::kAddress && found->second.kind != Symbol::kFunction)) {
      lexer_.fail(text("'", name, "' has no address that a variable can start with"));
    }
    std::uint64_t address = found->second.operand.constant;
    if (found->second.kind == Symbol::kFunction) {
      program_.functions[address].is_address_taken = true;
      address += kFunctionWindow;
    }
    return lexer_.accept("+") ? address + parse_argument(lexer_).value : address;
  }

  void parse_function() {
    Function function;
    function.is_kernel = lexer_.take() == ".entry";
    scopes_.emplace_front();
    if (!function.is_kernel) function.signature.results = parse_parameters(function);
    const std::string_view name = lexer_.name();
    function.name = name;
    function.signature.parameters = parse_parameters(function);
    parse_tuning(function);

    const auto [entry, is_new] = scopes_.back().symbols.try_emplace(
        name, Symbol{Symbol::kFunction, constant(program_.functions.size())});
    if (entry->second.kind != Symbol::kFunction) lexer_.fail(text(name, " is already a variable"));
    if (is_new) program_.functions.push_back(function);
    Function& known = program_.functions[entry->second.operand.constant];
    if (lexer_.accept(";")) {
      scopes_.pop_front();
      return;
    }
    lexer_.expect("{");
    parse_body(function);
    function.is_address_taken = known.is_address_taken;
    known = std::move(function);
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
        slots.push_back(reserve(function.parameter_bytes, parameter, kMaxParameterBytes));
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
      } else if (!skip_annotation() && !parse_variables(&function, lexer_.accept(".extern"))) {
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
};

}  // namespace

Program parse(std::string_view source, const Allocator& allocate) {
  return Parser(source, allocate).parse();
}

}  // namespace rgpu::cpu::ptx
