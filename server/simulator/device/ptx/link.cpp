#include <algorithm>
#include <set>

#include "proto/base/text.hpp"
#include "server/simulator/device/ptx/program.hpp"

namespace rgpu::cpu::ptx {
namespace {

std::vector<const Function*> reachable_from(const Function& kernel, const Program& program) {
  std::vector<const Function*> found{&kernel};
  std::set<const Function*> seen{&kernel};
  auto visit = [&](const Function& function) {
    if (seen.insert(&function).second) found.push_back(&function);
  };
  for (std::size_t next = 0; next < found.size();) {
    const Function& caller = *found[next++];
    for (const std::uint32_t callee : caller.callees) visit(program.functions[callee]);
    if (!caller.calls_indirectly) continue;
    for (const Function& function : program.functions) {
      if (function.is_address_taken && !function.is_kernel && !function.code.empty()) {
        visit(function);
      }
    }
  }
  return found;
}

void lay_out_shared(Function& kernel, const std::set<std::uint32_t>& used, const Program& program) {
  // Far above what a launch accepts, and low enough that no sum overflows.
  constexpr std::uint64_t kCeiling = 1 << 30;
  std::uint64_t end = 0;
  std::uint32_t dynamic_alignment = 1;
  for (const std::uint32_t index : used) {
    const SharedVariable& variable = program.shared_variables[index];
    if (variable.size == 0) {
      dynamic_alignment = std::max({dynamic_alignment, variable.alignment, 16U});
      continue;
    }
    end = round_up(end, variable.alignment);
    kernel.shared_offsets[index] = end;
    end = std::min(end + variable.size, kCeiling);
  }
  kernel.static_shared_bytes = end;
  kernel.dynamic_shared_offset = round_up(end, dynamic_alignment);
}

}  // namespace

void link(Program& program) {
  for (Function& kernel : program.functions) {
    if (!kernel.is_kernel || kernel.code.empty()) continue;
    std::set<std::uint32_t> shared;
    for (const Function* function : reachable_from(kernel, program)) {
      shared.insert(function->shared_variables.begin(), function->shared_variables.end());
      program.undefined.insert(function->missing_variables.begin(),
                               function->missing_variables.end());
      if (function->code.empty()) program.undefined.insert(function->name);
      if (!kernel.refusal.empty()) continue;
      kernel.refusal = function->code.empty() ? text("the external function ", function->name)
                                              : function->refusal;
    }
    lay_out_shared(kernel, shared, program);
  }
}

}  // namespace rgpu::cpu::ptx
