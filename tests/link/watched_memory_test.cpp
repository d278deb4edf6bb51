#include "proto/link/verbs/watched_memory.hpp"

#include <gtest/gtest.h>
#include <linux/userfaultfd.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "proto/base/fd.hpp"
#include "proto/base/mapping.hpp"

namespace rgpu::verbs {
namespace {

class Watched : public ::testing::Test {
 protected:
  void map_anew(std::size_t first_page, std::size_t pages) {
    ASSERT_NE(mmap(memory_.data() + first_page * kPageBytes, pages * kPageBytes,
                   PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
              MAP_FAILED);
  }

  void SetUp() override {
    if (!Fd(static_cast<int>(syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY))))
      GTEST_SKIP() << "this process may have no userfaultfd";
    std::memset(memory_.data(), 1, memory_.size());
    ASSERT_TRUE(watched_ && watched_->intact());
  }

  // Sanitizers turn the C library's mlock into nothing.
  void lock_all() { syscall(SYS_mlock, memory_.data(), memory_.size()); }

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

TEST_F(Watched, ANewMappingThatIsLockedIsSeen) {
  map_anew(0, 8);
  lock_all();
  EXPECT_FALSE(watched_->intact());
}

TEST_F(Watched, APageThatIsDiscardedIsSeen) {
  syscall(SYS_munlock, memory_.data(), memory_.size());
  ASSERT_EQ(madvise(memory_.data() + 3 * kPageBytes, kPageBytes, MADV_DONTNEED), 0);
  lock_all();
  EXPECT_FALSE(watched_->intact());
}

TEST_F(Watched, PagesThatAreMovedAwayAreSeen) {
  const Mapping elsewhere = Mapping::anonymous(kPageBytes);
  ASSERT_NE(syscall(SYS_mremap, memory_.data() + 3 * kPageBytes, kPageBytes, kPageBytes,
                    MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP, elsewhere.data()),
            -1);
  EXPECT_FALSE(watched_->intact());
}

TEST_F(Watched, ASystemVSegmentInItsPlaceIsSeen) {
  const int segment = shmget(IPC_PRIVATE, memory_.size(), 0600);
  const void* attached = shmat(segment, memory_.data(), SHM_REMAP);
  shmctl(segment, IPC_RMID, nullptr);
  ASSERT_EQ(attached, memory_.data());
  lock_all();
  EXPECT_FALSE(watched_->intact());
}

TEST_F(Watched, WhatAForkedChildUnmapsChangesNothing) {
  const pid_t child = fork();
  if (child == 0) _exit(munmap(memory_.data(), memory_.size()));
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(watched_->intact());
}

TEST_F(Watched, AFileCannotBeWatched) {
  const Fd file(memfd_create("watched", MFD_CLOEXEC));
  ASSERT_EQ(ftruncate(file.get(), kPageBytes), 0);
  EXPECT_EQ(WatchedMemory::watch(Mapping::shared(file.get(), 0, kPageBytes).bytes()), nullptr);
}

TEST_F(Watched, APageIsWatchedOnlyOnceAtATime) {
  EXPECT_EQ(WatchedMemory::watch(part_), nullptr);
  watched_.reset();
  EXPECT_NE(WatchedMemory::watch(part_), nullptr);
}

}  // namespace
}  // namespace rgpu::verbs
