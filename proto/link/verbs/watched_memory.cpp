#include "proto/link/verbs/watched_memory.hpp"

#include <sys/syscall.h>

#include <cerrno>

#include "proto/mapping.hpp"

// These are raw system calls, because sanitizers turn mlock into nothing.
namespace rgpu::verbs {
namespace {

// msync(2): EBUSY if "a memory lock exists for the specified address range".
bool is_locked(void* first_page, std::size_t size) {
  return syscall(SYS_msync, first_page, size, MS_ASYNC | MS_INVALIDATE) != 0 && errno == EBUSY;
}

// Asks for the range to grow, in place, to a size that cannot fit. mremap(2) says EFAULT for a
// range that is not one mapping, before it finds that there is no room.
bool is_one_mapping(void* first_page, std::size_t size) {
  constexpr std::size_t kAddressSpace = (std::size_t{1} << 47) - kPageBytes;
  return syscall(SYS_mremap, first_page, size, kAddressSpace, 0) == -1 &&
         (errno == ENOMEM || errno == EAGAIN);
}

}  // namespace

std::unique_ptr<WatchedMemory> WatchedMemory::watch(Bytes memory) {
  const auto address = reinterpret_cast<std::uintptr_t>(memory.data());
  void* first_page = reinterpret_cast<void*>(page_floor(address));
  const std::size_t size = page_ceiling(address + memory.size()) - page_floor(address);
  if (is_locked(first_page, size)) return nullptr;
  auto watched = std::make_unique<WatchedMemory>(first_page, size);
  if (syscall(SYS_mlock, first_page, size) != 0 || !watched->intact()) return nullptr;
  return watched;
}

WatchedMemory::~WatchedMemory() { syscall(SYS_munlock, first_page_, size_); }

bool WatchedMemory::intact() const {
  return is_one_mapping(first_page_, size_) && is_locked(first_page_, size_);
}

}  // namespace rgpu::verbs
