#include "shim/libraries/state.hpp"

namespace rgpu::shim::libraries {

std::shared_ptr<Known> State::know(Bytes bytes) {
  if (const auto found = known_.find(as_text(bytes)); found != known_.end()) return found->second;
  if (known_.size() >= kMaxKnown) known_.clear();
  return known_.emplace(as_text(bytes), std::make_shared<Known>(Known{unique_id(), {}}))
      .first->second;
}

void State::change(LibraryObject& object, Setting setting) {
  constexpr std::uint16_t kNoFunction = UINT16_MAX;  // a call's key starts with its function
  std::erase_if(object.settings, [&](const Setting& old) { return old.which == setting.which; });
  object.settings.push_back(setting);
  settings_.clear();
  settings_.put(kNoFunction);
  settings_.append(std::as_bytes(std::span(object.settings)));
  object.state = know(settings_.bytes())->key_id;
}

}  // namespace rgpu::shim::libraries
