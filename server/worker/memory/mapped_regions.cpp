#include "server/worker/memory/mapped_regions.hpp"

#include "proto/api/driver/errors.hpp"
#include "proto/link/shm/link.hpp"
#include "server/common/log.hpp"

namespace rgpu::worker {

bool MappedRegions::map(const Driver& driver, const RegionSpan& span, HandleId context) {
  Mapping memory = shm::map_span(file_, span);
  Charge pinned;
  if (!memory || !pinned.set(memory.size())) return false;
  memory.advise(MADV_HUGEPAGE);
  if (const CUresult result = driver.cuMemHostRegister_v2(
          memory.data(), page_ceiling(memory.size()), CU_MEMHOSTREGISTER_PORTABLE)) {
    log::warn("the driver cannot register ", span.size, " bytes of shared memory (",
              error_name(result), "), so they will be copied through staging memory");
    return false;
  }
  const std::lock_guard lock(mutex_);
  if (!entries_.try_emplace(span.address, Entry{std::move(memory), context, std::move(pinned)})
           .second) {
    throw ProtocolError("a span is mapped twice");
  }
  return true;
}

Mapping MappedRegions::map_again(const RegionSpan& span, std::uint64_t place) const {
  return shm::map_span(file_, span, place);
}

CUresult MappedRegions::unmap(const Driver& driver, const RegionSpan& span) {
  std::unique_lock lock(mutex_);
  auto entry = entries_.extract(span.address);
  lock.unlock();
  if (entry.empty()) return CUDA_SUCCESS;
  const CUresult result = driver.cuMemHostUnregister(entry.mapped().memory.data());
  // While the driver knows the addresses, nothing else may get them.
  if (result != CUDA_SUCCESS) entry.mapped().memory.release();
  return result;
}

std::byte* MappedRegions::find(const RegionSpan& span, HandleId context) {
  const std::lock_guard lock(mutex_);
  const auto above = entries_.upper_bound(span.address);
  if (above == entries_.begin()) return nullptr;
  auto& [address, entry] = *std::prev(above);
  const std::uint64_t offset = span.address - address;
  if (offset > entry.memory.size() || span.size > entry.memory.size() - offset) return nullptr;
  entry.used_elsewhere = entry.used_elsewhere || context != entry.context;
  return entry.memory.data() + offset;
}

void MappedRegions::forget(HandleId context) {
  const std::lock_guard lock(mutex_);
  for (auto& [address, entry] : entries_) {
    if (entry.context == context && entry.used_elsewhere) entry.memory.release();
  }
  std::erase_if(entries_, [context](const auto& entry) { return entry.second.context == context; });
}

}  // namespace rgpu::worker
