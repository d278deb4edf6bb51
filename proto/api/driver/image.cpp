#include "proto/api/driver/image.hpp"

#include <algorithm>
#include <cstring>

#include "proto/base/elf.hpp"

namespace rgpu {
namespace {

struct FatbinWrapper {
  std::uint32_t magic;
  std::uint32_t version;
  const void* fatbin;
};

template <class T>
T load(const void* base) {
  T value;
  std::memcpy(&value, base, sizeof value);
  return value;
}

// The furthest end of some ranges, each of which must lie within a limit.
class Extent {
 public:
  explicit Extent(std::size_t limit) : limit_(limit) {}

  bool cover(std::uint64_t offset, std::uint64_t size) {
    if (offset > limit_ || size > limit_ - offset) return false;
    end_ = std::max<std::size_t>(end_, offset + size);
    return true;
  }
  std::size_t end() const { return end_; }

 private:
  std::size_t limit_;
  std::size_t end_ = 0;
};

bool cover_elf(const Elf& elf, Extent& extent) {
  const Elf64_Ehdr& header = elf.header();
  const auto sections = elf.section_count();
  if (!sections || !elf.is_64_bit() || header.e_shentsize != sizeof(Elf64_Shdr) ||
      !extent.cover(0, sizeof header) ||
      !extent.cover(header.e_phoff, std::uint64_t{header.e_phnum} * header.e_phentsize) ||
      !extent.cover(header.e_shoff, std::max<std::uint64_t>(*sections, 1) * sizeof(Elf64_Shdr))) {
    return false;
  }
  for (std::uint64_t i = 1; i < *sections; ++i) {
    const Elf64_Shdr section = *elf.section(i);
    if (section.sh_type == SHT_NOBITS) continue;
    // Some processor-specific sections (shared and global variables) have a size but no bytes.
    // The others lie before the section table, which is already covered.
    if (section.sh_type >= SHT_LOPROC && section.sh_offset <= header.e_shoff) continue;
    if (!extent.cover(section.sh_offset, section.sh_size)) return false;
  }
  return true;
}

bool cover_fatbin(const void* image, Extent& extent) {
  if (!extent.cover(0, sizeof(FatbinHeader))) return false;
  const auto header = load<FatbinHeader>(image);
  return extent.cover(header.header_size, header.entries_size);
}

}  // namespace

ImageKind image_kind(const void* image) {
  auto starts_with = [image](const char* magic) {
    return std::strncmp(static_cast<const char*>(image), magic, 4) == 0;
  };
  if (starts_with(ELFMAG)) return ImageKind::kElf;
  if (starts_with("\x50\xED\x55\xBA")) return ImageKind::kFatbin;
  if (starts_with("\xB1\x43\x62\x46")) return ImageKind::kFatbinWrapper;
  return ImageKind::kText;
}

std::optional<std::span<const std::byte>> image_bytes(const void* image, std::size_t limit) {
  ImageKind kind = limit < 4 ? ImageKind::kText : image_kind(image);
  if (kind == ImageKind::kFatbinWrapper) {
    image = load<FatbinWrapper>(image).fatbin;
    if (image == nullptr || (kind = image_kind(image)) != ImageKind::kFatbin) return std::nullopt;
  }
  Extent extent(limit);
  const bool fits = kind == ImageKind::kElf
                        ? cover_elf(Elf({static_cast<const char*>(image), limit}), extent)
                    : kind == ImageKind::kFatbin
                        ? cover_fatbin(image, extent)
                        : extent.cover(strnlen(static_cast<const char*>(image), limit), 1);
  if (!fits) return std::nullopt;
  return std::span(static_cast<const std::byte*>(image), extent.end());
}

std::vector<FatbinEntry> fatbin_entries(std::span<const std::byte> fatbin) {
  const auto outer = load<FatbinHeader>(fatbin.data());
  if (outer.header_size > fatbin.size() || outer.entries_size > fatbin.size() - outer.header_size)
    return {};
  std::vector<FatbinEntry> entries;
  for (auto rest = fatbin.subspan(outer.header_size, outer.entries_size); !rest.empty();) {
    if (rest.size() < sizeof(FatbinEntryHeader)) return {};
    const auto header = load<FatbinEntryHeader>(rest.data());
    if (header.header_size < sizeof header || header.header_size > rest.size() ||
        header.payload_size > rest.size() - header.header_size) {
      return {};
    }
    entries.push_back({header, rest.first(header.header_size + header.payload_size)});
    rest = rest.subspan(entries.back().bytes.size());
  }
  return entries;
}

bool is_plain(const FatbinEntry& entry) {
  constexpr std::size_t kFlagsOffset = 40;
  constexpr std::uint64_t kLz4OrZstd = 0x2000 | 0x8000;
  const FatbinEntryHeader& header = entry.header;
  return (header.kind == FatbinEntryHeader::kPtx || header.kind == FatbinEntryHeader::kElf) &&
         header.header_size >= kFlagsOffset + sizeof kLz4OrZstd &&
         (load<std::uint64_t>(&entry.bytes[kFlagsOffset]) & kLz4OrZstd) == 0;
}

bool is_whole_image(std::span<const std::byte> bytes) {
  if (bytes.empty()) return false;
  if (bytes.size() >= 4 && image_kind(bytes.data()) == ImageKind::kFatbinWrapper) return false;
  return image_bytes(bytes.data(), bytes.size()).has_value();
}

}  // namespace rgpu
