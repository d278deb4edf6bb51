#include "client/call/session.hpp"

#include <sys/mman.h>

#include <cstdio>

#include "client/call/objects/arrays.hpp"
#include "client/call/objects/graphs.hpp"
#include "client/call/objects/libraries.hpp"
#include "client/call/objects/memory.hpp"
#include "client/call/waits/event_times.hpp"

namespace rgpu::client {
namespace {

// An object of the type that has this kind; a kind that needs no more gets a plain one.
template <class... Types>
std::unique_ptr<Object> make_one_of(Kind kind) {
  std::unique_ptr<Object> object;
  ((kind == Types::kKind ? void(object = std::make_unique<Types>()) : void()), ...);
  if (!object) object = std::make_unique<Object>();
  object->kind = kind;
  return object;
}

std::unique_ptr<Object> make_object(Kind kind) {
  return make_one_of<Context, Module, Function, Stream, Event, Library, Kernel, LinkState,
                     GraphNode, GraphExec, Array, Pool, Allocation, GreenContext, Notification,
                     LibraryObject>(kind);
}

}  // namespace

Session::Session(const Lease& lease, std::uint32_t last_generation)
    : client(lease, [this](Lock& lock, FrameType type, Reader body)
                        RGPU_LOCKED { return hear(lock, type, body); }),
      handles(last_generation, [this](const Object& ended) RGPU_LOCKED { forget(ended); }) {}

Object& Session::create(Kind kind) { return handles.add(make_object(kind)); }

bool Session::hear(Lock& lock, FrameType type, Reader body) {
  if (type == FrameType::kNaming) {
    adopt(body.get<Naming>());
  } else if (type == FrameType::kFailed) {
    errors.note_failure(body.get<FailedCommand>());
  } else if (type == FrameType::kRecordDone || type == FrameType::kRecordUnwatched) {
    if (Event* event = find_record(*this, body.get<EventRecord>()))
      event->watch = type == FrameType::kRecordDone ? Event::Watch::kDone : Event::Watch::kNone;
  } else if (type == FrameType::kEventTimes) {
    take_event_times(*this, body);
  } else if (type == FrameType::kChanges) {
    client.mirrors().receive(body);
  } else if (type == FrameType::kOutput || type == FrameType::kErrors) {
    // Through the C library's stream, as the driver does it, so that it follows the program's own.
    const Unlocked unlocked(lock);
    std::FILE* stream = type == FrameType::kOutput ? stdout : stderr;
    std::fwrite(body.rest().data(), 1, body.rest().size(), stream);
    std::fflush(stream);
  } else {
    return false;
  }
  return true;
}

void Session::adopt(const Naming& naming) {
  if (naming.kind >= static_cast<std::uint64_t>(Kind::kLibraryObject))
    throw ProtocolError("an object is of no kind that the driver has");
  Object& object = handles.adopt(naming.id, make_object(static_cast<Kind>(naming.kind)));
  object.context = naming.context;
  handles.set_owner(object, naming.owner);
}

void Session::end_contents(HandleId context) {
  handles.erase_contents(context);
  forget(*find<Context>(context));
}

void Session::forget(const Object& ended) {
  std::erase_if(captures, [&](const Capture& capture) {
    return capture.context == ended.id ||
           (ended.kind == Kind::kStream &&
            capture.origin == static_cast<const Stream&>(ended).timeline.get());
  });
  if (ended.kind != Kind::kContext && ended.kind != Kind::kModule && ended.kind != Kind::kLibrary) {
    return;
  }
  ranges.erase_owned_by(ended.id, [this](const Range& range) {
    assume_locked();
    // Pinned memory that another context is still copying stays mapped.
    void* memory = reinterpret_cast<void*>(range.base);
    if (range.memory == Memory::kPinned &&
        !client.host_work().find_use(bytes_at(memory, range.size))) {
      munmap(memory, range.size);
    }
  });
  if (ended.kind != Kind::kContext) return;
  parts.forget(ended.id);
  driver_answers.forget();
  errors.forget(ended.id);
  holds.forget(ended.id);
}

}  // namespace rgpu::client
