#include "proto/base/elf.hpp"

#include <gtest/gtest.h>

#include <array>
#include <cstddef>
#include <vector>

#include "proto/base/mapping.hpp"

namespace rgpu {
namespace {

// Its section count and the index of its names are in the first section, as in a large file.
struct SmallElf {
  SmallElf() {
    std::string_view(ELFMAG).copy(reinterpret_cast<char*>(header.e_ident), SELFMAG);
    header.e_phoff = offsetof(SmallElf, stack);
    header.e_phnum = 1;
    header.e_shoff = offsetof(SmallElf, sections);
    header.e_shstrndx = SHN_XINDEX;
    stack.p_type = PT_GNU_STACK;
    sections[0].sh_size = sections.size();
    sections[0].sh_link = 1;
    sections[1].sh_offset = offsetof(SmallElf, names);
    sections[1].sh_size = names.size();
  }

  std::string_view bytes() const { return {reinterpret_cast<const char*>(this), sizeof *this}; }

  Elf64_Ehdr header{};
  Elf64_Phdr stack{};
  std::array<char, 8> names{'.', 's', 't', 'r', 'i', 'n', 'g', 's'};
  std::array<Elf64_Shdr, 2> sections{};
};

TEST(Elf, ReadsThisProgram) {
  const Mapping file = Mapping::of_file("/proc/self/exe");
  const Elf elf(file.text());
  EXPECT_TRUE(elf.is_64_bit());
  EXPECT_TRUE(elf.segment(PT_INTERP));
  EXPECT_FALSE(elf.segment(PT_SHLIB));
  EXPECT_NE(elf.section_names().value_or("").find(".text"), std::string_view::npos);
}

TEST(Elf, GivesOnlyWhatACutFileHoldsWhole) {
  const SmallElf file;
  for (std::size_t size = 0; size <= sizeof file; ++size) {
    // A copy of exactly this size, so that AddressSanitizer sees any read past it.
    const std::vector<char> cut(file.bytes().begin(), file.bytes().begin() + size);
    const Elf elf({cut.data(), cut.size()});
    const bool is_whole = size == sizeof file;
    EXPECT_EQ(static_cast<bool>(elf), size >= sizeof file.header) << size;
    EXPECT_EQ(elf.segment(PT_GNU_STACK).has_value(), size >= offsetof(SmallElf, names)) << size;
    EXPECT_EQ(elf.section_count().value_or(0), is_whole ? 2U : 0U) << size;
    EXPECT_EQ(elf.section_names().value_or(""), is_whole ? ".strings" : "") << size;
  }
}

TEST(Elf, NumbersThatWouldWrapAroundLeadNowhere) {
  SmallElf file;
  file.header.e_phoff = UINT64_MAX - 7;
  file.sections[0].sh_size = (std::uint64_t{1} << 58) + 1;
  file.sections[1].sh_size = UINT64_MAX;
  const Elf elf(file.bytes());
  EXPECT_FALSE(elf.segment(PT_GNU_STACK));
  EXPECT_FALSE(elf.section_count());
  EXPECT_FALSE(elf.section_names());
}

}  // namespace
}  // namespace rgpu
