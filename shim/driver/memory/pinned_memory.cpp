// Pinned memory is plain memory of the client, so system calls into it work. What makes it pinned
// is that asynchronous copies use it at their place in stream order.

#include "client/memory/coherence.hpp"
#include "client/memory/mirroring/frees.hpp"
#include "client/memory/regions.hpp"
#include "generated/graphs/shim_calls.hpp"
#include "generated/mirrors/shim_calls.hpp"
#include "proto/base/mapping.hpp"

namespace rgpu::shim {
namespace {

CUresult check_captures(Call& call) {
  return call.session().captures.empty() ? CUDA_SUCCESS : remote::rgpuProbeCapture(call);
}

// Waits for the copies that use the range, and for its context's host functions.
// NOLINTNEXTLINE(performance-unnecessary-value-param): a copy, as the lock is released
CUresult release(Call& call, const Range range) {
  HostWork& work = call.host_work();
  if (const CUresult result = check_captures(call)) return result;
  if (range.mirror) {
    if (const CUresult result = release_mirror(call, range)) return result;
  } else if (!work.idle() || call.session().shares_memory ||
             call.session().client.connection().holds_stable_buffers()) {
    call.act_in(range.context);
    if (const CUresult result = remote::rgpuWaitLikeFree(call)) return result;
  }
  while (const auto use =
             work.find_use(bytes_at(reinterpret_cast<void*>(range.base), range.size))) {
    call.act_in(use->context);
    if (call.context() != nullptr) {
      if (const CUresult result = remote::rgpuWaitLikeFree(call)) return result;
    }
    work.cancel(call.lock(), use->ticket);
  }
  call.session().ranges.erase(range.base);
  take_back(call, range);
  return CUDA_SUCCESS;
}

const Range* find_base(Call& call, const void* pointer, Memory memory) {
  const Range* range = call.session().ranges.find(address_of(pointer));
  return range != nullptr && range->memory == memory && range->base == address_of(pointer)
             ? range
             : nullptr;
}

}  // namespace

CUresult by_hand::cuMemHostAlloc(Call& call, void** pp, size_t bytesize, unsigned int Flags) {
  constexpr unsigned kKnown =
      CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED;
  if (const CUresult result = call.check_context()) return result;
  if (const CUresult result = check_captures(call)) return result;
  if (pp == nullptr || (Flags & ~kKnown) != 0) return CUDA_ERROR_INVALID_VALUE;
  if (bytesize == 0) return answer(pp, nullptr);
  Mapping memory = Mapping::anonymous(bytesize);
  if (!memory) return CUDA_ERROR_OUT_OF_MEMORY;
  memory.advise(MADV_HUGEPAGE);
  // With unified addressing the driver reports DEVICEMAP for every pinned allocation.
  Range range{address_of(memory.data()), bytesize, Memory::kPinned,
              call.context_id(),         0,        Flags | CU_MEMHOSTALLOC_DEVICEMAP};
  // A block that is about to get a last synced copy would be pinned twice on the server.
  const Registrar* registrar = call.session().client.connection().registrar();
  const bool gets_synced_copy = (Flags & CU_MEMHOSTALLOC_DEVICEMAP) != 0 && registrar != nullptr &&
                                registrar->worker_maps() && call.session().has_unshared_memory;
  if (const CUresult result = gets_synced_copy ? CUDA_SUCCESS : register_region(call, range))
    return result;
  if (range.mapped == 0) call.session().has_unshared_memory = true;
  call.session().ranges.add(range);
  *pp = memory.release().data();
  // Programs ask for mapping by habit, so a failure is left to the call that needs the address.
  if ((Flags & CU_MEMHOSTALLOC_DEVICEMAP) != 0) expose(call, range.base);
  return CUDA_SUCCESS;
}

CUresult by_hand::cuMemAllocHost_v2(Call& call, void** pp, size_t bytesize) {
  return cuMemHostAlloc(call, pp, bytesize, 0);
}

CUresult by_hand::cuMemFreeHost(Call& call, void* p) {
  await_unsharing(call);
  if (find_base(call, p, Memory::kPinned) == nullptr || !call.session().errors.empty()) {
    if (const CUresult result = call.check_context()) return result;
  }
  const Range* range = find_base(call, p, Memory::kPinned);
  if (range == nullptr) return p == nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
  const std::size_t size = range->size;
  if (const CUresult result = release(call, *range)) return result;
  munmap(p, size);
  return CUDA_SUCCESS;
}

CUresult by_hand::cuMemHostGetFlags(Call& call, unsigned int* pFlags, void* p) {
  if (const CUresult result = call.check_context()) return result;
  const Range* range = call.session().ranges.find(address_of(p));
  if (range == nullptr || !range->on_host()) return CUDA_ERROR_INVALID_VALUE;
  return answer(pFlags, range->flags);
}

CUresult by_hand::cuMemHostGetDevicePointer_v2(Call& call, CUdeviceptr* pdptr, void* p,
                                               unsigned int Flags) {
  if (const CUresult result = call.check_context()) return result;
  const Range* range = call.session().ranges.find(address_of(p));
  if (pdptr == nullptr || Flags != 0 || range == nullptr || !range->on_host())
    return CUDA_ERROR_INVALID_VALUE;
  return expose(call, address_of(p), pdptr);
}

CUresult by_hand::cuMemHostRegister_v2(Call& call, void* p, size_t bytesize, unsigned int Flags) {
  constexpr unsigned kShared = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP;
  constexpr unsigned kKnown = kShared | CU_MEMHOSTREGISTER_IOMEMORY | CU_MEMHOSTREGISTER_READ_ONLY;
  if (const CUresult result = call.check_context()) return result;
  if (const CUresult result = check_captures(call)) return result;
  const std::uint64_t base = address_of(p);
  if (p == nullptr || base + bytesize <= base || (Flags & ~kKnown) != 0 ||
      call.session().addresses.is_device(base)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if ((Flags & CU_MEMHOSTREGISTER_IOMEMORY) != 0) {
    return call.refuse("a remote device cannot reach this machine's I/O memory");
  }
  if (call.session().ranges.find(base, bytesize) != nullptr) {
    return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
  }
  // Added first, so that another thread cannot register the same memory meanwhile.
  Range range{base,
              bytesize,
              Memory::kRegistered,
              call.context_id(),
              0,
              (Flags & kShared) | CU_MEMHOSTALLOC_DEVICEMAP};
  call.session().ranges.add(range);
  const CUresult result = register_region(call, range);
  if (range.mapped == 0) call.session().has_unshared_memory = true;
  if (find_base(call, p, Memory::kRegistered) != nullptr) call.session().ranges.add(range);
  if (result == CUDA_SUCCESS && (Flags & CU_MEMHOSTREGISTER_DEVICEMAP) != 0) expose(call, base);
  return result;
}

CUresult by_hand::cuMemHostUnregister(Call& call, void* p) {
  if (find_base(call, p, Memory::kRegistered) == nullptr || !call.session().errors.empty()) {
    if (const CUresult result = call.check_context()) return result;
  }
  if (p == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const Range* range = find_base(call, p, Memory::kRegistered);
  if (range != nullptr) return release(call, *range);
  return call.session().ranges.find(address_of(p)) != nullptr
             ? CUDA_ERROR_INVALID_VALUE
             : CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
}

}  // namespace rgpu::shim
