// Device allocations, and the client's record of them.

#include "generated/shim_calls.hpp"
#include "proto/say.hpp"
#include "proto/text.hpp"

namespace rgpu::shim {
namespace {

using client::Memory;
using client::Range;

bool record(Call& call, const Range& range) {
  if (!call.session().addresses.claim(range.base, range.size)) {
    say(text(export_name(call.origin()), " got the device address ", hex(range.base), ", which ",
             "this process cannot reserve: it is in use, or `ulimit -v` is too low. Run again, ",
             "without an address-space limit"));
    return false;
  }
  call.session().ranges.add(range);
  return true;
}

CUresult record_allocation(Call& call, const CUdeviceptr* address, std::size_t size) {
  if (address == nullptr || size == 0 ||
      record(call, {*address, size, Memory::kDevice, call.context_name()})) {
    return CUDA_SUCCESS;
  }
  remote::cuMemFree_v2(call, *address);
  return CUDA_ERROR_OUT_OF_MEMORY;
}

}  // namespace

CUresult by_hand::cuMemAlloc_v2(Call& call, CUdeviceptr* dptr, size_t bytesize) {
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

// The driver's free waits for the device, and programs lean on that. Without downloads or host
// functions on their way, nothing that the program can see depends on the wait.
CUresult by_hand::cuMemFree_v2(Call& call, CUdeviceptr dptr) {
  client::Ranges& ranges = call.session().ranges;
  const Range* found = ranges.find(dptr);
  if (found == nullptr || found->base != dptr || found->memory != Memory::kDevice) {
    call.doubt();
    return remote::cuMemFree_v2(call, dptr);
  }
  // Erased first, as another thread may be given the address before this call has its reply.
  const Range range = *found;
  ranges.erase(dptr);
  if (range.context != call.context_name() || !call.host_work().idle()) call.doubt();
  const CUresult result = remote::cuMemFree_v2(call, dptr);
  if (result != CUDA_SUCCESS) ranges.add(range);
  return result;
}

CUresult by_hand::cuMemGetAddressRange_v2(Call& call, CUdeviceptr* pbase, size_t* psize,
                                          CUdeviceptr dptr) {
  const Range* range = call.session().ranges.find(dptr);
  const bool known = range != nullptr &&
                     (range->on_host() || (range->memory == Memory::kDevice && call.shortcuts()));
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
  const Range range{*dptr, size, Memory::kGlobal, module->context, module->name};
  return size == 0 || record(call, range) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

}  // namespace rgpu::shim
