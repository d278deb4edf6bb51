// A PTX module in the decoded form that the interpreter runs.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace rgpu::cpu::ptx {

// Every address is generic. Global and constant memory keep their device addresses; the other
// spaces get a 4 GiB window each, above anything that a process can map.
inline constexpr std::uint64_t kSharedWindow = 0x7F00'0001'0000'0000;
inline constexpr std::uint64_t kLocalWindow = 0x7F00'0002'0000'0000;
inline constexpr std::uint64_t kParameterWindow = 0x7F00'0003'0000'0000;
inline constexpr std::uint64_t kFunctionWindow = 0x7F00'0004'0000'0000;
inline constexpr std::uint64_t kReferenceWindow = 0x7F00'0005'0000'0000;
inline constexpr std::uint64_t kWindowMask = 0xFFFF'FFFF'0000'0000;

inline constexpr std::uint32_t kWarpSize = 32;
inline constexpr std::uint32_t kMaxLocalBytes = 512 * 1024;

// The registers that every function has before those that it declares.
enum Register : std::uint32_t { kZero, kFrame, kSink, kCarry, kFirstFreeRegister };

// Worth a register plus a constant, which covers registers, literals and addresses alike.
struct Operand {
  std::uint32_t reg = kZero;
  std::uint64_t constant = 0;
};

struct Thread;
struct Instruction;
using Handler = void (*)(Thread&, const Instruction&);

struct Instruction {
  Handler run = nullptr;
  std::uint32_t guard = kZero;
  bool runs_if = false;
  std::uint8_t mode = 0;  // the handler's own
  std::array<Operand, 5> operands;
};

// Bytes of a kernel's parameter block, or of a function's frame.
struct Slot {
  std::uint32_t offset = 0;
  std::uint32_t size = 0;
};

struct Signature {
  std::vector<Slot> parameters;
  std::vector<Slot> results;
};

struct SharedVariable {
  std::uint32_t size = 0;  // 0 for dynamic shared memory
  std::uint32_t alignment = 1;
};

using Dim3 = std::array<std::uint32_t, 3>;

struct Function {
  std::string name;
  bool is_kernel = false;
  bool is_address_taken = false;
  Signature signature;
  std::uint32_t parameter_bytes = 0;
  std::uint32_t frame_bytes = 0;
  std::uint32_t registers = kFirstFreeRegister;
  std::uint32_t max_threads = 1024;
  Dim3 required_block{};  // zeros when any shape will do

  std::vector<Instruction> code;  // empty when only declared
  std::vector<Signature> call_sites;
  std::vector<std::shared_ptr<const void>> details;  // of instructions with too many operands
  std::vector<std::uint32_t> callees;
  bool calls_indirectly = false;
  std::vector<std::uint32_t> shared_variables;
  std::set<std::string> missing_variables;

  // The first thing that cannot be executed. For a kernel, this and the rest cover its callees.
  std::string refusal;
  std::map<std::uint32_t, std::uint32_t> shared_offsets;
  std::uint32_t static_shared_bytes = 0;
  std::uint32_t dynamic_shared_offset = 0;
};

struct Storage {
  std::uint64_t address = 0;
  std::size_t size = 0;
  std::byte* bytes = nullptr;
  bool is_read_only = false;
};

using Variables = std::map<std::string, Storage, std::less<>>;

// A .texref or .surfref. Its handle is kReferenceWindow plus its index.
struct Reference {
  std::string name;
  bool is_surface = false;

  bool operator==(const Reference&) const = default;
};

struct Program {
  int target = 0;  // 75 for sm_75
  std::size_t constant_bytes = 0;
  std::deque<Function> functions;
  std::vector<SharedVariable> shared_variables;
  Variables variables;
  std::vector<Reference> references;

  std::set<std::string> exports;    // defined, for other units to use
  std::set<std::string> imports;    // declared, and not defined
  std::set<std::string> undefined;  // the imports that a kernel can reach
};

struct SyntaxError {
  int line;
  std::string message;
};

struct NewerVersion {
  std::string found;
  std::string newest;
};

struct Variable {
  std::string_view name;
  std::size_t size = 0;
  bool is_managed = false;
};

// Gives zeroed device memory for one module variable. Without `bytes`, it is not initialised.
using Allocator = std::function<Storage(const Variable& variable)>;

// Each .version in `source` starts a unit, which sees only the visible names of the others.
// Throws SyntaxError or NewerVersion. What is well formed but cannot be executed spoils only the
// kernels that reach it, through their `refusal`.
Program parse(std::string_view source, const Allocator& allocate);

// Completes each kernel with what it inherits from the functions that it can reach.
void link(Program& program);

constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t unit) {
  return (value + unit - 1) / unit * unit;
}

}  // namespace rgpu::cpu::ptx
