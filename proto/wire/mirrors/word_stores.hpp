// Stores into memory that a thread or a kernel may be polling, and whose other bytes it may write.
#pragma once

#include <cstdint>
#include <span>

namespace rgpu {

// The changed bytes of one aligned word.
struct WordChange {
  std::uint64_t* word;
  std::uint64_t mask;
  std::uint64_t value;
};

// In one step, so that no reader sees half of it.
void store(const WordChange& change);

// For a few words of which any may be a flag for the others. Those that another thread is polling
// go last.
void store_in_one_burst(std::span<WordChange> changes);

}  // namespace rgpu
