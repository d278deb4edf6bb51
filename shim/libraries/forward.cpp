// Decides whether a call is answered from memory, deferred or waited for.

#include "shim/libraries/forward.hpp"

#include <set>

#include "client/call/command.hpp"
#include "client/call/primary_context.hpp"
#include "client/memory/coherence.hpp"
#include "client/memory/content.hpp"
#include "proto/base/text.hpp"
#include "shim/libraries/arguments.hpp"

namespace rgpu::shim::libraries {
namespace {

using namespace lib;

constexpr std::uint16_t kLibraryCall = 751;  // as in proto/api/driver/tables/libraries.txt
constexpr std::uint16_t kFetchCall = 115;    // as in kernels.txt there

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
    Command command(call, kFetchCall, After::kNone);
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
                          bool may_defer) {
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

  Command command(call, kLibraryCall, follows_all ? After::kAll : After::kNone);
  command.declines();
  command.captured();
  if (function.works() && function.mode != Mode::kMake) command.needs_results();
  if (function.works() && arguments.stream()) command.adds_work_to(*arguments.stream());
  if (!function.works() && arguments.stream()) {
    command.defer_only_if(static_cast<bool>(call.stream(*arguments.stream())));
  }
  int bound_device = -1;
  command.bytes({question.data(), question.size()});
  command.out(&bound_device);
  if (may_defer && command.can_defer()) {
    check(command.defer());
    return std::nullopt;
  }
  if (!arguments.must_wait() && !arguments.has_results())
    command.explain(may_defer ? Why::kUnsure : Why::kFirstTime);
  const CUresult result = command.wait();
  if (result == CUDA_ERROR_NOT_SUPPORTED) {
    throw Failed{Failure::kRefused,
                 text(function.name, " is not served: the server's rgpu is too old. Upgrade it")};
  }
  check(result);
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
  if (call.shortcuts() && arguments.tell_stream()) return 0;
  if (function.works()) check(publish(call, arguments.stream().value_or(nullptr)));

  state.key.clear();
  state.key.put(static_cast<std::uint16_t>(&function - functions().data()));
  state.key.put(static_cast<std::uint8_t>(request.file.major));
  state.key.put(function.works() && !session.captures.empty());
  state.key.put(call.context_id());
  arguments.describe(state.key);
  std::shared_ptr<Known> known = state.know(state.key.bytes());
  const KeyId key_id = known->key_id;
  if (arguments.describe_changed(state.key)) known = state.know(state.key.bytes());

  const bool is_known = call.shortcuts() && known->answer && !arguments.must_wait();
  const std::optional<Bytes> reply = is_known && !arguments.has_effects()
                                         ? std::nullopt
                                         : send(call, request, arguments, is_known);
  Reader answer(reply ? *reply : std::as_bytes(std::span(*known->answer)));
  const std::uint64_t result = take_result(call, function, answer);
  if (function.result == Result::kStatus && result != 0) {
    session.capture_failed = true;
    if (reply) arguments.take_blocks(answer);
    return result;
  }
  if (!known->answer && !arguments.must_wait() &&
      (arguments.is_pure() || !arguments.has_results())) {
    known->answer = as_text(*reply);
  }
  arguments.take_results(answer, key_id);
  return result;
}

}  // namespace rgpu::shim::libraries
