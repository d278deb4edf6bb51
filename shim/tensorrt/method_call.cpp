#include "shim/tensorrt/method_call.hpp"

#include "client/memory/coherence.hpp"
#include "proto/base/text.hpp"
#include "shim/tensorrt/end.hpp"
#include "shim/tensorrt/plugins.hpp"
#include "shim/tensorrt/weights_call.hpp"

namespace rgpu::shim::tensorrt {
namespace {

using namespace trt;
using trt::Frame;

// The most that TensorRT asks of an address.
constexpr Word kAlignment = 256;

class MethodCall {
 public:
  MethodCall(Exchange& exchange, Proxy& subject, const Plan& plan, Frame& frame)
      : exchange_(exchange), subject_(subject), plan_(plan), frame_(frame) {}

  void run();

 private:
  const Inference::Tensor* addressed_tensor();
  void send_what_it_reads();
  bool make_key();
  bool give_input_shape();
  void answer_or_send(bool has_key);
  bool take(const Decision& decision);
  bool take_reply_from_ahead();
  bool defer_with_new_shapes();
  bool make_key_without_shapes(Message& key);
  void learn(const Decision& decision, const CallKey& key);
  void learn_for_new_shapes();
  void keep_one_address();
  bool wait(Why why);
  bool is_worth_remembering() const;
  void note_effects();
  void note_context_effects(Inference& inference);

