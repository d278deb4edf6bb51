#include "shim/driver/session.hpp"

#include <sys/mman.h>

namespace rgpu::shim {
namespace {

std::unique_ptr<client::Object> make_object(Kind kind) {
  switch (kind) {
    case Kind::kContext:
      return std::make_unique<Context>();
    case Kind::kModule:
      return std::make_unique<Module>();
    case Kind::kFunction:
      return std::make_unique<Function>();
    case Kind::kStream:
      return std::make_unique<Stream>();
    case Kind::kEvent:
      return std::make_unique<Event>();
  }
  __builtin_unreachable();
}

}  // namespace

client::Object& Session::create(Kind kind) {
  client::Object& object = handles.add(make_object(kind));
  object.kind = kind;
  return object;
}

void Session::end(Name name) {
  if (find<Context>(name) != nullptr || find<Module>(name) != nullptr) end_contents(name);
  handles.erase(name);
}

void Session::end_contents(Name name) {
  handles.erase_owned_by(name);
  ranges.erase_owned_by(name, [this](const client::Range& range) {
    // Pinned memory that another context is still copying stays mapped.
    void* memory = reinterpret_cast<void*>(range.base);
    if (range.memory == client::Memory::kPinned &&
        !client.host_work().find_use(bytes_at(memory, range.size))) {
      munmap(memory, range.size);
    }
  });
  if (find<Context>(name) != nullptr) {
    memo.forget();
    faulted = false;
  }
}

}  // namespace rgpu::shim
