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

bool is_at_most(const Dims& low, const Dims& high) {
  return low.rank == high.rank && low.rank >= 0 && low.rank <= std::ssize(low.sizes) &&
         std::equal(low.sizes.begin(), low.sizes.begin() + low.rank, high.sizes.begin(),
                    [](std::int64_t one, std::int64_t other) { return 0 <= one && one <= other; });
}

}  // namespace

const Dims* shape_given(const Plan& plan, trt::Frame& frame) {
  const bool gives_one = plan.setting == "shape" && plan.parameters.size() == 2 &&
                         plan.parameters[1].spelling == "Dims64" &&
                         plan.parameters[1].form == Form::kIn;
  return gives_one ? frame.get<const Dims*>(plan.parameters[1].place) : nullptr;
}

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
  facts_ = in.get<ContextFacts>();
  while (!in.done()) {
    indices_.emplace(as_text(in.take_sized()), tensors_.size());
    const auto facts = in.get<TensorFacts>();
    if (facts.is_on_host != 0) on_host_.push_back(tensors_.size());
    has_host_outputs_ = has_host_outputs_ || (facts.is_on_host != 0 && facts.is_input == 0);
    tensors_.push_back({facts});
    for (std::uint32_t profile = 0; facts.is_bounded() && profile < facts_.profiles; ++profile)
      tensors_.back().bounds.push_back(in.get<std::array<Dims, 2>>());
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
  tensors(exchange);
  return described_tensor(name);
}

Inference::Tensor* Inference::described_tensor(const char* name) {
  const auto found = indices_.find(std::string_view(name != nullptr ? name : ""));
  return found != indices_.end() ? &tensors_[found->second] : nullptr;
}

// setInputShape checks only the rank, the network's fixed sizes and the profile, whose bounds have
// those sizes. Whether the inputs suit each other shows when the outputs' shapes are needed.
bool Inference::fits_profile(const char* tensor, const Dims& shape) {
  const Tensor* input = described_tensor(tensor);
  if (input == nullptr || facts_.profile < 0 || facts_.profile >= std::ssize(input->bounds))
    return false;
  const auto& [least, greatest] = input->bounds[facts_.profile];
  return is_at_most(least, shape) && is_at_most(shape, greatest);
}

const Dims* Inference::input_shape(const char* tensor) {
  const Tensor* input = described_tensor(tensor);
  return input != nullptr && input->shape ? &*input->shape : nullptr;
}

// inferShapes does not check that the program's memory is enough, or what a plugin makes of a shape
// when it runs. It would also write outputs that are on the host.
Lookahead::Moment Inference::moment(const Scope& answers) const {
  Lookahead::Moment now{digest_of(answers.id(), digest_)};
  if (shapes_ == Shapes::kDecided && !has_programs_memory_ && facts_.may_have_own_plugins == 0 &&
      !has_host_outputs_) {
    now.shapes = digest_of(digest_of(answers.id(), profile_), shapes_digest_);
  }
  return now;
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
  Setting& setting = settings_[key];
  setting.is_values = true;
  change(key, setting, digest_of(*tensor.sent));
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
  const Word before = std::exchange(setting.digest, digest_of(key, value));
  digest_ += setting.digest - before;
  if (setting.is_shape || setting.is_values) shapes_digest_ += setting.digest - before;
}

// Nothing says whether shapes outlast a change of profile, or a setting a failed call.
void Inference::note_setting(const Plan& plan, trt::Frame& frame, const char* tensor,
                             Bytes arguments) {
  const Word key = key_of(plan.setting, tensor);
  const Word value = arguments.empty() ? ++unknowns_ : digest_of(as_text(arguments));
  Setting& setting = settings_[key];
  setting.is_shape = plan.setting == "shape";
  change(key, setting, value);
  has_programs_memory_ = has_programs_memory_ || plan.setting == "memory";
  if (Tensor* input = setting.is_shape ? described_tensor(tensor) : nullptr) {
    const Dims* shape = shape_given(plan, frame);
    input->shape.reset();
    if (!arguments.empty() && shape != nullptr && fits_profile(tensor, *shape)) {
      Dims& kept = input->shape.emplace(Dims{shape->rank});
      std::copy_n(shape->sizes.begin(), shape->rank, kept.sizes.begin());
    }
  }
  if (plan.setting != "profile") return;
  profile_ = value;
  facts_.profile = arguments.empty() ? -1 : frame.get<std::int32_t>(plan.parameters.at(0).place);
  for (Tensor& input : tensors_) input.shape.reset();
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
