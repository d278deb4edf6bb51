// How both ends name an engine or a module image by its bytes.
#pragma once

#include <functional>
#include <optional>

#include "proto/base/sha256.hpp"

namespace rgpu {

// Up to this size, sending the bytes costs less than asking whether they are needed.
inline constexpr std::size_t kSmallContent = 1 << 20;

// Part of the wire format.
inline constexpr std::size_t kContentChunk = 4 << 20;

// The SHA-256 of the SHA-256s of the content's chunks, which several threads work out at once.
Digest content_digest(std::span<const std::byte> content);

// The same, with a step that each thread takes before it hashes a chunk. If one returns false,
// there is no digest. It must not throw.
using ChunkStep = std::function<bool(std::size_t offset, std::size_t size)>;
std::optional<Digest> content_digest(std::span<const std::byte> content, const ChunkStep& step);

}  // namespace rgpu
