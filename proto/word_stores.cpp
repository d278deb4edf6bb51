#include "proto/word_stores.hpp"

#include <x86intrin.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <map>

// The program's threads and kernels use these words too.
#define RGPU_UNWATCHED_STORE __attribute__((no_sanitize("address", "thread"), noinline))

namespace rgpu {
namespace {

struct alignas(64) CacheLine {
  std::uint64_t word = 0;
};

std::uintptr_t line_of(const WordChange& change) {
  return reinterpret_cast<std::uintptr_t>(change.word) / sizeof(CacheLine);
}

// A store of nothing, which brings the word's line into this core's cache. Returns how long it
// took.
std::uint64_t take_line(std::uint64_t* word) {
  _mm_lfence();
  const std::uint64_t began = __rdtsc();
  _mm_lfence();
  store({word, 0, 0});
  _mm_lfence();
  return __rdtsc() - began;
}

// A thread that polls a line takes it back at once, so that taking it again is slow.
void put_polled_lines_last(std::span<WordChange> changes) {
  constexpr int kTrials = 5;
  constexpr std::uint64_t kCyclesToTakeItBack = 2000;
  constexpr std::uint64_t kCyclesOfAMiss = 40;
  struct Line {
    std::uint64_t* word;
    int misses = 0;
  };
  std::map<std::uintptr_t, Line> lines;
  for (const WordChange& change : changes) lines.emplace(line_of(change), Line{change.word});
  if (lines.size() == 1) return;

  CacheLine unshared;
  std::uint64_t hit = UINT64_MAX;
  for (int i = 0; i < kTrials; ++i) hit = std::min(hit, take_line(&unshared.word));
  for (int i = 0; i < kTrials; ++i) {
    for (auto& [place, line] : lines) take_line(line.word);
    for (const std::uint64_t began = __rdtsc(); __rdtsc() - began < kCyclesToTakeItBack;)
      _mm_pause();
    for (auto& [place, line] : lines) line.misses += take_line(line.word) > hit + kCyclesOfAMiss;
  }
  std::ranges::stable_partition(changes, [&](const WordChange& change) {
    return lines.at(line_of(change)).misses <= kTrials / 2;
  });
}

template <class Piece>
RGPU_UNWATCHED_STORE bool store_if_whole(const WordChange& change) {
  const auto shift = static_cast<unsigned>(std::countr_zero(change.mask));
  if (change.mask >> shift != std::numeric_limits<Piece>::max()) return false;
  const auto piece = static_cast<Piece>(change.value >> shift);
  __builtin_memcpy(reinterpret_cast<char*>(change.word) + shift / 8, &piece, sizeof piece);
  return true;
}

void store_plainly(const WordChange& change) {
  if (store_if_whole<std::uint32_t>(change) || store_if_whole<std::uint8_t>(change) ||
      store_if_whole<std::uint64_t>(change) || store_if_whole<std::uint16_t>(change)) {
    return;
  }
  for (unsigned shift = 0; shift < 64; shift += 8) {
    const std::uint64_t byte = change.mask & std::uint64_t{0xFF} << shift;
    if (byte != 0) store_if_whole<std::uint8_t>({change.word, byte, change.value});
  }
}

}  // namespace

RGPU_UNWATCHED_STORE void store(const WordChange& change) {
  std::uint64_t old = __atomic_load_n(change.word, __ATOMIC_RELAXED);
  while (!__atomic_compare_exchange_n(change.word, &old,
                                      (old & ~change.mask) | (change.value & change.mask), true,
                                      __ATOMIC_RELEASE, __ATOMIC_RELAXED)) {
  }
}

// Plain stores queue behind one that misses the cache, and then land in consecutive cycles. An
// atomic one would let a reader of the same line in before the next. A rehearsal on the scratch
// word, through the very same instructions, keeps a cold branch from parting them.
void store_in_one_burst(std::span<WordChange> changes) {
  if (changes.empty()) return;
  if (changes.size() == 1) return store(changes.front());
  put_polled_lines_last(changes);
  CacheLine scratch;
  for (const volatile std::uintptr_t unseen : {std::uintptr_t{0}, UINTPTR_MAX}) {
    const std::uintptr_t is_real = unseen;
    _mm_clflush(&scratch);
    _mm_mfence();
    for (const WordChange& change : changes) store({change.word, 0, 0});
    *static_cast<volatile std::uint64_t*>(&scratch.word) = 0;
    for (const WordChange& change : changes) {
      const std::uintptr_t place = (reinterpret_cast<std::uintptr_t>(change.word) & is_real) |
                                   (reinterpret_cast<std::uintptr_t>(&scratch.word) & ~is_real);
      store_plainly({reinterpret_cast<std::uint64_t*>(place), change.mask, change.value});
    }
  }
}

}  // namespace rgpu
