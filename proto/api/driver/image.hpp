// Module images. The driver API passes them without a length, so it is read from their headers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace rgpu {

inline constexpr std::size_t kMaxImageBytes = std::size_t{2} << 30;

// An image crosses the wire in pieces of this size.
inline constexpr std::size_t kImagePiece = 256 << 10;

// The name of the one device that runs PTX and no machine code.
inline constexpr const char* kCpuDeviceName = "rgpu CPU device";

enum class ImageKind {
  kText,
  kElf,
  kFatbin,
  kFatbinWrapper,  // holds a pointer to a fatbin, so it never crosses the wire
};

struct FatbinHeader {
  std::uint32_t magic;
  std::uint16_t version;
  std::uint16_t header_size;
  std::uint64_t entries_size;
};
static_assert(sizeof(FatbinHeader) == 16);

struct FatbinEntryHeader {
  enum Kind : std::uint16_t { kPtx = 1, kElf = 2 };

  Kind kind;
  std::uint16_t version;
  std::uint32_t header_size;
  std::uint64_t payload_size;
  std::uint64_t unused;
  std::uint16_t code_minor;  // of PTX, its .version
  std::uint16_t code_major;
  std::uint32_t architecture;
};
static_assert(sizeof(FatbinEntryHeader) == 32);

struct FatbinEntry {
  FatbinEntryHeader header;
  std::span<const std::byte> bytes;  // with the header
};

// Empty if they do not add up, which is for the driver to say.
std::vector<FatbinEntry> fatbin_entries(std::span<const std::byte> fatbin);

// Whether it is PTX or a cubin, and not compressed.
bool is_plain(const FatbinEntry& entry);

// Reads at most four bytes, and none past a NUL.
ImageKind image_kind(const void* image);

// The bytes of the image that a program points at: a wrapper is followed to its fatbin, and text
// includes its NUL. Reads nothing past `limit` bytes; empty if the headers claim more than that.
std::optional<std::span<const std::byte>> image_bytes(const void* image,
                                                      std::size_t limit = kMaxImageBytes);

// Whether a driver that follows the outer headers of these bytes stays inside them.
bool is_whole_image(std::span<const std::byte> bytes);

}  // namespace rgpu
