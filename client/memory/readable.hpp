// rgpu reads a program's memory at times when a library might not, and so may meet memory that the
// program has freed. Its place may have become a guard page since.
#pragma once

#include "proto/base/mapping.hpp"
#include "proto/wire/codec.hpp"

namespace rgpu::client {

// Before Linux 5.14 it can tell only whether the memory is mapped.
inline bool is_readable(Bytes memory) {
  constexpr auto can_populate = [](Bytes bytes) {
    constexpr int kPopulateRead = 22;  // which older C libraries do not name
    const auto address = reinterpret_cast<std::uintptr_t>(bytes.data());
    return madvise(reinterpret_cast<void*>(page_floor(address)),
                   address % kPageBytes + bytes.size(), kPopulateRead) == 0;
  };
  static const bool kernel_can_tell = can_populate(bytes_of(errno));
  return memory.empty() || (kernel_can_tell ? can_populate(memory) : is_mapped(memory));
}

}  // namespace rgpu::client
