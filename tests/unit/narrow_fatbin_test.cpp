#include "shim/driver/kernels/narrow_fatbin.hpp"

#include <gtest/gtest.h>

#include "proto/api/driver/image.hpp"
#include "proto/base/text.hpp"

namespace rgpu::shim {
namespace {

struct Code {
  FatbinEntryHeader::Kind kind;
  unsigned architecture;
  std::uint64_t flags = 0;
};

constexpr auto kElf = FatbinEntryHeader::kElf;
constexpr auto kPtx = FatbinEntryHeader::kPtx;
constexpr std::uint64_t kSpecific = 0x100000;

Buffer fatbin_of(std::initializer_list<Code> codes) {
  constexpr std::uint32_t kHeader = 64, kPayload = 8;
  Buffer fatbin;
  fatbin.put(FatbinHeader{0xBA55ED50, 1, 16, codes.size() * (kHeader + kPayload)});
  for (const Code& code : codes) {
    fatbin.put(FatbinEntryHeader{code.kind, 0x101, kHeader, kPayload, 0, 0, 0, code.architecture});
    fatbin.put(std::array<std::uint64_t, 5>{0, code.flags, 0, 0, code.architecture});
  }
  return fatbin;
}

// Empty if the fatbin is sent as it is.
std::string kept(const Buffer& fatbin, std::initializer_list<Target> targets) {
  const Buffer narrowed = narrow_fatbin(fatbin.bytes(), targets);
  if (narrowed.empty()) return "";
  EXPECT_TRUE(is_whole_image(narrowed.bytes()));
  std::string names;
  for (const FatbinEntry& entry : fatbin_entries(narrowed.bytes())) {
    const auto payload = Reader(entry.bytes.last(8)).get<std::uint64_t>();
    names += text(names.empty() ? "" : " ", entry.header.kind == kPtx ? "ptx" : "sm", payload);
  }
  return names;
}

TEST(NarrowFatbin, KeepsWhatTheDriverMightChoose) {
  const Buffer fatbin =
      fatbin_of({{kElf, 75}, {kElf, 80}, {kElf, 86}, {kElf, 90}, {kPtx, 90}, {kPtx, 120}});
  EXPECT_EQ(kept(fatbin, {{90, false}}), "sm90");
  EXPECT_EQ(kept(fatbin, {{80, false}}), "sm80");
  EXPECT_EQ(kept(fatbin, {{89, false}}), "sm80 sm86");
  EXPECT_EQ(kept(fatbin, {{100, false}}), "ptx90");
  EXPECT_EQ(kept(fatbin, {{75, false}, {120, false}}), "sm75 ptx90 ptx120");
  EXPECT_EQ(kept(fatbin, {{89, true}}), "ptx90 ptx120");
}

TEST(NarrowFatbin, CodeForOneChipDoesNotStandForItsSuccessors) {
  const Buffer fatbin = fatbin_of({{kElf, 90}, {kElf, 100, kSpecific}, {kPtx, 90}});
  EXPECT_EQ(kept(fatbin, {{100, false}}), "sm100");
  EXPECT_EQ(kept(fatbin, {{103, false}}), "sm100 ptx90");
}

TEST(NarrowFatbin, WhenUnsureTheDriverGetsEverything) {
  const Buffer fatbin = fatbin_of({{kElf, 80}, {kElf, 90}});
  EXPECT_EQ(kept(fatbin, {{75, false}}), "");
  EXPECT_EQ(kept(fatbin, {}), "");
  EXPECT_EQ(
      kept(fatbin_of({{kElf, 80}, {kElf, 90}, {FatbinEntryHeader::Kind{8}, 90}}), {{90, false}}),
      "");
  const std::array<Target, 1> targets{{{80, false}}};
  EXPECT_TRUE(narrow_fatbin(fatbin.bytes().first(fatbin.size() - 1), targets).empty());
}

}  // namespace
}  // namespace rgpu::shim
