// Lists the pages that the process has written, so that the others need no comparing. From Linux
// 6.7 on, a userfaultfd can write-protect pages asynchronously: the kernel itself lifts the
// protection at the first write, also within a system call, and PAGEMAP_SCAN lists where it has.
//
// A listed page may be unchanged. Where pages cannot be tracked, all are listed. One thread at a
// time may use a tracker and its pages, and a forked child must not.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "proto/base/fd.hpp"
#include "proto/wire/codec.hpp"

namespace rgpu::client {

class PageTracker {
 public:
  PageTracker();

  // False without the kernel's support, and once the process may have a device write its memory.
  bool works() const { return static_cast<bool>(faults_); }

 private:
  friend class WrittenPages;

  // Whole pages.
  struct Run {
    std::uint64_t start;
    std::uint64_t end;
  };

  bool add(Run pages);
  void remove(Run pages);

  // The first written ones, which are none if start is end.
  std::optional<Run> first_written(Run pages) const;

  void protect(const std::vector<Run>& runs);

  Fd faults_;
  Fd pagemap_;
  std::size_t ranges_ = 0;
  std::size_t open_files_ = 0;  // at the last protect()
};

class WrittenPages {
 public:
  // Less is quicker to compare than to ask about.
  static constexpr std::size_t kLeastBytes = 64 << 10;

  // The memory must be private and anonymous. At first, all that was ever touched is listed.
  WrittenPages(PageTracker& tracker, Bytes memory);
  WrittenPages(const WrittenPages&) = delete;
  ~WrittenPages();

  bool are_tracked() const { return is_added_ && !has_failed_ && tracker_.works(); }

  // Visits the written pieces of a part of the memory, in order. A page that is written during a
  // visit is still found if it lies ahead, just as when the whole part is read in order.
  //
  // With `may_protect`, the caller must read all the pieces, since they may not be listed again
  // until they are written again.
  void list(Bytes part, bool may_protect, const std::function<void(Bytes)>& visit);

 private:
  using Run = PageTracker::Run;
  using VisitRun = std::function<void(Run)>;

  void scan(Run rest, const VisitRun& visit);
  void scan_and_protect(Run rest, const VisitRun& visit);

  PageTracker& tracker_;
  const Run pages_;
  const bool is_added_;
  bool has_failed_ = false;
  std::size_t listed_bytes_ = 0;  // since pages were last protected
};

}  // namespace rgpu::client
