#include "server/simulator/device/kernels/extract.hpp"

#include <ar.h>
#include <lz4.h>
#include <zstd.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <string_view>
#include <tuple>
#include <vector>

#include "proto/api/driver/image.hpp"
#include "proto/base/elf.hpp"
#include "proto/base/number.hpp"
#include "proto/base/text.hpp"

namespace rgpu::cpu {
namespace {

using Bytes = std::string_view;

struct FatbinEntry {
  enum : std::uint16_t { kPtx = 1, kElf = 2 };
  enum : std::uint64_t { kLz4 = 0x2000, kZstd = 0x8000 };

  std::uint16_t kind;
  std::uint16_t version;
  std::uint32_t header_size;
  std::uint64_t padded_size;
  std::uint32_t compressed_size;
  std::uint32_t unused[2];
  std::uint32_t architecture;
  std::uint64_t unused_too;
  std::uint64_t flags;
  std::uint64_t unused_still;
  std::uint64_t plain_size;
};
static_assert(sizeof(FatbinEntry) == 64);

void check(bool condition, std::string_view flaw) {
  if (condition) return;
  throw LoadError{CUDA_ERROR_INVALID_IMAGE, text("the image is damaged (", flaw, "); rebuild it")};
}

Bytes part(Bytes whole, std::uint64_t offset, std::uint64_t size) {
  check(offset <= whole.size() && size <= whole.size() - offset, "a part lies outside it");
  return whole.substr(offset, size);
}

template <class T>
T read(Bytes whole, std::uint64_t offset) {
  T value;
  std::memcpy(&value, part(whole, offset, sizeof value).data(), sizeof value);
  return value;
}

std::vector<Bytes> sections_starting(Bytes file, std::string_view prefix) {
  check(has_elf_magic(file), "it is not an ELF file");
  const Elf elf(file);
  const auto count = elf.section_count();
  const auto names = elf.section_names();
  check(count && names, "a part lies outside it");
  std::vector<Bytes> found;
  std::size_t total = 0;
  for (std::uint64_t index = 1; index < *count; ++index) {
    const Elf64_Shdr header = *elf.section(index);
    check(header.sh_name <= names->size(), "a section has no name");
    if (!names->substr(header.sh_name).starts_with(prefix)) continue;
    total += found.emplace_back(part(file, header.sh_offset, header.sh_size)).size();
    check(total <= file.size(), "sections overlap");
  }
  return found;
}

// With -lineinfo, ptxas keeps its input in sections whose lines end with NUL.
std::string from_cubin(Bytes cubin) {
  std::string ptx;
  for (const Bytes section : sections_starting(cubin, ".nv_debug_ptx_txt")) ptx += section;
  std::replace(ptx.begin(), ptx.end(), '\0', '\n');
  return ptx;
}

std::string unpack(const FatbinEntry& entry, Bytes payload) {
  if ((entry.flags & (FatbinEntry::kLz4 | FatbinEntry::kZstd)) == 0) return std::string(payload);
  const Bytes packed = part(payload, 0, entry.compressed_size);
  check(entry.plain_size < kMaxImageBytes && packed.size() < kMaxImageBytes, "an entry is too big");
  const bool is_zstd = (entry.flags & FatbinEntry::kZstd) != 0;
  // At best, zstd writes a block of 128 KiB in 4 bytes, and LZ4 a run of 255 in one.
  check(entry.plain_size <= packed.size() * (is_zstd ? 32768 : 255),
        "an entry claims more bytes than it can hold");
  const auto plain = std::make_unique_for_overwrite<char[]>(entry.plain_size);
  const std::size_t size =
      is_zstd ? ZSTD_decompress(plain.get(), entry.plain_size, packed.data(), packed.size())
              : LZ4_decompress_safe(packed.data(), plain.get(), static_cast<int>(packed.size()),
                                    static_cast<int>(entry.plain_size));
  // Both libraries' error values are above any size.
  check(size <= entry.plain_size, "an entry does not decompress");
  return {plain.get(), size};
}

std::string up_to_nul(Bytes bytes) { return std::string(bytes.substr(0, bytes.find('\0'))); }

std::string from_fatbin(Bytes fatbin) {
  const auto header = read<FatbinHeader>(fatbin, 0);
  std::vector<std::pair<FatbinEntry, Bytes>> entries;
  for (Bytes rest = part(fatbin, header.header_size, header.entries_size); !rest.empty();) {
    const auto entry = read<FatbinEntry>(rest, 0);
    check(entry.header_size >= sizeof entry, "an entry's header is too short");
    entries.emplace_back(entry, part(rest, entry.header_size, entry.padded_size));
    rest.remove_prefix(entry.header_size + entry.padded_size);
  }
  // The oldest architecture comes first, as its PTX has the fewest instructions to refuse.
  std::stable_sort(entries.begin(), entries.end(), [](const auto& a, const auto& b) {
    return std::tie(a.first.kind, a.first.architecture) <
           std::tie(b.first.kind, b.first.architecture);
  });
  for (const auto& [entry, payload] : entries) {
    if (entry.kind == FatbinEntry::kPtx) return up_to_nul(unpack(entry, payload));
    if (entry.kind != FatbinEntry::kElf) continue;
    if (std::string ptx = from_cubin(unpack(entry, payload)); !ptx.empty()) return ptx;
  }
  return {};
}

std::string present(std::string ptx) {
  if (!ptx.empty()) return ptx;
  throw LoadError{CUDA_ERROR_NO_BINARY_FOR_GPU,
                  "the image has no PTX, which is all that this device runs; compile it with "
                  "-lineinfo, or with -gencode arch=compute_75,code=compute_75"};
}

// Only relocatable device code can be linked. Its fatbins follow each other, aligned to 8 bytes.
void add_from_object(Bytes object, std::vector<std::string>& units) {
  for (Bytes rest : sections_starting(object, "__nv_relfatbin")) {
    while (rest.size() >= sizeof(FatbinHeader) && image_kind(rest.data()) == ImageKind::kFatbin) {
      const auto header = read<FatbinHeader>(rest, 0);
      units.push_back(present(from_fatbin(rest)));
      const std::size_t size = (header.header_size + header.entries_size + 7) / 8 * 8;
      rest.remove_prefix(std::min(size, rest.size()));
    }
  }
}

Bytes as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace

std::string extract_ptx(std::span<const std::byte> image) {
  const Bytes bytes = as_text(image);
  const ImageKind kind = bytes.size() < 4 ? ImageKind::kText : image_kind(bytes.data());
  if (kind == ImageKind::kText) return up_to_nul(bytes);
  check(kind != ImageKind::kFatbinWrapper, "it is a wrapper without its fatbin");
  return present(kind == ImageKind::kElf ? from_cubin(bytes) : from_fatbin(bytes));
}

std::vector<std::string> extract_from_object(std::span<const std::byte> object) {
  std::vector<std::string> units;
  add_from_object(as_text(object), units);
  return units;
}

std::vector<std::string> extract_from_archive(std::span<const std::byte> archive) {
  const Bytes bytes = as_text(archive);
  if (!bytes.starts_with(ARMAG)) throw LoadError{CUDA_ERROR_UNKNOWN, "it is not an archive"};
  std::vector<std::string> units;
  for (std::size_t next = SARMAG; next < bytes.size();) {
    const auto header = read<ar_hdr>(bytes, next);
    const std::size_t size = leading_number({header.ar_size, sizeof header.ar_size}).value_or(0);
    const Bytes member = part(bytes, next + sizeof header, size);
    if (has_elf_magic(member)) add_from_object(member, units);
    next += sizeof header + size + size % 2;
  }
  return units;
}

}  // namespace rgpu::cpu
