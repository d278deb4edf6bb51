#include "shim/driver/command.hpp"

#include "proto/errors.hpp"
#include "proto/say.hpp"
#include "shim/driver/entry.hpp"

namespace rgpu::shim {
namespace {

// Fewer bytes than this cost less to copy into the batch than to send at once.
constexpr std::size_t kInlineBulk = 8 << 10;

}  // namespace

Command::Command(Call& call, CallNumber number, After after)
    : call_(call),
      out_(call.thread().lane.command),
      header_{.call = static_cast<std::uint16_t>(number),
              .awaits = static_cast<std::uint8_t>(after),
              .context = call.context_name()},
      certain_(!call.take_doubt() && call.shortcuts()) {
  out_.clear();
  out_.extend(sizeof header_);
}

Command::~Command() {
  if (created_ != 0) call_.session().handles.erase(created_);
}

void Command::add_key(Name name) {
  header_.keys[header_.keys[0] == 0 ? 0 : 1] = client::HandleTable::generation_of(name);
}

void Command::put_handle(Name name, Kind kind) {
  out_.put(name);
  if (kind == Kind::kEvent) add_key(name);
  const client::Object* object = call_.session().handles.find(name, kind);
  defer_only_if(object != nullptr &&
                (kind == Kind::kContext ? name : object->context) == header_.context);
}

void Command::handle(CUstream stream) {
  out_.put(name_of(stream));
  add_key(name_of(stream));
  const StreamView view = call_.stream(stream);
  defer_only_if(view && view.context->name == header_.context);
  if (!view) return;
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
    client::Object& object = call_.session().create(kind);
    object.context = kind == Kind::kContext ? 0 : header_.context;
    created_ = object.name;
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
  if (small) call_.count(&client::Counters::bytes_copied_by_cpu, bytes.size());
}

// The command without what differs between callers.
Bytes Command::question() {
  std::memcpy(out_.data(), &header_, sizeof header_);
  return out_.bytes();
}

CUresult Command::remember() {
  client::Memo& memo = call_.session().memo;
  if (!certain_ || (header_.context != 0 && call_.context() == nullptr)) return wait();
  if (const std::string* known = memo.find(question())) {
    outputs_ = Reader(bytes_at(known->data(), known->size()));
    return CUDA_SUCCESS;
  }
  const std::uint64_t epoch = memo.epoch();
  const CUresult result = wait();
  if (result == CUDA_SUCCESS) memo.keep(question(), outputs_.rest(), epoch);
  return result;
}

CUresult Command::repeat() {
  if (!can_defer()) return wait();
  return call_.session().memo.find(question()) != nullptr ? submit(false) : remember();
}

CUresult Command::submit(bool waits) {
  // "A host function must not make any CUDA API calls": cuLaunchHostFunc in cuda.h.
  if (client::HostWork::in_function()) return CUDA_ERROR_NOT_PERMITTED;
  if (out_.size() > kMaxCommand) return CUDA_ERROR_INVALID_VALUE;

  client::Lane& lane = call_.thread().lane;
  if (lane.id == 0) call_.session().client.open(lane);
  CommandHeader header = header_;
  header.size = out_.size();
  header.origin = call_.origin();
  header.lane = lane.id;
  header.waits = waits;
  std::memcpy(out_.data(), &header, sizeof header);

  const Uncancellable uncancellable;
  if (!call_.session().client.submit(call_.lock(), lane, waits, bulk_)) return kLinkLost;
  return waits ? read_reply() : CUDA_SUCCESS;
}

CUresult Command::read_reply() {
  outputs_ = Reader(call_.thread().lane.reply.bytes());
  const auto reply = outputs_.get<Reply>();
  const auto result = static_cast<CUresult>(reply.result);
  if (is_sticky(result)) call_.session().faulted = true;
  if (reply.skipped != 0) {
    say(rgpu::text(export_name(reply.origin), " failed on the server with ", error_name(result),
                   " after it had returned, so ", export_name(call_.origin()),
                   " returns that error. With RGPU_SYNC=1 each call returns its own"));
  } else if (result == CUDA_ERROR_NOT_SUPPORTED) {
    call_.refuse("the server or its driver does not have it, with these arguments");
  }
  return result;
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

}  // namespace rgpu::shim
