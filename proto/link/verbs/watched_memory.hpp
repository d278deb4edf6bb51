// Tells whether memory of the program's is still what it was. A registration holds on to pages, not
// addresses, so after an munmap or a new mmap it would move the wrong bytes.
//
// The memory is locked, as the driver would lock it, and no new mapping is. So it is unchanged for
// as long as it is one mapping, and locked.
#pragma once

#include <memory>

#include "proto/codec.hpp"

namespace rgpu::verbs {

class WatchedMemory {
 public:
  // Null if it cannot be watched: it is locked already, cannot be locked, or is several mappings.
  static std::unique_ptr<WatchedMemory> watch(Bytes memory);

  WatchedMemory(void* first_page, std::size_t size) : first_page_(first_page), size_(size) {}
  WatchedMemory(const WatchedMemory&) = delete;
  ~WatchedMemory();

  // Two system calls.
  bool intact() const;

 private:
  void* first_page_;
  std::size_t size_;
};

}  // namespace rgpu::verbs
