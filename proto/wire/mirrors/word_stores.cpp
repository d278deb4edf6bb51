#include "proto/wire/mirrors/word_stores.hpp"

#include <x86intrin.h>

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <utility>
#include <vector>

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
  constexpr std::size_t kTrials = 7;
  constexpr std::uint64_t kCyclesToTakeItBack = 2000;
  struct Line {
    std::uint64_t* word;
    std::array<std::uint64_t, kTrials> times{};
  };
  std::map<std::uintptr_t, Line> lines;
  for (const WordChange& change : changes) lines.emplace(line_of(change), Line{change.word});
  if (lines.size() == 1) return;

  for (auto& [place, line] : lines) take_line(line.word);
  for (std::size_t i = 0; i < kTrials; ++i) {
    for (const std::uint64_t began = __rdtsc(); __rdtsc() - began < kCyclesToTakeItBack;)
      _mm_pause();
    for (auto& [place, line] : lines) line.times[i] = take_line(line.word);
  }
  for (auto& [place, line] : lines) std::ranges::sort(line.times);
  std::ranges::stable_sort(changes, {}, [&](const WordChange& change) {
    return lines.at(line_of(change)).times[kTrials / 2];
  });
}

// As many changed bytes as one instruction can store.
struct PlainStore {
  std::uintptr_t address;
  std::uint64_t value;
  int size;
};

std::vector<PlainStore> plain_stores_for(std::span<const WordChange> changes) {
  std::vector<PlainStore> pieces;
  for (const WordChange& change : changes) {
    for (std::uint64_t mask = change.mask; mask != 0;) {
      const int shift = std::countr_zero(mask);
      const auto bits = std::bit_floor(static_cast<unsigned>(std::countr_one(mask >> shift)));
      pieces.push_back({reinterpret_cast<std::uintptr_t>(change.word) + shift / 8,
                        change.value >> shift, static_cast<int>(bits / 8)});
      for (unsigned left = bits; left != 0; --left) mask &= mask - 1;
    }
  }
  return pieces;
}

// The loop is short, because an interrupt within it lets a reader in.
RGPU_UNWATCHED_STORE void run_stores(const PlainStore* piece, const PlainStore* end) {
  for (; piece != end; ++piece) {
    void* place = reinterpret_cast<void*>(piece->address);
    if (piece->size == 4) {
      __builtin_memcpy(place, &piece->value, 4);
    } else if (piece->size == 1) {
      __builtin_memcpy(place, &piece->value, 1);
    } else if (piece->size == 8) {
      __builtin_memcpy(place, &piece->value, 8);
    } else {
      __builtin_memcpy(place, &piece->value, 2);
    }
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
// word keeps a cold branch from parting them.
void store_in_one_burst(std::span<WordChange> changes) {
  if (changes.empty()) return;
  if (changes.size() == 1) return store(changes.front());
  put_polled_lines_last(changes);
  CacheLine scratch;
  const std::vector<PlainStore> pieces = plain_stores_for(changes);
  std::vector<PlainStore> rehearsal = pieces;
  for (PlainStore& piece : rehearsal)
    piece.address = reinterpret_cast<std::uintptr_t>(&scratch.word);
  for (const std::vector<PlainStore>* list : {&std::as_const(rehearsal), &pieces}) {
    _mm_clflush(&scratch);
    _mm_mfence();
    for (const WordChange& change : changes) store({change.word, 0, 0});
    *static_cast<volatile std::uint64_t*>(&scratch.word) = 0;
    run_stores(list->data(), list->data() + list->size());
  }
}

}  // namespace rgpu
