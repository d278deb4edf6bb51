#include "proto/trust/tls.hpp"

#include <dlfcn.h>

#include <atomic>

#include "proto/base/text.hpp"

namespace rgpu::tls {
namespace {

std::atomic<const Module*> loaded;

const Module& module() { return *loaded; }

[[noreturn]] void fail() { throw Failure(text("TLS failed (", module().last_error(), ")")); }

bool is_done(Step step) {
  if (step == Step::kClosed) throw LinkError(kConnectionClosed);
  if (step == Step::kFailed) fail();
  if (step != Step::kOtherPool) return step == Step::kDone;
  module().last_error();
  throw OtherPool("it does not have the identity of the token's pool");
}

std::size_t take(void* owner, void* bytes, std::size_t most) {
  Bytes& input = static_cast<Session*>(owner)->input;
  const std::size_t count = std::min(most, input.size());
  if (count != 0) std::memcpy(bytes, input.data(), count);
  input = input.subspan(count);
  return count;
}

bool put(void* owner, const void* bytes, std::size_t size) try {
  static_cast<Session*>(owner)->output.append(bytes_at(bytes, size));
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

}  // namespace

void load(const std::string& path) {
  if (loaded != nullptr) return;
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  const void* found = library != nullptr ? dlsym(library, kModuleSymbol) : nullptr;
  if (found == nullptr) {
    throw LinkError(text("rgpu's TLS module does not load (", dlerror(), "). Install rgpu again"));
  }
  loaded = static_cast<const Module*>(found);
}

Digest public_key(const Secret& private_key) {
  Digest key{};
  if (!module().public_key(private_key.data(), key.data())) fail();
  return key;
}

Session::Session(Role role, const Secret& key)
    : engine_(module().open(role, key.data(), {this, take, put})) {
  if (engine_ == nullptr) fail();
}

Session::~Session() { module().close(engine_); }

bool Session::shake_hands() { return is_done(module().shake_hands(engine_)); }

std::size_t Session::read(std::span<std::byte> destination) {
  std::size_t count = 0;
  return is_done(module().read(engine_, destination.data(), destination.size(), &count)) ? count
                                                                                         : 0;
}

void Session::write(Bytes bytes) {
  if (!bytes.empty() && !is_done(module().write(engine_, bytes.data(), bytes.size()))) fail();
}

}  // namespace rgpu::tls
