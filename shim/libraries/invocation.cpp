#include "shim/libraries/invocation.hpp"

#include <set>

#include "client/call/command.hpp"
#include "client/call/primary_context.hpp"
#include "client/memory/coherence.hpp"
#include "client/memory/content.hpp"
#include "generated/kernels/shim_calls.hpp"
#include "generated/libraries/shim_calls.hpp"
#include "shim/libraries/advice.hpp"
#include "shim/libraries/repeats.hpp"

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

}  // namespace

Invocation::Invocation(Call& call, State& state, const Request& request, Buffer& key)
    : call_(call),
      state_(state),
      request_(request),
      function_(request.function),
      arguments_(call, state, request.function, request.words),
      key_bytes_(key) {}

void Invocation::start_key(Buffer& key, KeyOf what) const {
  key.clear();
  key.put(what);
  key.put(static_cast<std::uint8_t>(request_.file.major));
  key.put(function_.number);
  key.put(call_.context_id());
}

KeyId Invocation::identify_outline() {
  start_key(state_.settings, KeyOf::kOutline);
  arguments_.describe(state_.settings, Detail::kOutline);
  return call_.shortcuts().identify({state_.answers, state_.settings.bytes()});
}

// A library checks a call's numbers, its descriptors and its pointers' alignment, and follows no
// device pointer before it returns. So it accepts again what it has accepted once.
void Invocation::decide() {
  if (function_.works()) check(publish(call_, arguments_.stream().value_or(nullptr)));
  Session& session = call_.session();
  if (function_.mode == Mode::kSet && !function_.is_idempotent && arguments_.has_valid_sizes()) {
    ids_.outline = identify_outline();
  }

  start_key(key_bytes_, KeyOf::kCall);
  key_bytes_.put(function_.works() && !session.captures.empty());
  arguments_.describe(key_bytes_, Detail::kExact);
  const std::size_t described = key_bytes_.size();
  if (arguments_.describe_changed(key_bytes_, Detail::kExact)) {
    ids_.exact = session.shortcuts.identify({state_.answers, key_bytes_.bytes().first(described)});
  }
  const bool needs_answer =
      arguments_.must_wait() || (arguments_.has_results() && !arguments_.is_pure());
  decision_ = exact_ = session.shortcuts.decide(
      {.kind = Shortcut::kLibrary,
       .best = arguments_.has_effects() ? Verdict::kDefer : Verdict::kAnswer,
       .must_wait = wait_if(needs_answer, Why::kAnswer).must_wait,
       .key = &key_.emplace(state_.answers, key_bytes_.bytes())});
  if (ids_.exact == 0) ids_.exact = exact_.key_id;
  if (ids_.outline == 0) ids_.outline = ids_.exact;
  if (is_new()) decide_by_outline();
}

// The table has the manual's rules for this function's sizes, and says that it can be captured.
// Whatever else the library checks is the same as in an accepted call with this outline.
void Invocation::decide_by_outline() {
  if (!call_.shortcuts().allow(Shortcut::kShape) || !arguments_.has_valid_sizes()) return;
  start_key(outline_bytes_, KeyOf::kOutline);
  arguments_.describe(outline_bytes_, Detail::kOutline);
  arguments_.describe_changed(outline_bytes_, Detail::kOutline);
  if (!arguments_.advice().empty()) {
    if (!follows_advice(*this)) return;
  } else if (function_.works() && !arguments_.describe_inner_sizes(outline_bytes_)) {
    return;
  }
  decision_ = call_.shortcuts().decide(
      {.kind = Shortcut::kShape,
       .key = &outline_key_.emplace(state_.answers, outline_bytes_.bytes())});
}

// Says whether the call must follow those of all other threads.
bool Invocation::put(Buffer& question) {
  question.put(Question{function_.number, static_cast<std::uint32_t>(request_.file.major)});
  return arguments_.put(question) || (arguments_.must_wait() && function_.mode != Mode::kMake);
}

// Empty if the call was deferred. Otherwise its reply, which lasts until the thread's next call.
std::optional<Bytes> Invocation::send(std::span<Invocation* const> others) {
  Buffer& question = call_.thread().parameters;
  question.clear();
  bool follows_all = false;
  if (others.empty()) {
    follows_all = put(question);
  } else {
    question.put(Question{kSeveral});
    Buffer one;
    for (std::size_t index = 0; index <= others.size(); ++index, one.clear()) {
      follows_all = (index == 0 ? this : others[index - 1])->put(one) || follows_all;
      question.put_sized(one.bytes());
    }
  }
  if (question.size() > kMaxArrayBytes) {
    check(stage_uncached(call_, question.bytes(), "a library's arguments"));
    question.clear();
  }

  const Terms terms = wait_if(decision_);
  const std::optional<CUstream> stream = arguments_.stream();
  Command command(call_, remote::number::rgpuLibraryCall, follows_all ? After::kAll : After::kNone,
                  terms);
  command.captured();
  if (function_.works() && function_.mode != Mode::kMake) command.needs_results();
  if (function_.works() && stream) command.adds_work_to(*stream);
  if (!function_.works() && stream) command.defer_only_if(static_cast<bool>(call_.stream(*stream)));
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
  if (Reader(question.bytes()).get<Outcome>() == Outcome::kLong) fetch_long_reply(call_, question);
  if (bound_device >= 0) adopt_primary_context(call_, bound_device);
  return question.bytes();
}

std::uint64_t Invocation::take_reply(Bytes reply) {
  Reader in(reply);
  if (in.get<Outcome>() == Outcome::kDone) return finish(in.rest(), true);
  const auto why = std::min(in.get<Failure>(), Failure::kFailed);
  throw Failed{why, std::string(as_text(in.take_sized()))};
}

std::uint64_t Invocation::finish(Bytes answer, bool is_reply) {
  Reader in(answer);
  const std::uint64_t result = take_result(call_, function_, in);
  if (function_.result == Result::kStatus && result != 0) {
    if (is_reply) arguments_.take_blocks(in);
    return result;
  }
  call_.shortcuts().learn(exact_, *key_, answer);
  if (outline_key_) call_.shortcuts().learn(decision_, *outline_key_, answer);
  arguments_.take_results(in, ids_);
  has_succeeded_ = true;
  return result;
}

std::uint64_t Invocation::run(std::span<Invocation* const> others) {
  Buffer& remembered = call_.thread().remembered;
  remembered.clear();
  remembered.append(decision_.answer);
  const bool is_sent = decision_.waits() ||
                       (decision_.verdict == Verdict::kDefer && !skip_if_repeated(call_, request_));
  const std::optional<Bytes> reply = is_sent ? send(others) : std::nullopt;
  Reader replies(reply && !others.empty() ? reply->subspan(sizeof(Outcome)) : Bytes());
  const std::uint64_t result = !reply           ? finish(remembered.bytes(), false)
                               : others.empty() ? take_reply(*reply)
                                                : take_reply(replies.take_sized());
  if (!has_succeeded_) call_.session().capture_failed = true;
  if (has_succeeded_ && is_sent) note_sent(call_, request_);
  for (Invocation* other : others) {
    if (replies.done()) break;
    Reader in(replies.take_sized());
    if (in.get<Outcome>() == Outcome::kDone) other->finish(in.rest(), true);
  }
  return result;
}

}  // namespace rgpu::shim::libraries
