#include "client/call/command.hpp"

#include "client/call/entry.hpp"
#include "proto/api/driver/errors.hpp"
#include "proto/base/say.hpp"

namespace rgpu::client {
namespace {

// Fewer bytes than this cost less to copy into the batch than to send at once.
constexpr std::size_t kInlineBulk = 8 << 10;

}  // namespace

Command::Command(Call& call, std::uint16_t number, After after, const Terms& terms)
    : call_(call),
      out_(call.thread().lane.command),
      header_{.call = number,
              .awaits = static_cast<std::uint8_t>(static_cast<std::uint8_t>(after) | kGroupBarrier),
              .context = call.context_id()},
      terms_(terms) {
  out_.clear();
  out_.extend(sizeof header_);
  if (terms.is_barrier) header_.joins |= kGroupBarrier;
}

Command::~Command() {
  if (created_ != 0) call_.session().handles.erase(created_);
}

void Command::add_key(HandleId id) { key(HandleTable::generation_of(id)); }

void Command::put_handle(HandleId id, Kind kind, bool may_be_foreign) {
  out_.put(id);
  if (kind == Kind::kEvent || kind == Kind::kGraphExec) add_key(id);
  if (kind == Kind::kGraph && id == 0) return;  // a capture makes its own
  const Object* object = call_.session().handles.find(id, kind);
  defer_only_if(object != nullptr &&
                (kind == Kind::kContext
                     ? id == header_.context
                     : may_be_foreign || !facts_of(kind).in_context ||
                           call_.session().are_kin(object->context, header_.context)));
  if (object != nullptr) call_.touch(kind == Kind::kContext ? id : object->context);
  // Another process may act on the event as soon as this call has returned.
  if (kind == Kind::kEvent && object != nullptr) {
    defer_only_if(!static_cast<const Event*>(object)->is_shared);
  }
}

std::size_t Command::put_count(const void* pointer, std::size_t count, std::size_t element) {
  out(pointer);
  if (pointer == nullptr) return 0;
  too_long_ = too_long_ || count > kMaxArrayBytes / element;
  out_.put(static_cast<std::uint32_t>(count));
  return too_long_ ? 0 : count;
}

void Command::handle(CUstream stream) {
  out_.put(id_of(stream));
  adds_work_to(stream);
}

void Command::adds_work_to(CUstream stream) {
  stream_ = stream;
  add_key(id_of(stream));
  const StreamView view = call_.stream(stream);
  defer_only_if(view && view.context->active &&
                call_.session().are_kin(view.context->id, header_.context));
  if (!view) return;
  call_.touch(view.context->id);
  view.add_work();
  if (view.role == StreamView::Role::kLegacy) {
    header_.joins |= kGroupLegacyStream;
    header_.awaits |= kGroupLegacyStream | kGroupBlockingStreams;
  } else if (view.role == StreamView::Role::kBlocking) {
    header_.joins |= kGroupBlockingStreams;
    header_.awaits |= kGroupLegacyStream;
  }
}

void Command::put_new_handle(bool wanted, Kind kind) {
  defer_only_if(wanted);
  if (wanted) {
    Object& object = call_.session().create(kind);
    object.context = facts_of(kind).in_context ? header_.context : 0;
    created_ = object.id;
    add_key(created_);
  }
  out_.put(created_);
}

void Command::string(const char* string) {
  out_.put_sized(bytes_at(string, string != nullptr ? std::strlen(string) + 1 : 0));
}

void Command::bulk(rgpuBulk bulk) {
  const Bytes bytes = bytes_at(bulk.data, bulk.size);
  const bool small = bytes.size() <= kInlineBulk;
  out_.put_sized(small ? bytes : Bytes());
  if (!small) bulk_ = bytes;
  if (small) header_.hints |= kHasPayload;
  if (small) call_.count(&Counters::bytes_copied_by_cpu, bytes.size());
}

// A capture forbids many calls, and once it is spoilt its streams take no more work.
Decision Command::decide(Shortcut kind, const CallKey* key) const {
  const Session& session = call_.session();
  const bool suits_capture =
      captured_ && !session.capture_failed && (header_.joins & kGroupLegacyStream) == 0;
  const bool is_sure = certain_ && call_.context() != nullptr;
  return call_.shortcuts().decide(
      {.kind = kind,
       .must_wait = terms_.must_wait || is_sure ? terms_.must_wait : Why::kUnsure,
       .could_spoil_capture = !session.captures.empty() && !suits_capture,
       .key = key});
}

// The command without what differs between callers.
CallKey Command::as_key() {
  put_header();
  return {call_.session().driver_answers, out_.bytes()};
}

CUresult Command::wait(Why why) {
  return send(terms_.may_defer ? call_.shortcuts().decide({*terms_.may_defer})
                               : Decision{Verdict::kWait, why});
}

CUresult Command::remember() {
  observes();
  const bool is_sure = certain_ && (header_.context == 0 || call_.context() != nullptr);
  const CallKey key = as_key();
  const Decision decision = call_.shortcuts().decide(
      {Shortcut::kQuery, Verdict::kAnswer, wait_if(!is_sure).must_wait, false, &key});
  if (decision.waits()) return send_and_learn(decision, key);
  outputs_ = Reader(decision.answer);
  return CUDA_SUCCESS;
}

CUresult Command::repeat(Shortcut kind) {
  const CallKey key = as_key();
  return send_and_learn(decide(kind, &key), key);
}

// Sending has written the caller into the key's bytes.
CUresult Command::send_and_learn(const Decision& decision, const CallKey& key) {
  const CUresult result = send(decision);
  put_header();
  if (result == CUDA_SUCCESS) call_.shortcuts().learn(decision, key, outputs_.rest());
  return result;
}

// It never reaches the driver, so there is no result to wait for, and no thread need follow it.
CUresult Command::post() {
  header_.joins = 0;
  const CUresult result = send({Verdict::kDefer});
  return call_.is_lost() ? kLinkLost : result;
}

CUresult Command::send(const Decision& decision) {
  const bool waits = decision.waits();
  // Destructors make and record events, and throw if that fails. What such a call was to do shows
  // only at a wait, which reports the loss.
  const CUresult if_lost = waits || needs_earlier_results() ? kLinkLost : CUDA_SUCCESS;
  if (call_.is_lost()) return if_lost;
  // "A host function must not make any CUDA API calls": cuLaunchHostFunc in cuda.h.
  if (HostWork::in_function()) return CUDA_ERROR_NOT_PERMITTED;
  if (needs_earlier_results()) {
    if (const CUresult late = call_.session().errors.check(call_.used_contexts())) return late;
  }
  if (too_long_ || out_.size() > kMaxCommand) {
    say_once(rgpu::text(shim::export_name(call_.origin()),
                        " was given too much at once: the limit is ", kMaxArrayBytes >> 10,
                        " KiB for an array, and ", kMaxCommand >> 10,
                        " KiB for a call. Check the count, or split the call"));
    return CUDA_ERROR_INVALID_VALUE;
  }

  Lane& lane = call_.thread().lane;
  if (lane.id == 0) call_.session().client.open(lane);
  Client& client = call_.session().client;
  Costs* costs = client.connection().costs();
  // Set in place, since a CPU is slow to copy a struct whose small fields it has just written.
  put_header();
  const auto set = [&](std::size_t offset, auto value) {
    std::memcpy(out_.data() + offset, &value, sizeof value);
  };
  set(offsetof(CommandHeader, size), static_cast<decltype(header_.size)>(out_.size()));
  set(offsetof(CommandHeader, origin), call_.origin());
  set(offsetof(CommandHeader, lane), lane.id);
  set(offsetof(CommandHeader, waits), static_cast<std::uint8_t>(waits));
  if (waits && costs != nullptr)
    set(offsetof(CommandHeader, hints), static_cast<std::uint8_t>(header_.hints | kIsTimed));

  const Submission submission{waits, bulk_, terms_.sending};
  std::optional<Uncancellable> uncancellable;
  if (client.stream().may_block(lane, submission)) uncancellable.emplace();
  // Counted on both sides of the call, since the lock may be released before and after it leaves.
  Session& session = call_.session();
  const std::uint64_t adds_work = observes_ || terms_.drains ? 0 : 1;
  const std::uint64_t work = session.work += adds_work;
  const bool has_link = costs != nullptr ? submit_timed(*costs, submission, decision.why)
                                         : client.submit(call_.lock(), lane, submission);
  session.work += adds_work;
  if (!has_link) return if_lost;
  if (!waits) return CUDA_SUCCESS;

  // A library may have spoilt a capture, and have kept that to itself.
  for (Capture& capture : session.captures) {
    if (adds_work != 0 && (header_.keys[0] != 0 || needs_earlier_results()))
      capture.is_plain = false;
  }
  const CUresult result = read_reply();
  if (terms_.drains && result == CUDA_SUCCESS) note_drained(work);
  if (terms_.drains && result != CUDA_SUCCESS && !observes_) ++session.work;
  return result;
}

void Command::note_drained(std::uint64_t work_before) {
  if (const StreamView view = call_.stream(stream_)) (*view.timeline)->idle_at = work_before;
}

bool Command::submit_timed(Costs& costs, const Submission& submission, Why why) {
  constexpr std::chrono::microseconds kWorthTelling{10};
  const auto began = Costs::Clock::now();
  Lane& lane = call_.thread().lane;
  lane.server_ns = 0;
  const bool has_link = call_.session().client.submit(call_.lock(), lane, submission);
  if (submission.waits || !bulk_.empty() || Costs::Clock::now() - began > kWorthTelling) {
    costs.add(shim::export_name(call_.origin()), submission.waits ? why : Why::kSending, began,
              std::chrono::nanoseconds(lane.server_ns));
  }
  return has_link;
}

CUresult Command::read_reply() {
  outputs_ = Reader(call_.thread().lane.reply.bytes());
  const auto drivers = static_cast<CUresult>(outputs_.get<Reply>().result);
  if (drivers != CUDA_SUCCESS) call_.session().capture_failed = true;
  const CUresult result =
      call_.session().errors.judge(drivers, needs_earlier_results(), call_.used_contexts());
  if (result == CUDA_ERROR_NOT_SUPPORTED && !declines_) {
    call_.refuse("the server or its driver does not have it, with these arguments");
  }
  return result;
}

void Command::take_into(void* room, std::size_t size) {
  if (room != nullptr && size != 0) std::memcpy(room, outputs_.take(size).data(), size);
}

// As the worker's Handles::bind.
HandleId Command::keep_created(HandleId owner_id) {
  HandleTable& handles = call_.session().handles;
  Object* object = handles.find(created_);
  if (const Object* owner = handles.find(owner_id); owner != nullptr && object != nullptr) {
    handles.set_owner(*object, owner_id);
    if (facts_of(object->kind).in_context && owner->context != 0) object->context = owner->context;
  }
  return std::exchange(created_, 0);
}

void Command::take_text(char* pointer, int capacity) {
  if (pointer == nullptr) return;
  const Bytes words = outputs_.take_sized();
  if (words.size() > static_cast<std::size_t>(std::max(capacity, 0))) {
    throw ProtocolError("a text is longer than its buffer");
  }
  std::memcpy(pointer, words.data(), words.size());
}

void Command::take_bytes(rgpuBytes* bytes) {
  const Bytes taken = outputs_.done() ? Bytes() : outputs_.take_sized();
  *bytes = {taken.data(), taken.size()};
}

}  // namespace rgpu::client
