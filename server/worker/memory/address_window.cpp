#include "server/worker/memory/address_window.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bit>
#include <cstdint>

#include "proto/base/mapping.hpp"
#include "proto/wire/low_addresses.hpp"

namespace rgpu::worker {
namespace {

constexpr std::uint64_t kTiB = std::uint64_t{1} << 40;
constexpr std::uint64_t kReach = 2 * kTiB;

// rgpud starts a worker so that its mappings lie far below those of an ordinary process. They grow
// up from a third of the address space, or down from a sixth, depending on how it did that.
constexpr std::uint64_t kSixth = 0x1555'5555'6000;
constexpr std::uint64_t kThird = 0x2aaa'aaaa'a000;
constexpr std::uint64_t kOrdinary = 0x50 * kTiB;

// PMIx maps each segment in the middle of its launcher's largest gap, and every rank must have the
// same address free. Programs are loaded at two thirds of the address space, so the first segment
// lies at a third, and later ones at the other twelfths. Windows that start from these two places
// lie between twelfths, and above AddressSanitizer's shadow.
constexpr std::uint64_t kStartDownwards = 0x1201'0000'0000;
constexpr std::uint64_t kStartUpwards = 0x3b00'0000'0000;

// By system call, because sanitizers would prepare shadow memory for it. Returns 0 if it fails.
std::uint64_t reserve(std::uint64_t size) {
  const long got = syscall(SYS_mmap, nullptr, size, PROT_NONE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return got == -1 ? 0 : got;
}

std::uint64_t next_mapping() {
  const std::uint64_t page = reserve(kPageBytes);
  if (page != 0) syscall(SYS_munmap, page, kPageBytes);
  return page;
}

// Keeps all that the kernel offers in this range, the largest piece first: under an address-space
// limit that one fails, and nothing is taken.
void use_up(std::uint64_t start, std::uint64_t end, std::uint64_t largest) {
  for (std::uint64_t size = std::bit_floor(largest); size >= kPageBytes;) {
    const std::uint64_t got = reserve(size);
    if (got == 0) return;
    if (got < start || got + size > end) {
      syscall(SYS_munmap, got, size);
      size /= 2;
    }
  }
}

}  // namespace

void map_away_from_launchers() {
  const std::uint64_t here = next_mapping();
  const std::uint64_t random_part = here % kTiB;
  if (here >= kThird && here < kStartUpwards) {
    use_up(kThird, kStartUpwards + random_part, kStartUpwards - kThird);
  } else if (here >= kStartDownwards + kTiB && here < kSixth) {
    use_up(kStartDownwards + random_part, kSixth, kSixth - kStartDownwards);
  }
}

void block_low_addresses(std::uint64_t start) {
  if (start <= kLowStart || start > kLatestLowStart) return;
  syscall(SYS_mmap, kLowStart, start - kLowStart, PROT_NONE,
          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0);
}

rgpuWindow find_window() {
  const std::uint64_t here = next_mapping() >> 30 << 30;
  return here > kReach && here + kReach < kOrdinary ? rgpuWindow{here - kReach, 2 * kReach}
                                                    : rgpuWindow{};
}

}  // namespace rgpu::worker
