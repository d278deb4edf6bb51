#include "proto/wire/mirrors/snapshot.hpp"

#include <algorithm>

namespace rgpu {
namespace {

constexpr int kMostPasses = 4;

// Changes that are closer than this form one run, and a run that is no longer is a short one.
constexpr std::uint64_t kCacheLine = 64;

// With its stores a few nanoseconds apart, a burst this long is over within a reader's cache miss
// or two.
constexpr std::size_t kLongestBurst = 64;

constexpr std::uint64_t word_floor(std::uint64_t address) {
  return address / SyncedCopy::kWord * SyncedCopy::kWord;
}

void add_pages(const SyncedCopy::Differences& pages, SyncedCopy::Differences& sums) {
  for (const auto& [address, page] : pages) {
    SyncedCopy::Page& sum = sums[address];
    std::ranges::transform(page, sum, sum.begin(), std::bit_xor());
  }
}

}  // namespace

Snapshot::Snapshot(SyncedCopy& synced, std::span<const Part> parts, const Select& select) {
  if (parts.empty()) return;
  auto pass = [&](SyncedCopy::Differences& found) {
    bool any = false;
    std::size_t at = 0;
    const Read read = [&](Bytes piece) {
      const std::uint64_t address = parts[at].address + (piece.data() - parts[at].memory.data());
      any = synced.collect(address, piece, found) || any;
    };
    for (; at < parts.size(); ++at) {
      if (select) {
        select(at, &found == &changes_, read);
      } else {
        read(parts[at].memory);
      }
    }
    return any;
  };
  if (!pass(changes_)) return;
  SyncedCopy::Differences later;
  SyncedCopy::Differences last;
  for (int passes = 1; passes < kMostPasses; ++passes) {
    last.clear();
    if (!pass(last)) break;
    add_pages(last, later);
  }
  add_pages(later, changes_);

  // If the writer has not paused, what may be a flag keeps an earlier value, whose data a later
  // pass has seen. A flag below its data needs no such care, as it is read first.
  const std::vector<Run> found = runs(parts);
  for (const Run& run : last.empty() ? std::span<const Run>() : found) {
    if (run.end - run.start <= kCacheLine) {
      hold_back(synced, run, later);
      continue;
    }
    for (auto flag = synced.flags().lower_bound(word_floor(run.start));
         flag != synced.flags().end() && *flag < run.end; ++flag) {
      hold_back(synced, {std::max(*flag, run.start), std::min(*flag + SyncedCopy::kWord, run.end)},
                later);
    }
    const Run top{word_floor(run.end - 1), run.end};
    if (!synced.flags().contains(top.start)) hold_back(synced, top, last);
  }
  order(found, synced.flags());
}

// None spans two parts, as a change must lie within one mirror.
std::vector<Snapshot::Run> Snapshot::runs(std::span<const Part> parts) const {
  std::vector<Run> found;
  for (const Part& part : parts) {
    const std::uint64_t end = part.address + part.memory.size();
    const std::size_t earlier = found.size();
    for (auto page = changes_.lower_bound(page_floor(part.address));
         page != changes_.end() && page->first < end; ++page) {
      const std::uint64_t stop = std::min(end, page->first + kPageBytes);
      for (std::uint64_t at = word_floor(std::max(part.address, page->first)); at < stop;
           at += SyncedCopy::kWord) {
        std::uint64_t word = 0;
        std::memcpy(&word, &page->second[at % kPageBytes], sizeof word);
        if (word == 0) continue;
        if (found.size() == earlier || at >= found.back().end + kCacheLine)
          found.push_back({std::max(at, part.address), 0});
        found.back().end = std::min(at + SyncedCopy::kWord, end);
      }
    }
  }
  return found;
}

void Snapshot::hold_back(SyncedCopy& synced, const Run& run, const SyncedCopy::Differences& later) {
  for (std::uint64_t at = run.start; at < run.end; ++at) {
    const auto page = later.find(page_floor(at));
    if (page == later.end()) continue;
    const std::byte& difference = page->second[at % kPageBytes];
    synced.apply({at, 1}, {&difference, 1}, nullptr);
    changes_[page->first][at % kPageBytes] ^= difference;
  }
}

void Snapshot::order(const std::vector<Run>& runs, const std::set<std::uint64_t>& flags) {
  // Adds all of the run but its known flags.
  auto add = [&](std::vector<Run>& list, Run run) {
    for (auto flag = flags.lower_bound(word_floor(run.start));
         flag != flags.end() && *flag < run.end; ++flag) {
      if (run.start < *flag) list.push_back({run.start, *flag, run.gap});
      flags_.push_back({std::max(run.start, *flag), std::min(run.end, *flag + SyncedCopy::kWord)});
      run.start = flags_.back().end;
    }
    if (run.start < run.end) list.push_back(run);
  };
  for (std::size_t i = 0; i < runs.size(); ++i) {
    const auto [start, end, unused] = runs[i];
    const std::uint64_t before = i != 0 ? start - runs[i - 1].end : UINT64_MAX;
    const std::uint64_t after = i + 1 != runs.size() ? runs[i + 1].start - end : UINT64_MAX;
    if (end - start <= kCacheLine) {
      add(burst_, {start, end, std::max(before, after)});
      continue;
    }
    const Run inside{word_floor(start) + SyncedCopy::kWord, word_floor(end - 1)};
    add(bulk_, inside);
    add(burst_, {start, inside.start, before});
    add(burst_, {inside.end, end, after});
  }
  // An array of flags is shorter than its data, and a lone flag lies further off than a scattered
  // value.
  std::ranges::stable_sort(bulk_, std::greater(),
                           [](const Run& run) { return run.end - run.start; });
  std::ranges::stable_sort(burst_, {}, &Run::gap);
  const auto kept =
      burst_.end() - static_cast<std::ptrdiff_t>(std::min(burst_.size(), kLongestBurst));
  bulk_.insert(bulk_.end(), burst_.begin(), kept);
  burst_.erase(burst_.begin(), kept);
}

// From its last page to its first: a reader of many records starts with the first.
void Snapshot::put_run(const Run& run, Buffer& body, const SyncedCopy::Send& send_full) const {
  for (std::uint64_t end = run.end; end > run.start;) {
    const std::uint64_t start = std::max(run.start, page_floor(end - 1));
    const Bytes page = changes_.at(page_floor(start));
    SyncedCopy::put(start, page.subspan(start % kPageBytes, end - start), body, send_full);
    end = start;
  }
}

void Snapshot::put(Buffer& body, const SyncedCopy::Send& send_full) const {
  for (const Run& run : bulk_) put_run(run, body, send_full);
  if (!burst_.empty()) {
    // The burst stays in one frame.
    constexpr std::size_t kRoom =
        2 * kPageBytes + kLongestBurst * (kCacheLine + 2 * sizeof(Change));
    if (body.size() + kRoom > kMaxBody) {
      send_full(body);
      body = {};
    }
    body.put(Change{});
    for (const Run& run : burst_) put_run(run, body, send_full);
    body.put(Change{});
  }
  for (const Run& run : flags_) put_run(run, body, send_full);
}

}  // namespace rgpu
