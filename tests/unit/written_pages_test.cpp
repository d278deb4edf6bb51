#include "client/memory/mirroring/written_pages.hpp"

#include <gtest/gtest.h>
#include <linux/io_uring.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <cstring>

#include "proto/base/mapping.hpp"

namespace rgpu::client {
namespace {

class TrackedMemory : public testing::Test {
 protected:
  static constexpr std::size_t kSize = 8 << 20;
  using Pieces = std::vector<std::pair<std::size_t, std::size_t>>;  // offsets and sizes

  void SetUp() override {
    if (!tracker.works())
      GTEST_SKIP() << "this kernel or seccomp profile cannot list written pages";
    memory.advise(MADV_HUGEPAGE);
    std::memset(memory.data(), 1, kSize);
  }

  Pieces take(Bytes part) {
    Pieces pieces;
    written.list(part, true, [&](Bytes piece) {
      pieces.emplace_back(piece.data() - memory.data(), piece.size());
    });
    return pieces;
  }
  Pieces take() { return take(memory.bytes()); }

  void write_page(std::size_t page) const { memory.data()[page * kPageBytes] = std::byte{2}; }

  const Pieces all{{0, kSize}};
  Mapping memory = Mapping::anonymous(kSize);
  PageTracker tracker;
  WrittenPages written{tracker, memory.bytes()};
};

TEST_F(TrackedMemory, OnlyWrittenPagesAreListed) {
  EXPECT_EQ(take(), all);
  EXPECT_EQ(take(), Pieces());
  for (const std::size_t page : {3, 4, 1000}) write_page(page);
  EXPECT_EQ(take(), (Pieces{{3 * kPageBytes, 2 * kPageBytes}, {1000 * kPageBytes, kPageBytes}}));
}

TEST_F(TrackedMemory, AFewPagesAreNotListedForEver) {
  take();
  write_page(3);
  for (int i = 0; i < 1000; ++i) take();
  EXPECT_EQ(take(), Pieces());
}

TEST_F(TrackedMemory, TakingAPartLeavesThePagesAtItsEndsListed) {
  take(memory.bytes().subspan(100, kSize - 200));
  EXPECT_EQ(take(), (Pieces{{0, kPageBytes}, {kSize - kPageBytes, kPageBytes}}));
}

TEST_F(TrackedMemory, AListingFindsWhatIsWrittenAheadOfIt) {
  take();
  write_page(3);
  std::vector<std::size_t> pages;
  written.list(memory.bytes(), true, [&](Bytes piece) {
    pages.push_back((piece.data() - memory.data()) / kPageBytes);
    write_page(9);
  });
  EXPECT_EQ(pages, (std::vector<std::size_t>{3, 9}));
}

TEST_F(TrackedMemory, MemoryThatIsMappedAnewIsListedWhole) {
  take();
  ASSERT_NE(mmap(memory.data(), kSize, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
            MAP_FAILED);
  EXPECT_EQ(take(), all);
  EXPECT_FALSE(written.are_tracked());
}

TEST_F(TrackedMemory, PagesThatArePinnedForADeviceEndTheTracking) {
  take();
  io_uring_params parameters{};
  const Fd ring(static_cast<int>(syscall(SYS_io_uring_setup, 1, &parameters)));
  const iovec buffer{memory.data(), 1 << 20};
  if (syscall(SYS_io_uring_register, ring.get(), IORING_REGISTER_BUFFERS, &buffer, 1) != 0)
    GTEST_SKIP() << "this process may not register a buffer with io_uring";
  EXPECT_NE(take(), Pieces());
  EXPECT_EQ(take(), all);
}

TEST_F(TrackedMemory, AFileForDirectIoEndsTheTracking) {
  const Fd file(open("/proc/self/exe", O_RDONLY | O_DIRECT));
  if (!file) GTEST_SKIP() << "this file system has no direct I/O";
  take();
  EXPECT_EQ(take(), all);
}

}  // namespace
}  // namespace rgpu::client
