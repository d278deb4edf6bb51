#include "shim/tensorrt/inference.hpp"

#include "client/memory/readable.hpp"
#include "shim/tensorrt/state.hpp"

namespace rgpu::shim::tensorrt {

using namespace trt;

namespace {

Word digest_of(std::string_view words) { return std::hash<std::string_view>()(words); }

Word digest_of(Word first, Word second) {
  return digest_of(as_text(bytes_of(std::array{first, second})));
}

Word key_of(std::string_view setting, const char* tensor) {
  return digest_of(digest_of(setting), digest_of(tensor != nullptr ? tensor : ""));
}

}  // namespace

void Inference::describe(Exchange& exchange) {
  Message question(exchange.state());
  Message room(exchange.state());
  question.put(Ask::kDescribe);
  question.put(context_);
  Reader in = exchange.ask(question.bytes(), {After::kAll}, room);
  const auto shapes = in.get<Shapes>();
  if (std::exchange(is_described_, true)) {
    shapes_ = shapes;
    return;
  }
  while (!in.done()) {
    indices_.emplace(as_text(in.take_sized()), tensors_.size());
    const auto facts = in.get<TensorFacts>();
    if (facts.is_on_host != 0) on_host_.push_back(tensors_.size());
    has_host_outputs_ = has_host_outputs_ || (facts.is_on_host != 0 && facts.is_input == 0);
    tensors_.push_back({facts});
  }
  for (const std::size_t index : on_host_) {
    tensors_[index].blob = exchange.make_blob(context_, tensors_[index].facts.host_bytes);
  }
}

std::vector<Inference::Tensor>& Inference::tensors(Exchange& exchange) {
  if (!is_described_) describe(exchange);
  return tensors_;
}

Inference::Tensor* Inference::tensor(Exchange& exchange, const char* name) {
  std::vector<Tensor>& all = tensors(exchange);
  const auto found = indices_.find(std::string_view(name != nullptr ? name : ""));
  return found != indices_.end() ? &all[found->second] : nullptr;
}

// The program may have freed values that it has finished with.
void Inference::send_host_input(Exchange& exchange, Tensor& tensor) {
  if (tensor.facts.is_on_host == 0 || tensor.facts.is_input == 0 || tensor.address == nullptr)
    return;
  const Bytes values = bytes_at(tensor.address, tensor.facts.host_bytes);
  if (!is_readable(values) || tensor.sent == as_text(values)) return;
  tensor.sent = as_text(values);
  exchange.write_blob(tensor.blob, context_, values);
  const Word key = digest_of(digest_of("values"), &tensor - tensors_.data());
  change(key, settings_[key], digest_of(*tensor.sent));
}

void Inference::send_host_inputs(Exchange& exchange) {
  for (const std::size_t index : on_host_) send_host_input(exchange, tensors_[index]);
}

void Inference::fetch_host_outputs(Exchange& exchange) {
  for (const std::size_t index : on_host_) {
    const Tensor& tensor = tensors_[index];
    if (tensor.facts.is_input != 0 || tensor.address == nullptr) continue;
    const std::span room(static_cast<std::byte*>(tensor.address), tensor.facts.host_bytes);
    if (is_mapped(room)) exchange.read_blob(tensor.blob, room);
  }
}

void Inference::learn_shapes(Exchange& exchange) {
  tensors(exchange);
  if (shapes_ == Shapes::kUnknown) describe(exchange);
}

std::optional<Word> Inference::digest_for(const Plan& plan) const {
  if (plan.role == Role::kSets) return plan.setting == "profile" ? 0 : profile_;
  if (plan.result.element == Element::kObject) return 0;
  if (shapes_ == Shapes::kDataDependent || plan.has(kGivesAddress)) return std::nullopt;
  if (plan.role != Role::kAsks && has_host_outputs_) return std::nullopt;
  if (plan.role == Role::kRuns && has_participants()) return std::nullopt;
  return digest_;
}

void Inference::change(Word key, Setting& setting, Word value) {
  digest_ -= std::exchange(setting.digest, digest_of(key, value));
  digest_ += setting.digest;
}

// Nothing says whether shapes outlast a change of profile, or a setting a failed call.
void Inference::note_setting(const Plan& plan, const char* tensor, Bytes arguments) {
  const Word key = key_of(plan.setting, tensor);
  const Word value = arguments.empty() ? ++unknowns_ : digest_of(as_text(arguments));
  Setting& setting = settings_[key];
  setting.is_shape = plan.setting == "shape";
  change(key, setting, value);
  if (plan.setting != "profile") return;
  profile_ = value;
  for (auto& [other_key, other] : settings_) {
    if (other.is_shape) change(other_key, other, ++unknowns_);
  }
}

void Inference::note_participant(const Plan& plan, const char* tensor, bool is_there) {
  const Word key = key_of(plan.title, tensor);
  if (is_there) {
    participants_.insert(key);
  } else {
    participants_.erase(key);
  }
}

}  // namespace rgpu::shim::tensorrt