  Exchange& exchange_;
  Proxy& subject_;
  const Plan& plan_;
  Frame& frame_;
  Inference* inference_ = subject_.inference.get();
  ProgramEnd end_{exchange_, subject_, plan_, frame_};
  WeightsCall weights_{exchange_, subject_, plan_, end_};
  Message question_{exchange_.state()};
  Message key_{exchange_.state()};  // the question without what cannot matter, then a digest
};

void MethodCall::run() {
  const Inference::Tensor* tensor = addressed_tensor();
  const bool gives_any = plan_.method.result == "void const*";
  if (tensor != nullptr && exchange_.call().shortcuts().allow(Shortcut::kTensorRt) &&
      !inference_->has_participants() && (gives_any || tensor->facts.is_input == 0)) {
    return frame_.set_result(plan_.method.result_place, &tensor->address);
  }
  if (give_input_shape()) return;

  end_.put_call(question_);
  send_what_it_reads();
  const bool has_key = make_key();
  if (plan_.role != Role::kOrdinary && plan_.result.form == Form::kKept) {
    keep_one_address();
  } else {
    answer_or_send(has_key);
  }

  const Word result = frame_.integer_results[0];
  if (tensor != nullptr && result != 0 &&
      (tensor->facts.is_on_host != 0 || result == tensor->device)) {
    frame_.set_result(plan_.method.result_place, &tensor->address);
  }
  note_effects();
}

// The tensor whose address is asked for, if the program has given it one.
const Inference::Tensor* MethodCall::addressed_tensor() {
  if (inference_ == nullptr || !plan_.has(kGivesAddress)) return nullptr;
  const Inference::Tensor* tensor = inference_->tensor(exchange_, end_.first_name());
  return tensor != nullptr && tensor->has_address ? tensor : nullptr;
}

// getTensorShape leaves an input's size open only until setInputShape has given it.
bool MethodCall::give_input_shape() {
  const Shortcuts& shortcuts = exchange_.call().shortcuts();
  if (inference_ == nullptr || !plan_.has(kGivesShape) || plan_.result.spelling != "Dims64" ||
      !shortcuts.allow(Shortcut::kTensorRt) || !shortcuts.allow(Shortcut::kShape)) {
    return false;
  }
  const Dims* shape = inference_->input_shape(end_.first_name());
  if (shape != nullptr) frame_.set_result(plan_.method.result_place, shape);
  return shape != nullptr;
}

void MethodCall::send_what_it_reads() {
  // TensorRT looks at the environment anew as it builds, and as it makes an engine or a context.
  const bool creates = plan_.result.type != nullptr && plan_.result.type->is_deletable;
  if (creates || plan_.has(kReadsWeights)) exchange_.send_variables();
  weights_.before();
  const bool is_run = plan_.role == Role::kRuns || plan_.has(kExecutes);
  if (inference_ != nullptr && plan_.role == Role::kSets) {
    // The program may have freed the other shape tensors, and be about to give new ones.
    const bool gives_address = plan_.setting == "address";
    if (auto* tensor = gives_address ? inference_->tensor(exchange_, end_.first_name()) : nullptr)
      inference_->send_host_input(exchange_, *tensor);
  } else if (inference_ != nullptr && (is_run || plan_.role != Role::kOrdinary)) {
    if (!plan_.has(kGivesAddress) && plan_.result.element != Element::kObject)
      inference_->send_host_inputs(exchange_);
    if (is_run) inference_->learn_shapes(exchange_);
  }
  // A stream that is not one is for the library to report.
  if (is_run || plan_.has(kReadsWeights)) {
    publish(exchange_.call(), end_.seen().stream.value_or(nullptr));
  }
}

// Says whether the key decides what the library answers.
bool MethodCall::make_key() {
  if (plan_.role == Role::kOrdinary) return false;
  key_.append(question_.bytes());
  if (const std::size_t at = end_.seen().address_at) {
    Word address = Reader(key_.bytes().subspan(at)).get<Word>();
    address = address == 0 ? 0 : kAlignment + address % kAlignment;
    std::memcpy(key_.data() + at, &address, sizeof address);
  }
  const std::optional<Word> digest = inference_ != nullptr ? inference_->digest_for(plan_) : 0;
  key_.put(digest.value_or(0));
  return digest && (plan_.role != Role::kRuns || !exchange_.state().has_gpu_allocator);
}

void MethodCall::answer_or_send(bool has_key) {
  const bool only_asks = plan_.role == Role::kRemembers || plan_.role == Role::kAsks;
  const CallKey key(subject_.answers, key_.bytes());
  const Decision decision =
      exchange_.call().shortcuts().decide({.kind = Shortcut::kTensorRt,
                                           .best = only_asks ? Verdict::kAnswer : Verdict::kDefer,
                                           .must_wait = wait_if(!has_key, Why::kAnswer).must_wait,
                                           .key = has_key ? &key : nullptr});
  if (take(decision)) return;
  const bool is_new = inference_ != nullptr && decision.waits() && decision.why == Why::kFirstTime;
  if (is_new && (take_reply_from_ahead() || defer_with_new_shapes())) return learn(decision, key);
  if (!wait(decision.waits() ? decision.why : Why::kUnsure)) return;
  learn(decision, key);
  if (is_new) learn_for_new_shapes();
}

// False if the call must wait after all.
bool MethodCall::take(const Decision& decision) {
  if (decision.waits()) return false;
  frame_.set_result(plan_.method.result_place, decision.answer.data());
  const ProgramEnd::Seen& seen = end_.seen();
  const Order order{seen.has_other_handles ? After::kAll : After::kNone, subject_.id, seen.stream};
  return decision.verdict == Verdict::kAnswer || exchange_.tell(question_.bytes(), order);
}

bool MethodCall::take_reply_from_ahead() {
  const Bytes reply = inference_->lookahead().reply_to(
      exchange_, inference_->moment(subject_.answers), question_.bytes());
  if (reply.empty()) return false;
  Reader results(reply);
  end_.get_results(results);
  return true;
}

// The same call must have succeeded with other shapes, and these must be known to be valid.
bool MethodCall::defer_with_new_shapes() {
  Shortcuts& shortcuts = exchange_.call().shortcuts();
  if (!shortcuts.allow(Shortcut::kShape)) return false;
  if (const Dims* shape = shape_given(plan_, frame_)) {
    if (!inference_->fits_profile(end_.first_name(), *shape)) return false;
  } else if (plan_.has(kAnyShape)) {
    // The check costs what it saves, unless other calls share its round trip.
    Lookahead& lookahead = inference_->lookahead();
    if (plan_.role != Role::kRuns || lookahead.has_questions())
      lookahead.check_shapes(exchange_, inference_->moment(subject_.answers));
  }
  Message bytes(exchange_.state());
  if (!make_key_without_shapes(bytes)) return false;
  const CallKey key(subject_.answers, bytes.bytes());
  return take(shortcuts.decide({.kind = Shortcut::kShape, .key = &key}));
}

// It begins with a byte that no question does.
bool MethodCall::make_key_without_shapes(Message& key) {
  key.put<std::uint8_t>(UINT8_MAX);
  if (plan_.setting == "shape" && end_.first_name() != nullptr) {
    key.put(inference_->digest_for(plan_).value_or(0));
    key.append(bytes_at(end_.first_name(), std::strlen(end_.first_name()) + 1));
    key.put(plan_.method.number);
    return true;
  }
  key.put(inference_->digest_without_shapes());
  key.append(question_.bytes());
  return plan_.has(kAnyShape) &&
         inference_->lookahead().has_checked(inference_->moment(subject_.answers));
}

void MethodCall::learn(const Decision& decision, const CallKey& key) {
  const ResultPlace& place = plan_.method.result_place;
  Message result(exchange_.state());
  frame_.get_result(place, result.extend(place.size + 1).data());
  exchange_.call().shortcuts().learn(decision, key, result.bytes().first(place.size));
}

void MethodCall::learn_for_new_shapes() {
  if (plan_.role == Role::kAsks && plan_.result.element == Element::kPlain)
    inference_->lookahead().note_question(question_.bytes());
  if (Message key(exchange_.state()); make_key_without_shapes(key))
    learn({Verdict::kWait, Why::kFirstTime}, CallKey(subject_.answers, key.bytes()));
}

// This is no shortcut, so nothing turns it off, and it is not dropped with age.
void MethodCall::keep_one_address() {
  const std::string_view key = as_text(key_.bytes());
  if (const auto found = subject_.kept_results.find(key); found != subject_.kept_results.end()) {
    frame_.set_result(plan_.method.result_place, &found->second);
    return;
  }
  const KeyId asked_in = subject_.answers.id();
  if (wait(Why::kAnswer) && subject_.answers.id() == asked_in)
    subject_.kept_results.emplace(key, frame_.integer_results[0]);
}

// Says whether the result may be remembered.
bool MethodCall::wait(Why why) {
  const unsigned callbacks = exchange_.callbacks();
  Message room(exchange_.state());
  Reader results =
      exchange_.ask(question_.bytes(), {After::kAll, 0, end_.seen().stream, why}, room);
  end_.get_results(results);
  if (!end_.succeeded() && end_.seen().stream) exchange_.call().session().capture_failed = true;
  // What the library said to the program's logger it must say the next time too.
  const bool may_remember = exchange_.callbacks() == callbacks && is_worth_remembering();
  const bool writes_outputs =
      plan_.role == Role::kRuns || plan_.role == Role::kRepeats || plan_.has(kExecutes);
  if (inference_ != nullptr && writes_outputs && end_.succeeded()) {
    inference_->fetch_host_outputs(exchange_);
  }
  return may_remember;
}

// Only results are remembered. A method with outputs as well has written none if it returns 0.
bool MethodCall::is_worth_remembering() const {
  const auto is_output = [](const Value& value) { return value.form == Form::kOut; };
  if (std::any_of(plan_.parameters.begin(), plan_.parameters.end(), is_output)) {
    return plan_.role == Role::kRepeats && frame_.integer_results[0] == 0;
  }
  return plan_.role == Role::kRemembers || plan_.role == Role::kAsks || end_.succeeded();
}

void MethodCall::note_effects() {
  const bool only_reads = plan_.method.is_const || plan_.method.name.starts_with("get") ||
                          plan_.result.element == Element::kObject;
  if (plan_.role == Role::kOrdinary && !only_reads && !plan_.has(kExecutes)) {
    subject_.answers.forget();
    subject_.kept_results.clear();
  }
  if (inference_ != nullptr) note_context_effects(*inference_);
  weights_.after(frame_);
}

void MethodCall::note_context_effects(Inference& inference) {
  const bool succeeded = end_.succeeded();
  if (plan_.role == Role::kSets) {
    const Bytes arguments = key_.bytes().first(question_.size());
    inference.note_setting(plan_, frame_, end_.first_name(), succeeded ? arguments : Bytes());
    if (!succeeded && plan_.setting == "address") {
      if (auto* tensor = inference.tensor(exchange_, end_.first_name()))
        tensor->has_address = false;
    }
  }
  if (plan_.parameters.empty() || !succeeded) return;
  const Value& last = plan_.parameters.back();
  if (last.element == Element::kEvent ||
      (last.type != nullptr && last.type->name != "IErrorRecorder")) {
    inference.note_participant(plan_, end_.first_name(), frame_.get<Word>(last.place) != 0);
  }
}

}  // namespace

void call_method(Exchange& exchange, Proxy& subject, const Plan& plan, Frame& frame) {
  exchange.deliver_notices();
  if (!plan.refusal.empty()) throw Refusal(text("it is not served: ", plan.refusal));
  if (plan.has(kTakesCreator) && exchange_creator(exchange, subject, plan, frame)) return;
  MethodCall(exchange, subject, plan, frame).run();
  exchange.deliver_notices();
}

}  // namespace rgpu::shim::tensorrt
