#include "shim/tensorrt/weights_call.hpp"

namespace rgpu::shim::tensorrt {
namespace {

bool names_refitters_weights(const trt::Plan& plan) {
  return plan.has(trt::kUnsetsWeights) ||
         (plan.has(trt::kReplacesWeights) && plan.parameters.at(1).element != trt::Element::kPlain);
}

}  // namespace

// A refitter's Weights go by a name, and also by a layer and a role. Only the library knows which
// are the same, so it is asked if the program uses both. Null if it has none of that name.
const void* WeightsCall::values_named(const char* name) {
  const trt::Method* method = subject_.type->find("getNamedWeights");
  if (method == nullptr) return nullptr;
  const trt::Plan& plan = described.load()->interface.plan(*method);
  if (!plan.refusal.empty()) return nullptr;
  trt::Weights weights{};
  trt::Frame frame{};
  frame.set({}, &weights);
  frame.set(method->parameters.at(0).place, name);
  ProgramEnd end(exchange_, subject_, plan, frame);
  Message question(exchange_.state());
  Message room(exchange_.state());
  end.put_call(question);
  Reader results = exchange_.ask_unheard(question.bytes(), {After::kAll}, room);
  end.get_results(results);
  return weights.values;
}

// Only a slot that is sure to be emptied is forgotten: the library would read a dropped blob.
void WeightsCall::forget_names_set_by_role() {
  SentWeights& weights = subject_.weights;
  if (!weights.has_any(WeightsSlot::kByRole)) return;
  for (const WeightsSlot& slot : weights.slots(WeightsSlot::kByName)) {
    const void* values = values_named(slot.name.c_str());
    if (!weights.slots(WeightsSlot::kByRole, values).empty() &&
        std::ranges::count(weights.slots(WeightsSlot::kByName, values), slot) == 0) {
      place(slot, 0);
    }
  }
}

void WeightsCall::before() {
  if (plan_.has(trt::kReadsWeights)) {
    forget_names_set_by_role();
    for (Proxy* holder : {&subject_, end_.seen().first_object}) {
      if (holder != nullptr) holder->weights.send_changes(exchange_, holder->id);
    }
  }
  const SentWeights& weights = subject_.weights;
  if (names_refitters_weights(plan_) && end_.first_name() != nullptr &&
      weights.has_any(WeightsSlot::kByRole)) {
    const void* values = values_named(end_.first_name());
    const WeightsSlot named{.kind = WeightsSlot::kByName, .name = end_.first_name()};
    if (std::ranges::count(weights.slots(WeightsSlot::kByName, values), named) == 0)
      aliases_ = weights.slots(WeightsSlot::kByRole, values);
  }
  callbacks_ = exchange_.callbacks();
}

void WeightsCall::place(const WeightsSlot& slot, HandleId blob) {
  Proxy& home = subject_.home();
  home.weights.place(exchange_, home.id, slot, blob);
}

void WeightsCall::note_refitters(trt::Frame& frame) {
  if (!end_.succeeded() || end_.first_name() == nullptr) return;
  WeightsSlot slot{.kind = WeightsSlot::kByName, .name = end_.first_name()};
  if (!names_refitters_weights(plan_)) {
    slot.kind = WeightsSlot::kByRole;
    slot.number = frame.get<std::uint32_t>(plan_.parameters.at(1).place);
  }
  place(slot, end_.seen().weights.empty() ? 0 : end_.seen().weights[0]);
  if (aliases_.size() == 1) place(aliases_[0], 0);
}

void WeightsCall::after(trt::Frame& frame) {
  if (plan_.has(trt::kReplacesWeights) || plan_.has(trt::kUnsetsWeights))
    return note_refitters(frame);
  const std::vector<HandleId>& blobs = end_.seen().weights;
  if (blobs.empty() || plan_.has(trt::kNamesWeights)) return;
  // A layer's setter has no result, and tells of a failure only by a message.
  if (plan_.weights && exchange_.callbacks() == callbacks_)
    return place({WeightsSlot::kOfLayer, subject_.id, *plan_.weights}, blobs[0]);
  const bool adds_layer = plan_.result.element == trt::Element::kObject;
  const Proxy* layer = adds_layer
                           ? exchange_.state().at(reinterpret_cast<void*>(frame.integer_results[0]))
                           : nullptr;
  if (adds_layer && layer == nullptr) return;
  for (std::size_t number = 0; number < blobs.size(); ++number) {
    place(adds_layer ? WeightsSlot{WeightsSlot::kOfLayer, layer->id, number}
                     : WeightsSlot{WeightsSlot::kUnknown, blobs[number]},
          blobs[number]);
  }
}

}  // namespace rgpu::shim::tensorrt
