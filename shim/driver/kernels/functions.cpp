#include "shim/driver/kernels/functions.hpp"

#include "generated/kernels/shim_calls.hpp"
#include "shim/driver/kernels/images.hpp"

namespace rgpu::shim {
namespace {

constexpr std::size_t kMaxParameterBytes = 64 << 10;  // twice the driver's limit
constexpr int kCacheConfigSetting = -1;

// Only these two attributes are known to change nothing but themselves.
void forget_attribute(Session& session, Function* function, int setting) RGPU_LOCKED {
  if (function == nullptr) return session.kernel_settings.forget();
  if (setting == kCacheConfigSetting) setting = CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT;
  if (setting == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES ||
      setting == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) {
    function->facts.attributes[setting].result = CUDA_ERROR_UNKNOWN;
  } else {
    function->attributes_scope = 0;
  }
}

// Setting the value that an attribute already has cannot fail, and changes no answer.
template <class Send>
CUresult set(Call& call, CUfunction handle, int setting, int value, Send send) {
  Session& session = call.session();
  if (auto* function = session.find<Function>(handle)) {
    const auto known = function->settings.find(setting);
    if (known != function->settings.end() && known->second == value) return send({});
    function->settings.erase(setting);
  }
  const CUresult result = send({Why::kUnsure});
  session.driver_answers.forget();
  auto* function = session.find<Function>(handle);
  forget_attribute(session, function, setting);
  if (result != CUDA_SUCCESS || function == nullptr) return result;
  function->settings[setting] = value;
  if (setting == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
    function->facts.attributes[setting] = {CUDA_SUCCESS, value};
  return CUDA_SUCCESS;
}

CUresult pack(Call& call, const Function& function, void** values, Bytes& packed) {
  if (function.facts.knows_parameters == 0) {
    return call.refuse("kernelParams needs a driver of CUDA 12.4 or later on the server");
  }
  Buffer& buffer = call.thread().parameters;
  buffer.clear();
  for (const rgpuParameter& parameter : function.parameters) {
    const void* value = *values++;
    if (value == nullptr) return CUDA_ERROR_INVALID_VALUE;
    const std::span<std::byte> padding = buffer.extend(parameter.offset - buffer.size());
    std::fill(padding.begin(), padding.end(), std::byte{});
    buffer.append(bytes_at(value, parameter.size));
  }
  packed = buffer.bytes();
  return CUDA_SUCCESS;
}

CUresult read_extra(void** extra, Bytes& packed) {
  const void* data = nullptr;
  const std::size_t* size = nullptr;
  for (; extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) {
      data = extra[1];
    } else if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) {
      size = static_cast<const std::size_t*>(extra[1]);
    } else {
      return CUDA_ERROR_INVALID_VALUE;
    }
  }
  if (data == nullptr || size == nullptr) return CUDA_SUCCESS;
  if (*size > kMaxParameterBytes) return CUDA_ERROR_INVALID_VALUE;
  packed = bytes_at(data, *size);
  return CUDA_SUCCESS;
}

// Once the worker has given an id to one of a module's functions, it must do so for all, or one
// function could get two handles.
CUresult get_function(Call& call, CUfunction& handle, CUmodule module, const char* name) {
  const auto* known = call.session().find<Module>(module);
  if (known != nullptr && (known->owner != 0 || known->is_enumerated)) {
    return remote::rgpuFindFunction(call, &handle, module, name);
  }
  rgpuFunctionFacts facts{};
  rgpuBytes layout{};
  const KeyId scope = call.session().kernel_settings.id();
  if (const CUresult result = remote::rgpuGetFunction(call, &handle, module, name, &facts, &layout))
    return result;
  if (auto* function = call.session().find<Function>(handle))
    describe(*function, name, facts, bytes_at(layout.data, layout.size), scope);
  return CUDA_SUCCESS;
}

}  // namespace

void describe(Function& function, std::string_view symbol, const rgpuFunctionFacts& facts,
              Bytes layout, KeyId scope) {
  if (function.is_described) return;
  std::size_t end = 0;
  for (Reader parameters(layout); !parameters.done();) {
    const auto parameter = parameters.get<rgpuParameter>();
    if (parameter.offset < end) throw ProtocolError("a kernel's parameters overlap");
    end = std::size_t{parameter.offset} + parameter.size;
    function.parameters.push_back(parameter);
  }
  function.symbol = symbol;
  function.facts = facts;
  function.attributes_scope = scope;
  function.is_described = true;
}

