#include "proto/link/backlog.hpp"

#include <gtest/gtest.h>

#include "tests/link/links.hpp"

namespace rgpu::testing {
namespace {

constexpr std::size_t kBlock = Backlog::kBlockBytes;

TEST(Backlog, KeepsItsBytesInOrderAsTheFrontGoes) {
  for (const std::size_t size : {std::size_t{100}, kBlock / 3, kBlock, 2 * kBlock + 1}) {
    const std::uint64_t frames = size == 100 ? 1000 : 40;
    const std::vector<std::byte> all = pattern(frames * size);
    Backlog backlog;
    for (std::uint64_t frame = 0; frame < frames; ++frame) {
      const Bytes part = Bytes(all).subspan(size * frame, size);
      backlog.add(frame + 1, {part.first(30)}, part.subspan(30),
                  frame % 3 == 2 ? stable_without_owning(part) : StableBuffer());
      backlog.drop_up_to(frame % 11 == 10 ? frame + 1 : frame - std::min<std::uint64_t>(frame, 4));
      for (std::uint64_t at = backlog.end() - backlog.size(); at < backlog.end();) {
        const Bytes piece = backlog.at(at);
        ASSERT_TRUE(as_text(piece) == as_text(Bytes(all).subspan(at, piece.size()))) << at;
        at += piece.size();
      }
    }
    EXPECT_EQ(backlog.size(), 5 * size);
    EXPECT_THROW(backlog.at(backlog.end() - 5 * size - 1), ProtocolError);
  }
}

TEST(Backlog, NeedsNoMoreRoomThanWhatIsUnacknowledged) {
  const std::vector<std::byte> block = pattern(kBlock);
  Backlog backlog;
  for (std::uint64_t frame = 1; frame <= 200; ++frame) {
    backlog.add(frame, {}, block, {});
    if (frame > 10) backlog.drop_up_to(frame - 10);
  }
  backlog.drop_up_to(200);
  EXPECT_EQ(backlog.spare_blocks(), 11);
}

TEST(Backlog, GivesBackTheRoomThatItNoLongerUses) {
  Backlog backlog;
  std::uint64_t frame = 0;
  auto spare_after = [&](std::size_t blocks) {
    backlog.add(++frame, {}, pattern(blocks * kBlock), {});
    backlog.drop_up_to(frame);
    backlog.trim();
    return backlog.spare_blocks();
  };
  EXPECT_EQ(spare_after(20), 20);
  EXPECT_EQ(spare_after(20), 20);
  EXPECT_EQ(spare_after(3), 3);
  EXPECT_EQ(spare_after(0), 0);
}

}  // namespace
}  // namespace rgpu::testing
