// What the client must know of a function to launch it.
#pragma once

#include "client/call/call.hpp"

namespace rgpu::shim {

// The function with this id, or a kernel's function in this context. The first use of either asks
// the server what its parameters are.
CUresult describe_function(Call& call, HandleId given, HandleId context, Function*& function);

inline CUresult find_function(Call& call, HandleId given, HandleId context, Function*& function) {
  HandleId id = given;
  const Object* object = call.session().handles.find(given);
  if (object != nullptr && object->kind == Kind::kKernel) {
    id = static_cast<const Kernel*>(object)->function_in(context);
  }
  function = call.session().find<Function>(id);
  return function != nullptr && function->is_described
             ? CUDA_SUCCESS
             : describe_function(call, given, context, function);
}

// `layout` is an array of rgpuParameter.
void describe(Function& function, std::string_view symbol, const rgpuFunctionFacts& facts,
              Bytes layout);

// Lays the parameters out as the kernel reads them. The bytes last until this thread's next launch.
CUresult pack_parameters(Call& call, const Function& function, void** each, void** extra,
                         Bytes& packed);

}  // namespace rgpu::shim
