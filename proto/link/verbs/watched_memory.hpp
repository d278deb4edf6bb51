// Tells whether memory of the program's still has the pages that it had. A registration holds on to
// pages, not addresses, so after an munmap, a new mmap or MADV_DONTNEED it would move the wrong
// bytes.
//
// The kernel reports those to a userfaultfd, as it does for the registration caches of MPI
// libraries. No page is protected, so the program meets no fault.
#pragma once

#include <memory>

#include "proto/wire/codec.hpp"

namespace rgpu::verbs {

class WatchedMemory {
 public:
  // Null if a change could go unseen: the process may have no userfaultfd, the memory is not one
  // private anonymous mapping, or one of its pages is watched already.
  static std::unique_ptr<WatchedMemory> watch(Bytes memory);

  WatchedMemory(const WatchedMemory&) = delete;
  ~WatchedMemory();

  // For memory whose pages are there, as registered ones are. Two system calls.
  bool intact() const;

 private:
  class Monitor;

  WatchedMemory(Monitor& monitor, std::uint64_t start, std::uint64_t end)
      : monitor_(monitor), start_(start), end_(end) {}

  Monitor& monitor_;
  const std::uint64_t start_;
  const std::uint64_t end_;
  bool is_listed_ = false;

  // Under the monitor's lock.
  WatchedMemory* next_ = nullptr;
  mutable bool has_changed_ = false;
};

}  // namespace rgpu::verbs
