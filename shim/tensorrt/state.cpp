#include "shim/tensorrt/state.hpp"

namespace rgpu::shim::tensorrt {

std::atomic<Described*> described;

Proxy* State::at(const void* receiver) const {
  const auto found = receivers_.find(receiver);
  return found != receivers_.end() ? found->second : nullptr;
}

Proxy& State::adopt(HandleId id, const trt::Class& type, HandleId owner, void* logger) {
  const auto [place, is_new] = named_.try_emplace(id);
  Proxy& proxy = place->second;
  if (!is_new) return proxy;
  Described& all = *described;
  proxy.id = id;
  proxy.type = &type;
  for (void* receiver : proxy.facade.emplace(all.vtables, type).receivers()) {
    receivers_[receiver] = &proxy;
  }
  // An object that outlives its maker may outlive the maker's logger.
  if (!all.interface.traits(type).is_lasting) proxy.logger = logger;
  if (type.name == "IExecutionContext") proxy.inference = std::make_unique<Inference>(id);
  if (const auto found = named_.find(owner); found != named_.end() && owner != id) {
    proxy.owner = &found->second;
    proxy.logger = proxy.owner->logger;
    proxy.owner->children.push_back(id);
  }
  return proxy;
}

void State::erase(HandleId id) {
  const auto found = named_.find(id);
  if (found == named_.end()) return;
  Proxy& proxy = found->second;
  for (const HandleId child : proxy.children) erase(child);
  for (void* receiver : proxy.facade->receivers()) receivers_.erase(receiver);
  named_.erase(id);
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
