// Makes the key of a library's call, and answers or sends the call as Shortcuts decides.

#include "shim/libraries/forward.hpp"

#include <set>

#include "client/call/command.hpp"
#include "client/call/primary_context.hpp"
#include "client/memory/coherence.hpp"
#include "client/memory/content.hpp"
#include "generated/kernels/shim_calls.hpp"
#include "generated/libraries/shim_calls.hpp"
#include "shim/libraries/arguments.hpp"

namespace rgpu::shim::libraries {
namespace {

using namespace lib;

// A library's strings last as long as the process, and so do these: no session is destroyed.
struct Texts : Part {
  std::set<std::string, std::less<>> kept;
};

std::uint64_t take_result(Call& call, const lib::Function& function, Reader& answer) {
  if (function.result != Result::kText) return answer.get<std::uint64_t>();
  auto& texts = call.session().parts.get<Texts>().kept;
  return address_of(texts.emplace(as_text(answer.take_sized())).first->c_str());
}

void fetch_long_reply(Call& call, Buffer& reply) {
  const auto size = Reader(reply.bytes().subspan(sizeof(Outcome))).get<std::uint64_t>();
  for (reply.clear(); reply.size() < size;) {
    Command command(call, remote::number::rgpuFetch, After::kNone);
    command.value(reply.size());
    check(command.wait());
    rgpuBytes piece{};
    command.take_bytes(&piece);
    if (piece.size == 0) throw ProtocolError("a library's reply is shorter than was announced");
    reply.append(bytes_at(piece.data, piece.size));
  }
}

// Empty if the call was deferred. Otherwise its answer, which lasts until the thread's next call.
std::optional<Bytes> send(Call& call, const Request& request, Arguments& arguments,
                          const Terms& terms) {
  const lib::Function& function = request.function;
  Buffer& question = call.thread().parameters;
  question.clear();
  question.put(Question{function.number, static_cast<std::uint32_t>(request.file.major)});
  const bool follows_all =
      arguments.put(question) || (arguments.must_wait() && function.mode != Mode::kMake);
  if (question.size() > kMaxArrayBytes) {
    check(stage_uncached(call, question.bytes(), "a library's arguments"));
    question.clear();
  }

  Command command(call, remote::number::rgpuLibraryCall, follows_all ? After::kAll : After::kNone,
                  terms);
  command.captured();
  if (function.works() && function.mode != Mode::kMake) command.needs_results();
  if (function.works() && arguments.stream()) command.adds_work_to(*arguments.stream());
  if (!function.works() && arguments.stream()) {
    command.defer_only_if(static_cast<bool>(call.stream(*arguments.stream())));
  }
  int bound_device = -1;
  command.bytes({question.data(), question.size()});
  command.out(&bound_device);
  const Decision decision = command.decide(Shortcut::kLibrary);
  check(command.send(decision));
  if (!decision.waits()) return std::nullopt;
  rgpuBytes reply{};
  command.take_bytes(&reply);
  command.take_out(&bound_device);
  question.clear();
  question.append(bytes_at(reply.data, reply.size));
  if (Reader(question.bytes()).get<Outcome>() == Outcome::kLong) fetch_long_reply(call, question);
  if (bound_device >= 0) adopt_primary_context(call, bound_device);

  Reader in(question.bytes());
  if (in.get<Outcome>() == Outcome::kDone) return in.rest();
  const auto why = std::min(in.get<Failure>(), Failure::kFailed);
  throw Failed{why, std::string(as_text(in.take_sized()))};
}

}  // namespace

// A library checks a call's numbers, its descriptors and its pointers' alignment, and follows no
// device pointer before it returns. So it accepts again what it has accepted once.
std::uint64_t forward(Call& call, const Request& request) {
  const lib::Function& function = request.function;
  Session& session = call.session();
  auto& state = session.parts.get<State>();
  Arguments arguments(call, state, function, request.words);
  if (call.shortcuts().allow(Shortcut::kLibrary) && arguments.tell_stream()) return 0;
  if (function.works()) check(publish(call, arguments.stream().value_or(nullptr)));

  Buffer& bytes = call.thread().key;
  bytes.clear();
  bytes.put(static_cast<std::uint16_t>(&function - functions().data()));
  bytes.put(static_cast<std::uint8_t>(request.file.major));
  bytes.put(function.works() && !session.captures.empty());
  bytes.put(call.context_id());
  arguments.describe(bytes);
  const std::size_t described = bytes.size();
  const KeyId settings_id =
      arguments.describe_changed(bytes)
          ? session.shortcuts.identify({state.answers, bytes.bytes().first(described)})
          : 0;
  const CallKey key(state.answers, bytes.bytes());
  const bool needs_answer =
      arguments.must_wait() || (arguments.has_results() && !arguments.is_pure());
  const Decision decision = session.shortcuts.decide(
      {.kind = Shortcut::kLibrary,
       .best = arguments.has_effects() ? Verdict::kDefer : Verdict::kAnswer,
       .must_wait = wait_if(needs_answer, Why::kAnswer).must_wait,
       .key = &key});

  Buffer& remembered = call.thread().remembered;
  remembered.clear();
  remembered.append(decision.answer);
  const std::optional<Bytes> reply = decision.verdict == Verdict::kAnswer
                                         ? std::nullopt
                                         : send(call, request, arguments, wait_if(decision));
  Reader answer(reply.value_or(remembered.bytes()));
  const std::uint64_t result = take_result(call, function, answer);
  if (function.result == Result::kStatus && result != 0) {
    session.capture_failed = true;
    if (reply) arguments.take_blocks(answer);
    return result;
  }
  if (reply) session.shortcuts.learn(decision, key, *reply);
  arguments.take_results(answer, settings_id != 0 ? settings_id : decision.key_id);
  return result;
}

}  // namespace rgpu::shim::libraries
