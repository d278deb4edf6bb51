// One end of a TLS 1.3 connection, without its socket.
#pragma once

#include <string>

#include "proto/link/stream.hpp"
#include "proto/trust/secrets.hpp"
#include "proto/trust/tls_module.hpp"

namespace rgpu::tls {

inline constexpr const char* kModuleFile = "librgpu-tls.so";

// Must come before all else here. Later calls do nothing. Throws LinkError.
void load(const std::string& path);

Digest public_key(const Secret& private_key);

// The peer does not speak TLS, or has another key.
class Failure : public LinkError {
  using LinkError::LinkError;
};

// The server's key is not the one that the token pins.
class OtherPool : public LinkError {
  using LinkError::LinkError;
};

// A server that refuses before the handshake does so in a plain Goodbye frame, which starts as no
// TLS record does.
constexpr bool starts_record(std::byte first) {
  return first >= std::byte{20} && first <= std::byte{23};
}

// Throws LinkError. One thread at a time may use it.
class Session {
 public:
  Session(Role role, const Secret& key);
  Session(const Session&) = delete;
  ~Session();

  // Each of these two is false, or 0, once it has used all of `input` and needs more.
  bool shake_hands();
  std::size_t read(std::span<std::byte> destination);

  void write(Bytes bytes);

  Bytes input;    // has arrived, and is not used yet
  Buffer output;  // is to be sent

 private:
  Engine* engine_;
};

}  // namespace rgpu::tls
