#include "shim/driver/old_runtime/local_values.hpp"

#include "client/call/entry.hpp"
#include "client/call/primary_context.hpp"
#include "shim/driver/old_runtime/slots.hpp"

namespace rgpu::shim::old_runtime {
namespace {

struct LocalValue {
  void* value;
  Destructor destructor;
};

struct LocalValues : Part {
  using ByKey = std::map<void*, LocalValue>;

  void forget(HandleId context) override {
    if (auto entry = live.extract(context)) ended.emplace_back(context, std::move(entry.mapped()));
  }

  std::map<HandleId, ByKey> live;
  std::vector<std::pair<HandleId, ByKey>> ended;
};

// A primary context has values before it is retained, so it need not be active.
template <class Body>
CUresult with_values(CUcontext context, Body body) {
  return enter(origin(), nullptr, [&](Call& call) {
    const HandleId id = context != nullptr ? id_of(context) : call.context_id();
    if (call.session().find<Context>(id) == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
    return body(call.session().parts.get<LocalValues>().live[id]);
  });
}

}  // namespace

CUresult put_local_value(CUcontext context, void* key, void* value, Destructor destructor) {
  return with_values(context, [&](LocalValues::ByKey& values) {
    values[key] = {value, destructor};
    return CUDA_SUCCESS;
  });
}

CUresult delete_local_value(CUcontext context, void* key) {
  return with_values(context, [&](LocalValues::ByKey& values) {
    return values.erase(key) != 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
  });
}

CUresult get_local_value(void** value, CUcontext context, void* key) {
  return with_values(context, [&](const LocalValues::ByKey& values) {
    const auto found = values.find(key);
    return found != values.end() ? answer(value, found->second.value) : CUDA_ERROR_INVALID_HANDLE;
  });
}

void destroy_local_values(Call& call) RGPU_UNCHECKED {
  const auto ended = std::exchange(call.session().parts.get<LocalValues>().ended, {});
  if (ended.empty()) return;
  const Unlocked unlocked(call.lock());
  for (const auto& [context, values] : ended) {
    for (const auto& [key, local] : values) {
      if (local.destructor != nullptr) {
        local.destructor(as_handle<CUcontext>(context), key, local.value);
      }
    }
  }
}

CUresult give_primary_context(CUcontext* context, CUdevice device) {
  return enter(origin(), nullptr, [&](Call& call) {
    if (call.session().device(device) == nullptr) return CUDA_ERROR_INVALID_DEVICE;
    return answer(context, as_handle<CUcontext>(primary_context(call.session(), device)));
  });
}

}  // namespace rgpu::shim::old_runtime
