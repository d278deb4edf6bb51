#include "proto/wire/mirrors/changes.hpp"

#include <algorithm>

// The program's threads and kernels use the bytes beside those that are agreed on, and padding.
#define RGPU_UNWATCHED __attribute__((no_sanitize("address", "thread"), noinline))

namespace rgpu {
namespace {

using Wide [[gnu::vector_size(16), gnu::aligned(1), gnu::may_alias]] = std::uint64_t;
using WideBytes [[gnu::vector_size(16), gnu::aligned(1), gnu::may_alias]] = signed char;

constexpr std::array<std::byte, kPageBytes> kZeros{};

constexpr std::uint64_t kDormancySign = std::uint64_t{1} << 63;
constexpr std::uint64_t kGoesDormant = std::uint64_t{1} << 62;

RGPU_UNWATCHED bool differs(const std::byte* memory, const std::byte* synced, std::size_t size) {
  Wide any{};
  std::size_t i = 0;
  for (; i + sizeof any <= size; i += sizeof any) {
    any |= *reinterpret_cast<const Wide*>(memory + i) ^ *reinterpret_cast<const Wide*>(synced + i);
  }
  for (; i < size; ++i) any[0] |= static_cast<unsigned>(memory[i] ^ synced[i]);
  return (any[0] | any[1]) != 0;
}

// Reads each byte of the memory once.
RGPU_UNWATCHED void take_difference(const std::byte* memory, std::byte* synced, std::size_t size,
                                    std::byte* difference) {
  std::size_t i = 0;
  for (; i + sizeof(Wide) <= size; i += sizeof(Wide)) {
    const Wide now = *reinterpret_cast<const volatile Wide*>(memory + i);
    *reinterpret_cast<Wide*>(difference + i) = now ^ *reinterpret_cast<Wide*>(synced + i);
    *reinterpret_cast<Wide*>(synced + i) = now;
  }
  for (; i < size; ++i) {
    const std::byte now = *static_cast<const volatile std::byte*>(memory + i);
    difference[i] = now ^ synced[i];
    synced[i] = now;
  }
}

// Gives the last synced copy as much of the difference as falls into the word at `memory`, and
// drops that.
WordChange take_word(Bytes& difference, std::byte*& synced, std::byte*& memory) {
  const std::size_t offset = reinterpret_cast<std::uintptr_t>(memory) % SyncedCopy::kWord;
  const std::size_t size = std::min(SyncedCopy::kWord - offset, difference.size());
  WordChange change{reinterpret_cast<std::uint64_t*>(memory - offset), 0, 0};
  for (std::size_t i = 0; i < size; ++i) {
    synced[i] ^= difference[i];
    change.value |= std::to_integer<std::uint64_t>(synced[i]) << 8 * (offset + i);
    change.mask |= std::uint64_t{difference[i] != std::byte{} ? 0xFFU : 0U} << 8 * (offset + i);
  }
  difference = difference.subspan(size);
  synced += size;
  memory += size;
  return change;
}

RGPU_UNWATCHED void give_difference(Bytes difference, std::byte* synced, std::byte* memory) {
  while (!difference.empty()) {
    if (difference.size() < sizeof(Wide) ||
        reinterpret_cast<std::uintptr_t>(memory) % sizeof(Wide) != 0) {
      if (const WordChange change = take_word(difference, synced, memory); change.mask != 0)
        store(change);
      continue;
    }
    const Wide mask = Wide(*reinterpret_cast<const WideBytes*>(difference.data()) != 0);
    const Wide value = *reinterpret_cast<Wide*>(synced) ^=
        *reinterpret_cast<const Wide*>(difference.data());
    auto* words = reinterpret_cast<std::uint64_t*>(memory);
    for (int i = 0; i < 2; ++i) {
      if (mask[i] == UINT64_MAX) {
        __atomic_store_n(words + i, value[i], __ATOMIC_RELEASE);
      } else if (mask[i] != 0) {
        store({words + i, mask[i], value[i]});
      }
    }
    difference = difference.subspan(sizeof(Wide));
    synced += sizeof(Wide);
    memory += sizeof(Wide);
  }
}

void add_difference(Bytes difference, std::byte* sum) {
  std::ranges::transform(difference, std::span(sum, difference.size()), sum, std::bit_xor());
}

template <class Visit>
void for_each_page(std::uint64_t address, std::uint64_t size, Visit visit) {
  for (std::uint64_t next = address, end = address + size; next < end;) {
    const std::uint64_t stop = std::min(end, page_floor(next) + kPageBytes);
    visit(next, stop - next);
    next = stop;
  }
}

}  // namespace

std::byte* SyncedCopy::at(std::uint64_t address) {
  std::unique_ptr<Page>& page = pages_[page_floor(address)];
  if (!page) page = std::make_unique<Page>();
  return page->data() + address % kPageBytes;
}

template <class Visit>
void SyncedCopy::for_each_difference(std::uint64_t address, Bytes memory, Visit visit) {
  for_each_page(address, memory.size(), [&](std::uint64_t start, std::size_t size) {
    const std::byte* now = memory.data() + (start - address);
    const auto page = pages_.find(page_floor(start));
    const std::byte* synced = page != pages_.end() ? page->second->data() : kZeros.data();
    if (!differs(now, synced + start % kPageBytes, size)) return;
    Page difference;
    take_difference(now, at(start), size, difference.data());
    visit(start, Bytes(difference).first(size));
  });
}

void SyncedCopy::compare(std::uint64_t address, Bytes memory, Buffer& body, const Send& send_full) {
  for_each_difference(address, memory, [&](std::uint64_t start, Bytes difference) {
    put(start, difference, body, send_full);
  });
}

bool SyncedCopy::collect(std::uint64_t address, Bytes memory, Differences& found) {
  bool any = false;
  for_each_difference(address, memory, [&](std::uint64_t start, Bytes difference) {
    add_difference(difference, found[page_floor(start)].data() + start % kPageBytes);
    any = true;
  });
  return any;
}

void SyncedCopy::put(std::uint64_t address, Bytes difference, Buffer& body, const Send& send_full) {
  std::size_t first = 0;
  std::size_t end = difference.size();
  while (end != 0 && difference[end - 1] == std::byte{}) --end;
  while (first != end && difference[first] == std::byte{}) ++first;
  if (first == end) return;
  if (body.size() + sizeof(Change) + kPageBytes > kMaxBody) {
    send_full(body);
    body = {};
  }
  body.put(Change{address + first, end - first});
  body.append(difference.subspan(first, end - first));
}

Change SyncedCopy::dormancy_sign(std::uint64_t address, bool is_dormant) {
  return {address | kDormancySign | (is_dormant ? kGoesDormant : 0), 0};
}

void SyncedCopy::receive(Reader body, const std::function<void(const Change&, Bytes)>& take,
                         const SetDormant& set_dormant) {
  together_.clear();
  is_gathering_ = false;
  while (!body.done()) {
    const auto change = body.get<Change>();
    if (change.size > kPageBytes - change.address % kPageBytes) {
      throw ProtocolError("a change to mirrored memory crosses a page");
    }
    if (change.size != 0) {
      take(change, body.take(change.size));
    } else if ((change.address & kDormancySign) != 0) {
      if (!set_dormant) throw ProtocolError("only the client makes a mirror dormant");
      set_dormant(change.address % kGoesDormant, (change.address & kGoesDormant) != 0);
    } else if (change.address != 0) {
      add_flag(change.address);
    } else if (is_gathering_ = !is_gathering_; !is_gathering_) {
      store_in_one_burst(together_);
      together_.clear();
    }
  }
  if (std::exchange(is_gathering_, false))
    throw ProtocolError("a burst of changes to mirrored memory has no end");
}

void SyncedCopy::apply(const Change& change, Bytes difference, std::byte* memory) {
  std::byte* synced = at(change.address);
  if (memory == nullptr) return add_difference(difference, synced);
  if (!is_gathering_) return give_difference(difference, synced, memory);
  while (!difference.empty()) {
    const WordChange word = take_word(difference, synced, memory);
    if (word.mask != 0) together_.push_back(word);
  }
}

void SyncedCopy::clear(std::uint64_t address, std::uint64_t size) {
  flags_.erase(flags_.lower_bound(address), flags_.lower_bound(address + size));
  if (pages_.empty()) return;
  for_each_page(address, size, [&](std::uint64_t start, std::size_t bytes) {
    const auto page = pages_.find(page_floor(start));
    if (page == pages_.end()) return;
    std::memset(page->second->data() + start % kPageBytes, 0, bytes);
    if (bytes == kPageBytes || *page->second == kZeros) pages_.erase(page);
  });
}

}  // namespace rgpu