CUresult describe_function(Call& call, HandleId given, HandleId context, Function*& function) {
  Session& session = call.session();
  if (session.find<Function>(given) == nullptr && session.find<Kernel>(given) == nullptr)
    return CUDA_ERROR_INVALID_HANDLE;
  CUfunction handle = nullptr;
  rgpuFunctionFacts facts{};
  rgpuBytes layout{};
  rgpuBytes symbol{};
  const KeyId scope = session.kernel_settings.id();
  const HandleId caller = call.context_id();
  call.act_in(context);
  const CUresult result = remote::rgpuDescribeFunction(call, &handle, as_handle<CUfunction>(given),
                                                       &facts, &layout, &symbol);
  call.act_in(caller);

  auto* kernel = session.find<Kernel>(given);
  if (result != CUDA_SUCCESS) {
    const auto* library = kernel != nullptr ? session.find<Library>(kernel->owner) : nullptr;
    return explain_ptx(result, library != nullptr ? library->ptx_version : "");
  }
  if ((function = session.find<Function>(handle)) == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  describe(*function, as_text(bytes_at(symbol.data, symbol.size)), facts,
           bytes_at(layout.data, layout.size), scope);
  if (kernel != nullptr) {
    std::erase_if(kernel->functions, [&](const auto& entry) RGPU_LOCKED {
      return session.find<Function>(entry.second) == nullptr;
    });
    kernel->functions.emplace_back(context, function->id);
  }
  return CUDA_SUCCESS;
}

CUresult pack_parameters(Call& call, const Function& function, void** each, void** extra,
                         Bytes& packed) {
  if (each != nullptr)
    return extra == nullptr ? pack(call, function, each, packed) : CUDA_ERROR_INVALID_VALUE;
  return extra != nullptr ? read_extra(extra, packed) : CUDA_SUCCESS;
}

CUresult by_hand::cuModuleGetFunction(Call& call, CUfunction* hfunc, CUmodule hmod,
                                      const char* name) {
  Session& session = call.session();
  if (hfunc == nullptr || name == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (const auto* module = session.find<Module>(hmod); module != nullptr && call.may_answer()) {
    const auto known = module->functions.find(name);
    if (known != module->functions.end())
      return answer(hfunc, as_handle<CUfunction>(known->second));
  }
  CUfunction handle = nullptr;
  if (const CUresult result = get_function(call, handle, hmod, name)) return result;
  auto* module = session.find<Module>(hmod);
  if (module == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  // A function has one handle, however often it is asked for.
  return answer(hfunc, as_handle<CUfunction>(
                           module->functions.try_emplace(name, id_of(handle)).first->second));
}

CUresult by_hand::cuModuleEnumerateFunctions(Call& call, CUfunction* functions,
                                             unsigned int numFunctions, CUmodule mod) {
  if (auto* module = call.session().find<Module>(mod)) module->is_enumerated = true;
  return remote::cuModuleEnumerateFunctions(call, functions, numFunctions, mod);
}

CUresult by_hand::cuFuncGetModule(Call& call, CUmodule* hmod, CUfunction hfunc) {
  const auto* function = call.session().find<Function>(hfunc);
  if (function == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  const auto* kernel = call.session().find<Kernel>(function->owner);
  if (kernel == nullptr) return answer(hmod, as_handle<CUmodule>(function->owner));
  call.act_in(function->context);
  return remote::cuLibraryGetModule(call, hmod, as_handle<CUlibrary>(kernel->owner));
}

CUresult by_hand::cuFuncGetName(Call& call, const char** name, CUfunction hfunc) {
  if (hfunc == nullptr) return CUDA_ERROR_INVALID_VALUE;
  Function* function = nullptr;
  if (const CUresult result = find_function(call, id_of(hfunc), call.context_id(), function))
    return result;
  return answer(name, function->symbol.c_str());
}

CUresult by_hand::cuFuncGetAttribute(Call& call, int* pi, CUfunction_attribute attrib,
                                     CUfunction hfunc) {
  const auto* function = call.session().find<Function>(hfunc);
  if (function != nullptr && call.context() != nullptr && call.may_answer() &&
      call.shortcuts().allow(Shortcut::kPrefetch)) {
    if (const auto known = attribute_of(call, *function, attrib)) return answer(pi, *known);
  }
  return remote::cuFuncGetAttribute(call, pi, attrib, hfunc);
}

CUresult by_hand::cuFuncSetAttribute(Call& call, CUfunction hfunc, CUfunction_attribute attrib,
                                     int value) {
  auto send = [&](const Terms& terms) {
    const bool is_attribute = static_cast<int>(attrib) != kCacheConfigSetting;
    return remote::cuFuncSetAttribute(call, hfunc, attrib, value,
                                      is_attribute ? terms : Terms{Why::kUnsure});
  };
  return set(call, hfunc, attrib, value, send);
}

CUresult by_hand::cuFuncSetCacheConfig(Call& call, CUfunction hfunc, CUfunc_cache config) {
  auto send = [&](const Terms& terms) {
    return remote::cuFuncSetCacheConfig(call, hfunc, config, terms);
  };
  return set(call, hfunc, kCacheConfigSetting, config, send);
}

}  // namespace rgpu::shim
