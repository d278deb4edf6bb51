#include "shim/tensorrt/state.hpp"

namespace rgpu::shim::tensorrt {

std::atomic<Described*> described;

Proxy* State::at(const void* receiver) const {
  const auto found = receivers_.find(receiver);
  return found != receivers_.end() ? found->second : nullptr;
}

void Proxy::end() {
  for (void* receiver : facade->receivers()) receivers->erase(receiver);
}

Proxy& State::adopt(HandleTable& handles, HandleId id, const trt::Class& type, HandleId owner,
                    void* logger) {
  if (auto* known = handles.find<Proxy>(id)) return *known;
  auto* owning = handles.find<Proxy>(owner);
  auto& proxy = static_cast<Proxy&>(handles.adopt(id, std::make_unique<Proxy>()));
  Described& all = *described;
  proxy.kind = Proxy::kKind;
  proxy.receivers = &receivers_;
  proxy.type = &type;
  for (void* receiver : proxy.facade.emplace(all.vtables, type).receivers()) {
    receivers_[receiver] = &proxy;
  }
  // An object that outlives its maker may outlive the maker's logger.
  if (!all.interface.traits(type).is_lasting) proxy.logger = logger;
  if (type.name == "IExecutionContext") proxy.inference = std::make_unique<Inference>(id);
  if (owning != nullptr) {
    handles.set_owner(proxy, owner);
    proxy.owning = owning;
    proxy.logger = owning->logger;
  }
  return proxy;
}

Message::Message(State& state) : state_(state) {
  if (state.spare_buffers.empty()) return;
  Buffer::operator=(std::move(state.spare_buffers.back()));
  state.spare_buffers.pop_back();
}

Message::~Message() {
  constexpr std::size_t kMaxSpares = 8;
  if (size() > trt::kMaxInline || state_.spare_buffers.size() >= kMaxSpares) return;
  clear();
  state_.spare_buffers.push_back(std::move(*this));
}

}  // namespace rgpu::shim::tensorrt
