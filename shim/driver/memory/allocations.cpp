// Allocations of device memory, and modules' variables.

#include "client/memory/device_memory.hpp"
#include "client/memory/mirroring/frees.hpp"
#include "client/memory/spare/spare_memory.hpp"
#include "generated/shim_calls.hpp"

namespace rgpu::shim {
namespace {

CUresult record_allocation(Call& call, const CUdeviceptr* address, std::size_t size) {
  if (address == nullptr || size == 0 ||
      record_range(call, {*address, size, Memory::kDevice, call.context_id()})) {
    return CUDA_SUCCESS;
  }
  remote::cuMemFree_v2(call, *address);
  return CUDA_ERROR_OUT_OF_MEMORY;
}

// A free that is followed by an allocation of the same size can leave the block where it is. All
// that is left of the two is the free's wait for the device. The block is kept for a moment longer
// than it would be, which under a reserved share takes nothing from another lease.
bool may_reuse_blocks(const Call& call) {
  const Session& session = call.session();
  const Context* context = call.context();
  return call.session().client.connection().lease().reserves &&
         call.shortcuts().allow(Shortcut::kFree) && !session.tells_blocks_apart &&
         !session.shares_memory && session.captures.empty() && context != nullptr &&
         context->green == 0 && call.mirrors().empty() && !HostWork::in_function();
}

}  // namespace

CUresult by_hand::cuMemAlloc_v2(Call& call, CUdeviceptr* dptr, size_t bytesize) {
  const CUdeviceptr kept = dptr != nullptr && may_reuse_blocks(call)
                               ? call.session().client.stream().take_back(
                                     call.thread().lane, call.context_id(), bytesize)
                               : 0;
  if (kept != 0) {
    call.session().ranges.add({kept, bytesize, Memory::kDevice, call.context_id()});
    *dptr = kept;
    call.session().skipped_wait = call.session().client.serial();
    ++call.session().work;
    return remote::cuCtxSynchronize(
        call, {.may_defer = Shortcut::kFree, .sending = {.passes_frees_of = call.context_id()}});
  }
  if (const CUresult result = remote::cuMemAlloc_v2(call, dptr, bytesize)) return result;
  return record_allocation(call, dptr, bytesize);
}

CUresult by_hand::cuMemAllocPitch_v2(Call& call, CUdeviceptr* dptr, size_t* pPitch,
                                     size_t WidthInBytes, size_t Height,
                                     unsigned int ElementSizeBytes) {
  const CUresult result =
      remote::cuMemAllocPitch_v2(call, dptr, pPitch, WidthInBytes, Height, ElementSizeBytes);
  if (result != CUDA_SUCCESS || pPitch == nullptr) return result;
  return record_allocation(call, dptr, *pPitch * Height);
}

// The driver's free waits for the device, and programs lean on that. Without downloads, host
// functions, holds, mirrors or other processes, nothing that can be seen depends on the wait.
CUresult by_hand::cuMemFree_v2(Call& call, CUdeviceptr dptr) {
  Ranges& ranges = call.session().ranges;
  const Range* found = ranges.find(dptr);
  if (dptr == 0 && call.shortcuts().allow(Shortcut::kFree) && !call.is_lost() &&
      call.context() != nullptr && call.session().captures.empty())
    return CUDA_SUCCESS;
  if (found == nullptr || found->base != dptr || found->owner != 0 ||
      (found->memory != Memory::kDevice && found->memory != Memory::kManaged &&
       found->memory != Memory::kPooled)) {
    return remote::cuMemFree_v2(call, dptr, {Why::kDevice});
  }
  // Erased first, as another thread may be given the address before this call has its reply.
  const Range range = *found;
  ranges.erase(dptr);
  Terms terms = wait_if(range.context != call.context_id() || !call.host_work().idle() ||
                            !call.mirrors().empty() || call.session().shares_memory ||
                            call.session().holds.any(),
                        Why::kDevice);
  if (range.memory == Memory::kDevice && may_reuse_blocks(call))
    terms.sending.frees = {range.context, range.base, range.size};
  call.session().skipped_wait = call.session().client.serial();
  const CUresult result =
      range.mirror ? free_managed(call, range) : remote::cuMemFree_v2(call, dptr, terms);
  if (result == CUDA_SUCCESS) count_as_freed(call, range);
  if (result != CUDA_SUCCESS) ranges.add(range);
  return result;
}

CUresult by_hand::cuMemGetAddressRange_v2(Call& call, CUdeviceptr* pbase, size_t* psize,
                                          CUdeviceptr dptr) {
  const Range* range = call.session().ranges.find(dptr);
  const bool known = range != nullptr &&
                     (range->on_host() || (range->memory == Memory::kDevice && call.may_answer()));
  if (!known || call.context() == nullptr) {
    return remote::cuMemGetAddressRange_v2(call, pbase, psize, dptr);
  }
  if (pbase != nullptr) *pbase = range->base;
  if (psize != nullptr) *psize = range->size;
  return CUDA_SUCCESS;
}

CUresult by_hand::cuModuleGetGlobal_v2(Call& call, CUdeviceptr* dptr, size_t* bytes, CUmodule hmod,
                                       const char* name) {
  if (dptr == nullptr) return remote::cuModuleGetGlobal_v2(call, dptr, bytes, hmod, name);
  std::size_t size = 0;
  if (const CUresult result = remote::cuModuleGetGlobal_v2(call, dptr, &size, hmod, name)) {
    return result;
  }
  if (bytes != nullptr) *bytes = size;
  const auto* module = call.session().find<Module>(hmod);
  if (module == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  return record_variable(call, *dptr, size, module->context, module->id);
}

}  // namespace rgpu::shim
