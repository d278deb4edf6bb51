#include "proto/link/verbs/watched_memory.hpp"

#include <gtest/gtest.h>

#include "proto/mapping.hpp"

namespace rgpu::verbs {
namespace {

class Watched : public ::testing::Test {
 protected:
  void map_anew(std::size_t first_page, std::size_t pages) {
    ASSERT_NE(mmap(memory_.data() + first_page * kPageBytes, pages * kPageBytes,
                   PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
              MAP_FAILED);
  }

  void SetUp() override { ASSERT_TRUE(watched_ && watched_->intact()); }

  Mapping memory_ = Mapping::anonymous(8 * kPageBytes);
  Bytes part_ = memory_.bytes().subspan(kPageBytes + 100, 5 * kPageBytes);
  std::unique_ptr<WatchedMemory> watched_ = WatchedMemory::watch(part_);
};

TEST_F(Watched, WritesAndNeighboursChangeNothing) {
  std::memset(memory_.data(), 1, memory_.size());
  map_anew(0, 1);
  map_anew(7, 1);
  EXPECT_TRUE(watched_->intact());
}

TEST_F(Watched, ANewMappingOfAllIsSeen) {
  map_anew(0, 8);
  EXPECT_FALSE(watched_->intact());
}

TEST_F(Watched, ANewMappingOfOnePageIsSeen) {
  map_anew(3, 1);
  EXPECT_FALSE(watched_->intact());
}

TEST_F(Watched, AHoleIsSeen) {
  munmap(memory_.data() + 6 * kPageBytes, kPageBytes);
  EXPECT_FALSE(watched_->intact());
  map_anew(6, 1);
}

TEST_F(Watched, LockedMemoryCannotBeWatchedUntilItIsUnlocked) {
  EXPECT_EQ(WatchedMemory::watch(part_), nullptr);
  watched_.reset();
  EXPECT_NE(WatchedMemory::watch(part_), nullptr);
}

}  // namespace
}  // namespace rgpu::verbs
