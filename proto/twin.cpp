#include "proto/twin.hpp"

// The program's threads and kernels use the bytes beside those that are agreed on, and padding.
#define RGPU_UNWATCHED __attribute__((no_sanitize("address", "thread"), noinline))

namespace rgpu {
namespace {

using Wide [[gnu::vector_size(16), gnu::aligned(1), gnu::may_alias]] = std::uint64_t;
using WideBytes [[gnu::vector_size(16), gnu::aligned(1), gnu::may_alias]] = signed char;

constexpr std::array<std::byte, kPageBytes> kZeros{};

RGPU_UNWATCHED bool differs(const std::byte* memory, const std::byte* twin, std::size_t size) {
  Wide any{};
  std::size_t i = 0;
  for (; i + sizeof any <= size; i += sizeof any) {
    any |= *reinterpret_cast<const Wide*>(memory + i) ^ *reinterpret_cast<const Wide*>(twin + i);
  }
  for (; i < size; ++i) any[0] |= static_cast<unsigned>(memory[i] ^ twin[i]);
  return (any[0] | any[1]) != 0;
}

// Reads each byte of the memory once.
RGPU_UNWATCHED void take_difference(const std::byte* memory, std::byte* twin, std::size_t size,
                                    std::byte* difference) {
  std::size_t i = 0;
  for (; i + sizeof(Wide) <= size; i += sizeof(Wide)) {
    const Wide now = *reinterpret_cast<const volatile Wide*>(memory + i);
    *reinterpret_cast<Wide*>(difference + i) = now ^ *reinterpret_cast<Wide*>(twin + i);
    *reinterpret_cast<Wide*>(twin + i) = now;
  }
  for (; i < size; ++i) {
    const std::byte now = *static_cast<const volatile std::byte*>(memory + i);
    difference[i] = now ^ twin[i];
    twin[i] = now;
  }
}

RGPU_UNWATCHED void give_difference(const std::byte* difference, std::byte* twin, std::size_t size,
                                    std::byte* memory) {
  for (std::size_t i = 0; i < size;) {
    const std::size_t end = std::min(size, i + sizeof(Wide));
    if (memory != nullptr && end - i == sizeof(Wide)) {
      const Wide kept = Wide(*reinterpret_cast<const WideBytes*>(difference + i) == 0);
      if ((kept[0] | kept[1]) == 0) {
        *reinterpret_cast<Wide*>(twin + i) ^= *reinterpret_cast<const Wide*>(difference + i);
        *reinterpret_cast<Wide*>(memory + i) = *reinterpret_cast<Wide*>(twin + i);
        i = end;
      }
    }
    for (; i < end; ++i) {
      twin[i] ^= difference[i];
      if (memory != nullptr && difference[i] != std::byte{}) memory[i] = twin[i];
    }
  }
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

std::byte* Twin::at(std::uint64_t address) {
  std::unique_ptr<Page>& page = pages_[page_floor(address)];
  if (!page) page = std::make_unique<Page>();
  return page->data() + address % kPageBytes;
}

void Twin::compare(std::uint64_t address, Bytes memory, Buffer& body, const Send& send_full) {
  for_each_page(address, memory.size(), [&](std::uint64_t start, std::size_t size) {
    const std::byte* now = memory.data() + (start - address);
    const auto page = pages_.find(page_floor(start));
    const std::byte* twin = page != pages_.end() ? page->second->data() : kZeros.data();
    if (!differs(now, twin + start % kPageBytes, size)) return;

    Page difference;
    take_difference(now, at(start), size, difference.data());
    std::size_t first = 0;
    while (size != 0 && difference[size - 1] == std::byte{}) --size;
    while (first != size && difference[first] == std::byte{}) ++first;
    if (body.size() + sizeof(Change) + kPageBytes > kMaxBody) {
      send_full(body);
      body = {};
    }
    body.put(Change{start + first, size - first});
    body.append(bytes_at(difference.data() + first, size - first));
  });
}

std::pair<Change, Bytes> Twin::read(Reader& body) {
  const auto change = body.get<Change>();
  if (change.size > kPageBytes - change.address % kPageBytes) {
    throw ProtocolError("a change to mirrored memory crosses a page");
  }
  return {change, body.take(change.size)};
}

void Twin::apply(const Change& change, Bytes difference, std::byte* memory) {
  give_difference(difference.data(), at(change.address), difference.size(), memory);
}

void Twin::clear(std::uint64_t address, std::uint64_t size) {
  if (pages_.empty()) return;
  for_each_page(address, size, [&](std::uint64_t start, std::size_t bytes) {
    const auto page = pages_.find(page_floor(start));
    if (page == pages_.end()) return;
    std::memset(page->second->data() + start % kPageBytes, 0, bytes);
    if (bytes == kPageBytes || *page->second == kZeros) pages_.erase(page);
  });
}

}  // namespace rgpu
