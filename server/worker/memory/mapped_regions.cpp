#include "server/worker/memory/mapped_regions.hpp"

#include "proto/api/driver/errors.hpp"
#include "proto/link/shm/link.hpp"
#include "server/common/log.hpp"

namespace rgpu::worker {

bool MappedLoans::map(const Driver& driver, const Loan& loan, Name context) {
  Mapping memory = shm::map_loan(file_, loan);
  Charge pinned;
  if (!memory || !pinned.set(memory.size())) return false;
  memory.advise(MADV_HUGEPAGE);
  if (const CUresult result = driver.cuMemHostRegister_v2(
          memory.data(), page_ceiling(memory.size()), CU_MEMHOSTREGISTER_PORTABLE)) {
    log::warn("the driver cannot register ", loan.size, " bytes of shared memory (",
              error_name(result), "), so they will be copied through staging memory");
    return false;
  }
  const std::lock_guard lock(mutex_);
  if (!entries_.try_emplace(loan.address, Entry{std::move(memory), context, std::move(pinned)})
           .second) {
    throw ProtocolError("a loan is mapped twice");
  }
  return true;
}

Mapping MappedLoans::map_again(const Loan& loan, std::uint64_t place) const {
  return shm::map_loan(file_, loan, place);
}

CUresult MappedLoans::unmap(const Driver& driver, const Loan& loan) {
  std::unique_lock lock(mutex_);
  auto entry = entries_.extract(loan.address);
  lock.unlock();
  if (entry.empty()) return CUDA_SUCCESS;
  const CUresult result = driver.cuMemHostUnregister(entry.mapped().memory.data());
  // While the driver knows the addresses, nothing else may get them.
  if (result != CUDA_SUCCESS) entry.mapped().memory.release();
  return result;
}

std::byte* MappedLoans::find(const Loan& loan, Name context) {
  const std::lock_guard lock(mutex_);
  const auto above = entries_.upper_bound(loan.address);
  if (above == entries_.begin()) return nullptr;
  auto& [address, entry] = *std::prev(above);
  const std::uint64_t offset = loan.address - address;
  if (offset > entry.memory.size() || loan.size > entry.memory.size() - offset) return nullptr;
  entry.used_elsewhere = entry.used_elsewhere || context != entry.context;
  return entry.memory.data() + offset;
}

void MappedLoans::forget(Name context) {
  const std::lock_guard lock(mutex_);
  for (auto& [address, entry] : entries_) {
    if (entry.context == context && entry.used_elsewhere) entry.memory.release();
  }
  std::erase_if(entries_, [context](const auto& entry) { return entry.second.context == context; });
}

}  // namespace rgpu::worker
