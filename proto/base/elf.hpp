// Reads the headers of a 64-bit ELF file, which may be damaged or hostile. Nothing outside the
// given bytes is read, and they need no alignment.
#pragma once

#include <elf.h>

#include <cstdint>
#include <optional>
#include <string_view>

namespace rgpu {

inline bool has_elf_magic(std::string_view bytes) { return bytes.starts_with(ELFMAG); }

class Elf {
 public:
  // The bytes must outlive it.
  explicit Elf(std::string_view bytes) : bytes_(bytes) {
    if (has_elf_magic(bytes)) header_ = entry<Elf64_Ehdr>(0, 0).value_or(Elf64_Ehdr{});
  }

  // Whether the bytes start with a whole header. If not, header() is all zeros.
  explicit operator bool() const { return header_.e_ident[EI_MAG0] != 0; }
  const Elf64_Ehdr& header() const { return header_; }
  bool is_64_bit() const { return header_.e_ident[EI_CLASS] == ELFCLASS64; }

  // Each of the following is empty if it would lie outside the bytes.

  // The first of this type, if there is one.
  std::optional<Elf64_Phdr> segment(std::uint32_t type) const {
    for (std::uint64_t index = 0; index < header_.e_phnum; ++index) {
      const auto found = entry<Elf64_Phdr>(header_.e_phoff, index);
      if (!found || found->p_type == type) return found;
    }
    return std::nullopt;
  }

  std::optional<Elf64_Shdr> section(std::uint64_t index) const {
    return entry<Elf64_Shdr>(header_.e_shoff, index);
  }

  // Of a table that is whole, so section() gives each index below it.
  std::optional<std::uint64_t> section_count() const {
    // A count or an index that does not fit the file's header is in the first section's.
    const auto first = section(0);
    if (!*this || !first) return std::nullopt;
    const std::uint64_t count = header_.e_shnum != 0 ? header_.e_shnum : first->sh_size;
    return count == 0 || section(count - 1) ? std::optional(count) : std::nullopt;
  }

  // The strings into which each sh_name is an offset.
  std::optional<std::string_view> section_names() const {
    auto names = section(header_.e_shstrndx != SHN_XINDEX ? header_.e_shstrndx : 0);
    if (names && header_.e_shstrndx == SHN_XINDEX) names = section(names->sh_link);
    if (!names || names->sh_offset > bytes_.size() ||
        names->sh_size > bytes_.size() - names->sh_offset)
      return std::nullopt;
    return bytes_.substr(names->sh_offset, names->sh_size);
  }

 private:
  template <class Entry>
  std::optional<Entry> entry(std::uint64_t table, std::uint64_t index) const {
    if (table > bytes_.size() || index >= (bytes_.size() - table) / sizeof(Entry)) {
      return std::nullopt;
    }
    Entry found{};
    bytes_.copy(reinterpret_cast<char*>(&found), sizeof found, table + index * sizeof found);
    return found;
  }

  std::string_view bytes_;
  Elf64_Ehdr header_{};
};

}  // namespace rgpu
