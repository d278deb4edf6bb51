// Memory and events of other processes. Their handles are the driver's own bytes, so they work
// between any processes that use one server.

#include "client/call/events.hpp"
#include "client/memory/device_memory.hpp"
#include "generated/memory/shim_calls.hpp"
#include "generated/shim_calls.hpp"

namespace rgpu::shim {
namespace {

CUresult mark_shared(Call& call, CUevent handle) {
  if (auto* event = call.session().find<Event>(handle)) event->is_shared = true;
  lose_track(call, handle);
  return CUDA_SUCCESS;
}

// Its `flags` count how often it is open.
std::optional<Range> opened_at(const Call& call, CUdeviceptr address) {
  const Range* range = call.session().ranges.find(address);
  if (range == nullptr || range->base != address || range->memory != Memory::kOpened) return {};
  return *range;
}

}  // namespace

CUresult by_hand::cuIpcGetEventHandle(Call& call, CUipcEventHandle* pHandle, CUevent event) {
  if (const CUresult result = remote::cuIpcGetEventHandle(call, pHandle, event)) return result;
  return mark_shared(call, event);
}

CUresult by_hand::cuIpcOpenEventHandle(Call& call, CUevent* phEvent, CUipcEventHandle handle) {
  const CUresult result = remote::cuIpcOpenEventHandle(call, phEvent, handle);
  return result != CUDA_SUCCESS || phEvent == nullptr ? result : mark_shared(call, *phEvent);
}

CUresult by_hand::cuIpcGetMemHandle(Call& call, CUipcMemHandle* pHandle, CUdeviceptr dptr) {
  call.session().tells_blocks_apart = call.session().shares_memory = true;
  return remote::cuIpcGetMemHandle(call, pHandle, dptr);
}

CUresult by_hand::cuIpcOpenMemHandle_v2(Call& call, CUdeviceptr* pdptr, CUipcMemHandle handle,
                                        unsigned int Flags) {
  CUresult result = remote::cuIpcOpenMemHandle_v2(call, pdptr, handle, Flags);
  if (result != CUDA_SUCCESS || pdptr == nullptr) return result;
  call.session().shares_memory = true;
  std::size_t size = 0;
  if (!opened_at(call, *pdptr))
    result = remote::cuMemGetAddressRange_v2(call, nullptr, &size, *pdptr);
  Range range =
      opened_at(call, *pdptr).value_or(Range{*pdptr, size, Memory::kOpened, call.context_id()});
  ++range.flags;
  if (result == CUDA_SUCCESS && !record_range(call, range)) result = CUDA_ERROR_OUT_OF_MEMORY;
  if (result != CUDA_SUCCESS) remote::cuIpcCloseMemHandle(call, *pdptr);
  return result;
}

// Counted down first, as another thread may be given the address before this call has its reply.
CUresult by_hand::cuIpcCloseMemHandle(Call& call, CUdeviceptr dptr) {
  Ranges& ranges = call.session().ranges;
  const std::optional<Range> before = opened_at(call, dptr);
  if (before) {
    Range after = *before;
    --after.flags == 0 ? ranges.erase(dptr) : ranges.add(after);
  }
  const CUresult result = remote::cuIpcCloseMemHandle(call, dptr);
  if (result != CUDA_SUCCESS && before) ranges.add(*before);
  return result;
}

}  // namespace rgpu::shim
