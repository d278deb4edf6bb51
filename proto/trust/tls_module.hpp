// The interface of lib/rgpu/librgpu-tls.so, which has OpenSSL inside and shows none of it. It is a
// module so that a program meets no second OpenSSL, and loads none unless its link is encrypted. It
// does no I/O, and nothing is thrown across this interface.
#pragma once

#include <cstddef>
#include <cstdint>

namespace rgpu::tls {

enum class Role {
  kPoolClient,  // the key is the Ed25519 public key that the server must have
  kPoolServer,  // the key is the private one
  kLinkClient,  // the key is one that both ends have
  kLinkServer,
};

struct Wires {
  void* owner;
  std::size_t (*take)(void* owner, void* bytes, std::size_t most);  // 0: nothing has arrived yet
  bool (*put)(void* owner, const void* bytes, std::size_t size);
};

enum class Step { kDone, kNeedsInput, kClosed, kFailed, kOtherPool };

struct Engine;

// Keys have 32 bytes. One thread at a time may use an engine.
struct Module {
  Engine* (*open)(Role role, const std::uint8_t* key, Wires wires);  // null on failure
  void (*close)(Engine* engine);
  Step (*shake_hands)(Engine* engine);
  Step (*read)(Engine* engine, void* bytes, std::size_t most, std::size_t* count);
  Step (*write)(Engine* engine, const void* bytes, std::size_t size);
  bool (*public_key)(const std::uint8_t* private_key, std::uint8_t* out);
  const char* (*last_error)();  // the calling thread's
};

// The module's only export. A change of this file needs a new name.
inline constexpr const char* kModuleSymbol = "rgpu_tls_1";

}  // namespace rgpu::tls
