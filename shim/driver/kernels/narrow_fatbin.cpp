// The rules are those of "Binary Compatibility" and "PTX Compatibility" in CUDA's programming
// guide.

#include "shim/driver/kernels/narrow_fatbin.hpp"

#include "proto/api/driver/image.hpp"

namespace rgpu::shim {
namespace {

using Header = FatbinEntryHeader;

// Code such as sm_90a's has these bits, and may not run on a later minor version.
bool is_specific(const FatbinEntry& entry) {
  constexpr std::size_t kFlagsOffset = 40;
  constexpr std::uint64_t kSpecific = 0x300000;
  return entry.header.header_size < kFlagsOffset + sizeof kSpecific ||
         (Reader(entry.bytes.subspan(kFlagsOffset)).get<std::uint64_t>() & kSpecific) != 0;
}

bool may_run(const Header& header, const Target& target) {
  if (header.kind == Header::kPtx)
    return target.runs_only_ptx || header.architecture <= target.architecture;
  return !target.runs_only_ptx && header.architecture / 10 == target.architecture / 10 &&
         header.architecture <= target.architecture;
}

// The driver compiles PTX only if there is no machine code for the device.
bool needs_ptx(std::span<const FatbinEntry> entries, const Target& target) {
  return std::none_of(entries.begin(), entries.end(), [&](const FatbinEntry& entry) {
    return entry.header.kind == Header::kElf && may_run(entry.header, target) &&
           (entry.header.architecture == target.architecture || !is_specific(entry));
  });
}

}  // namespace

Buffer narrow_fatbin(Bytes fatbin, std::span<const Target> targets) {
  const std::vector<FatbinEntry> entries = fatbin_entries(fatbin);
  std::vector<Bytes> kept;
  for (const FatbinEntry& entry : entries) {
    const bool is_ptx = entry.header.kind == Header::kPtx;
    if (!is_ptx && entry.header.kind != Header::kElf) return {};
    if (std::any_of(targets.begin(), targets.end(), [&](const Target& target) {
          return may_run(entry.header, target) && (!is_ptx || needs_ptx(entries, target));
        })) {
      kept.push_back(entry.bytes);
    }
  }
  if (kept.empty() || kept.size() == entries.size()) return {};

  auto header = Reader(fatbin).get<FatbinHeader>();
  header.header_size = sizeof header;
  header.entries_size = 0;
  for (const Bytes entry : kept) header.entries_size += entry.size();
  Buffer narrowed;
  narrowed.extend(sizeof header + header.entries_size);
  narrowed.clear();
  narrowed.put(header);
  for (const Bytes entry : kept) narrowed.append(entry);
  return narrowed;
}

}  // namespace rgpu::shim
