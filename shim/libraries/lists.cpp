#include "shim/libraries/lists.hpp"

#include <optional>

#include "client/memory/readable.hpp"
#include "proto/api/libraries/wire.hpp"

namespace rgpu::shim::libraries {
namespace {

// libstdc++ and libc++ both lay a vector out as its start, its end and the end of its capacity.
constexpr std::size_t kVectorBytes = 3 * sizeof(void*);

Bytes memory_at(std::uint64_t address, std::size_t size) {
  return bytes_at(std::bit_cast<const void*>(address), size);
}

std::optional<Bytes> contents_of_vector(Bytes vector, std::size_t element) {
  const std::uint64_t start = lib::word_at(vector, 0);
  const std::uint64_t size = lib::word_at(vector, 1) - start;
  if (size > lib::kMaxHostBytes || size % element != 0) return std::nullopt;
  const Bytes contents = memory_at(start, size);
  return client::is_readable(contents) ? std::optional(contents) : std::nullopt;
}

bool pack_vectors(Bytes outer, Buffer& packed) {
  if (!client::is_readable(outer)) return false;
  const std::optional<Bytes> vectors = contents_of_vector(outer, kVectorBytes);
  if (!vectors) return false;
  for (Reader in(*vectors); !in.done();) {
    const auto numbers = contents_of_vector(in.take(kVectorBytes), sizeof(std::int64_t));
    if (!numbers || packed.size() + numbers->size() > lib::kMaxHostBytes) return false;
    packed.put_sized(*numbers);
  }
  return true;
}

// Where the table gives only the largest size, a scalar may end before it, and its mapping too.
[[gnu::no_sanitize("address", "thread")]] bool pack_scalar(std::uint64_t address, std::size_t size,
                                                           Buffer& packed) {
  if (address == 0) size = 0;
  if (!client::is_readable(memory_at(address, size)))
    size = std::min(size, kPageBytes - address % kPageBytes);
  if (!client::is_readable(memory_at(address, size))) return false;
  packed.put(static_cast<std::uint32_t>(size));
  const volatile std::byte* next = memory_at(address, size).data();
  for (std::byte& copy : packed.extend(size)) copy = *next++;
  return true;
}

}  // namespace

bool pack_lists(Bytes block, int form, Buffer& packed) {
  if (form == lib::kVectors) return pack_vectors(bytes_at(block.data(), kVectorBytes), packed);
  for (std::size_t index = 0; index < lib::words_in(block); ++index) {
    if (!pack_scalar(lib::word_at(block, index), form - lib::kScalars, packed)) return false;
  }
  return true;
}

}  // namespace rgpu::shim::libraries
