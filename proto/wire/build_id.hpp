// What tells one build of rgpu from another. A client and a server work together only if their
// wires are equal, whatever their releases.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace rgpu {

struct BuildId {
  static BuildId from(std::uint64_t wire, std::string_view release);

  // "0.1.0 (wire 1a2b3c4d)", made safe to print.
  std::string str() const;

  std::uint64_t wire = 0;  // a digest of the files in cmake/WireDigest.cmake; 0 if not told
  std::array<char, 24> release{};
};
static_assert(sizeof(BuildId) == 32);

// In a generated source.
extern const BuildId kThisBuild;

// How the result of wire_mismatch() starts.
inline constexpr const char* kOtherWire = "the wire protocols differ";

// Why the two cannot work together, with the remedy. Empty if they can.
std::string wire_mismatch(const BuildId& client, const BuildId& server);

}  // namespace rgpu
