// What the client must know of a function to launch it.
#pragma once

#include "client/call/call.hpp"

namespace rgpu::shim {

// The function with this id, or a kernel's function in this context. The first use of either asks
// the server what its parameters are.
CUresult describe_function(Call& call, HandleId given, HandleId context, Function*& function);

inline CUresult find_function(Call& call, HandleId given, HandleId context, Function*& function) {
  HandleId id = given;
  if (auto* kernel = call.session().find<Kernel>(given)) {
    kernel->is_used = true;
    id = kernel->function_in(context);
  }
  function = call.session().find<Function>(id);
  return function != nullptr && function->is_described
             ? CUDA_SUCCESS
             : describe_function(call, given, context, function);
}

// `layout` is an array of rgpuParameter. `scope` is what Session::kernel_settings was before the
// server was asked.
void describe(Function& function, std::string_view symbol, const rgpuFunctionFacts& facts,
              Bytes layout, KeyId scope);

// Empty if only the driver knows it.
inline std::optional<int> attribute_of(const Call& call, const Function& function,
                                       CUfunction_attribute which) {
  if (static_cast<unsigned>(which) >= CU_FUNC_ATTRIBUTE_MAX ||
      function.attributes_scope != call.session().kernel_settings.id())
    return std::nullopt;
  const auto [result, value] = function.facts.attributes[which];
  return result == CUDA_SUCCESS ? std::optional(value) : std::nullopt;
}

// Lays the parameters out as the kernel reads them. The bytes last until this thread's next launch.
CUresult pack_parameters(Call& call, const Function& function, void** each, void** extra,
                         Bytes& packed);

}  // namespace rgpu::shim
