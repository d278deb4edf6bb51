#include "server/worker/api/tensorrt/execution_contexts.hpp"

#include "server/common/settings.hpp"

namespace rgpu::worker {
namespace {

using namespace trt;

constexpr std::size_t kMaxHostTensor = 1 << 20;

// An execution context with its engine. Use it only while callbacks are dropped.
class ExecutionContext {
 public:
  ExecutionContext(TensorRtCalls& calls, HandleId id)
      : own_(calls.objects().find(id)),
        engine_type_(calls.library().interface().table().find_class("ICudaEngine")) {
    if (engine_type_ != nullptr && own_->type != nullptr)
      engine_ = ask<void*>("getEngine", nullptr);
    if (engine_ == nullptr) throw Refusal("it is no execution context");
  }

  template <class Result>
  Result ask(const char* method, Result otherwise, std::initializer_list<Word> words = {}) const {
    return call_by_name<Result>(*own_->type, own_->address, method, words).value_or(otherwise);
  }

  template <class Result>
  Result ask_engine(const char* method, Result otherwise,
                    std::initializer_list<Word> words = {}) const {
    return call_by_name<Result>(*engine_type_, engine_, method, words).value_or(otherwise);
  }

  std::vector<const char*> tensors() const {
    std::vector<const char*> names(std::max(ask_engine("getNbIOTensors", 0), 0));
    for (std::size_t index = 0; index < names.size(); ++index) {
      names[index] = ask_engine<const char*>("getIOTensorName", nullptr, {index});
      if (names[index] == nullptr) throw Refusal("the engine has a tensor without a name");
    }
    return names;
  }

  std::int64_t volume(const char* tensor) const {
    return volume_of(ask("getTensorShape", Dims{-1}, {id_of(tensor)}));
  }

 private:
  TensorRtObjects::Object own_;
  const Class* engine_type_;
  void* engine_ = nullptr;
};

TensorFacts facts_about(const ExecutionContext& context, const char* tensor) {
  constexpr std::int32_t kInput = 1;
  constexpr std::int32_t kOnHost = 1;
  const auto number = [&](const char* method) {
    return context.ask_engine(method, -1, {id_of(tensor)});
  };
  TensorFacts facts{number("getTensorIOMode") == kInput, number("getTensorLocation") == kOnHost};
  if (facts.is_on_host == 0) return facts;
  const std::int64_t elements =
      volume_of(context.ask_engine("getTensorShape", Dims{-1}, {id_of(tensor)}));
  facts.host_bytes = bytes_for(number("getTensorDataType"), elements);
  if (elements < 0 || facts.host_bytes > kMaxHostTensor) {
    throw Refusal(text("the host tensor ", tensor, " has no fixed size of up to 1 MiB"));
  }
  return facts;
}

// A run asks less of an empty tensor, such as no address, so it shows nothing about other shapes.
bool has_valid_shapes(TensorRtCalls& calls, HandleId id) {
  const TensorRtCalls::Quiet quiet;
  const ExecutionContext context(calls, id);
  const auto has_elements = [&](const char* tensor) { return context.volume(tensor) > 0; };
  return context.ask("inferShapes", -1, {0, 0}) == 0 &&
         std::ranges::all_of(context.tensors(), has_elements) && !quiet.has_dropped_any();
}

}  // namespace

void describe_context(TensorRtCalls& calls, HandleId id, Buffer& reply) {
  constexpr std::array<Word, 2> kLeastAndGreatest{0, 2};  // of OptProfileSelector
  const TensorRtCalls::Quiet quiet;
  const ExecutionContext context(calls, id);
  const std::vector<const char*> tensors = context.tensors();
  const auto is_open = [&](const char* tensor) { return context.volume(tensor) < 0; };
  reply.put(!context.ask("allInputDimensionsSpecified", false) ? Shapes::kUnknown
            : std::ranges::any_of(tensors, is_open)            ? Shapes::kDataDependent
                                                               : Shapes::kDecided);
  const ContextFacts own{
      context.ask("getOptimizationProfile", -1),
      static_cast<std::uint32_t>(std::max(context.ask_engine("getNbOptimizationProfiles", 0), 0)),
      allows_host_code() || calls.libraries().any_was_offered() ||
          !calls.library().plugin_files().empty()};
  reply.put(own);
  for (const char* tensor : tensors) {
    const TensorFacts facts = facts_about(context, tensor);
    reply.put_sized(bytes_at(tensor, std::strlen(tensor)));
    reply.put(facts);
    for (Word profile = 0; facts.is_bounded() && profile < own.profiles; ++profile) {
      for (const Word bound : kLeastAndGreatest)
        reply.put(context.ask_engine("getProfileShape", Dims{-1}, {id_of(tensor), profile, bound}));
    }
  }
}

void answer_ahead(Request& request, TensorRtCalls& calls, Reader in, Buffer& reply) {
  const auto id = in.get<HandleId>();
  const bool checks = in.get<std::uint8_t>() != 0;
  for (Buffer answer; !in.done(); answer.clear()) {
    Reader question(in.take_sized());
    if (question.get<Ask>() != Ask::kCall) throw ProtocolError("only calls can be asked ahead");
    const TensorRtCalls::Quiet quiet;
    calls.call(request, question.rest(), answer);
    Reader results(answer.bytes());
    if (results.get<Outcome>() != Outcome::kDone) throw ProtocolError("a call ahead did not end");
    reply.put_sized(quiet.has_dropped_any() ? Bytes() : results.rest());
  }
  reply.put<std::uint8_t>(checks && has_valid_shapes(calls, id) ? 1 : 0);
}

}  // namespace rgpu::worker
