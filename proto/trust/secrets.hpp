// Keyed hashes, and secrets as text.
#pragma once

#include <optional>
#include <string>

#include "proto/base/sha256.hpp"
#include "proto/wire/codec.hpp"

namespace rgpu {

using Secret = Digest;

// HMAC-SHA-256 (RFC 2104).
Digest hmac(const Secret& key, Bytes message);

// Each use of a secret has a label, so that nothing made for one use is good for another.
Secret derive(const Secret& secret, std::string_view label,
              std::initializer_list<Bytes> context = {});

// Takes as long wherever the two differ.
bool same_secret(Bytes a, Bytes b);

std::string to_hex(Bytes bytes);
std::optional<std::string> from_hex(std::string_view digits);

inline Bytes bytes_in(std::string_view letters) { return bytes_at(letters.data(), letters.size()); }

template <class T>
std::string string_of(const T& value) {
  return std::string(as_text(bytes_of(value)));
}

// Throws ProtocolError unless the size is right.
template <class T>
T value_in(std::string_view bytes) {
  if (bytes.size() != sizeof(T)) throw ProtocolError("a key is not of the right size");
  return Reader(bytes_in(bytes)).get<T>();
}

}  // namespace rgpu
