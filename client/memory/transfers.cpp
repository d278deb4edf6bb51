#include "client/memory/transfers.hpp"

#include "client/memory/coherence.hpp"
#include "client/memory/regions.hpp"
#include "generated/shim_calls.hpp"

namespace rgpu::client {
namespace {

// A longer download is no flag for the one before it.
constexpr std::size_t kLongestFlag = 64;

// Whether a span would pass a download whose bytes come in frames: one to the same place, or one
// that a short download may announce to a thread that polls it.
bool would_pass_frames(const Call& call, Bytes memory, bool downloads) {
  const HostWork& work = call.host_work();
  if (!call.session().has_unshared_memory || work.idle()) return false;
  return downloads && memory.size() <= kLongestFlag ? work.will_deliver_any()
                                                    : work.will_deliver(memory);
}

// A card moves only contiguous bytes. The device itself can follow rows.
RegionView find_region(Call& call, const Transfer& transfer, bool downloads) {
  const Bytes memory = transfer.in_stream_order ? transfer.host.extent() : Bytes();
  const RegionView registered = RegionView::find(call, memory);
  // An upload that a card reads can be made late instead.
  const bool keeps_order = !registered || !(downloads || registered.in_stream_order()) ||
                           !would_pass_frames(call, memory, downloads);
  return keeps_order && (registered.in_stream_order() || transfer.host.is_contiguous())
             ? registered
             : RegionView::find(call, {});
}

CUresult copy_region_rows(const RegionView& registered, const Transfer& transfer, bool downloads,
                          bool synchronize) {
  const rgpuRows& rows = *transfer.device.rows();
  StridedCopy copy{rows.end, {.type = CU_MEMORYTYPE_HOST}, rows.width, rows.height, rows.depth};
  copy.from.pitch = transfer.host.pitch();
  copy.from.height = transfer.host.slice() / transfer.host.pitch();
  if (downloads) std::swap(copy.to, copy.from);
  return registered.copy_rows(copy, transfer.device, transfer.stream, synchronize);
}

bool may_still_change(const Call& call, const Transfer& transfer) {
  const HostWork& work = call.host_work();
  const StreamView view = call.stream(transfer.stream);
  if (view && call.session().holds.any_up_to(view.after_hold())) return true;
  return !work.idle() && ((view && work.has_function_up_to(view.after_hold())) ||
                          work.will_write(transfer.host.extent()));
}

CUresult upload_late(Call& call, const Transfer& transfer) {
  for (std::size_t offset = 0; offset < transfer.host.size(); offset += kMaxLateUpload) {
    const std::size_t size = std::min(kMaxLateUpload, transfer.host.size() - offset);
    const Ticket ticket =
        call.host_work().expect_late_upload(transfer.host.part(offset, size), call.context_id());
    if (const CUresult result =
            (transfer.device + offset).upload_late(call, size, transfer.stream, ticket)) {
      call.host_work().cancel(call.lock(), ticket);
      return result;
    }
  }
  return CUDA_SUCCESS;
}

CUresult upload_now(Call& call, const Transfer& transfer) {
  Buffer room;
  // The program may not change the memory until it knows that the copy is done.
  const bool stays = transfer.returns == Returns::kWhenDone || transfer.in_stream_order;
  for (std::size_t offset = 0; offset < transfer.host.size(); offset += kUploadPiece) {
    const std::size_t size = std::min(kUploadPiece, transfer.host.size() - offset);
    const Bytes bytes =
        call.host_work().packed(call.lock(), transfer.host.part(offset, size), room);
    const bool synchronize =
        transfer.returns == Returns::kWhenDone && offset + size == transfer.host.size();
    const bool is_stable = stays && overlap(bytes, transfer.host.extent());
    if (const CUresult result =
            (transfer.device + offset).upload(call, transfer.stream, synchronize, bytes, is_stable))
      return result;
  }
  return CUDA_SUCCESS;
}

}  // namespace

CUresult check_device_range(Call& call, CUdeviceptr address, std::size_t size) {
  Range range;
  if (const Range* known = call.session().ranges.find(address)) {
    if (known->memory == Memory::kMapping) {
      const bool held = call.session().ranges.hold(address, size, [](const auto&) { return true; });
      return held ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
    }
    range = *known;
  } else {
    CUdeviceptr base = 0;
    const CUresult result = remote::cuMemGetAddressRange_v2(call, &base, &range.size, address);
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_FOUND) return result;
    range.base = base;
  }
  return (!range.on_host() || range.mirror) && range.holds(address, size)
             ? CUDA_SUCCESS
             : CUDA_ERROR_INVALID_VALUE;
}

CUresult check_host_range(const Call& call, const void* pointer, std::size_t size, bool& pinned) {
  const Range* range = call.session().ranges.find(address_of(pointer));
  pinned = range != nullptr;
  const bool valid =
      pinned ? range->host_can_use() && range->holds(address_of(pointer), size)
             : pointer != nullptr && !call.session().addresses.is_device(address_of(pointer));
  return valid ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult upload(Call& call, const Transfer& transfer) {
  const bool waits = transfer.returns == Returns::kWhenDone;
  const RegionView registered = find_region(call, transfer, false);
  rgpuUploadKind kind = waits ? RGPU_UPLOAD_SYNC : RGPU_UPLOAD_ASYNC;
  if (!registered.in_stream_order() && may_still_change(call, transfer)) {
    if (waits) {
      if (const CUresult result = wait_for_stream(call, transfer.stream)) return result;
    } else if (transfer.in_stream_order) {
      kind = RGPU_UPLOAD_LATE;
    }
  }
  if (!registered)
    return kind == RGPU_UPLOAD_LATE ? upload_late(call, transfer) : upload_now(call, transfer);
  if (!transfer.host.is_contiguous()) return copy_region_rows(registered, transfer, false, waits);
  return registered.upload(transfer.device, transfer.stream, kind);
}

// A download to pageable memory is done when it returns, whichever function was called.
CUresult download(Call& call, const Transfer& transfer) {
  const bool synchronize = transfer.returns == Returns::kWhenDone || !transfer.in_stream_order;
  if (const RegionView registered = find_region(call, transfer, true)) {
    if (!transfer.host.is_contiguous())
      return copy_region_rows(registered, transfer, true, synchronize);
    return registered.download(transfer.device, transfer.stream, synchronize);
  }
  const Ticket ticket = call.host_work().expect_download(transfer.host, call.context_id());
  const CUresult result =
      transfer.device.download(call, transfer.host.size(), transfer.stream, synchronize, ticket);
  if (result != CUDA_SUCCESS) call.host_work().cancel(call.lock(), ticket);
  return result;
}

}  // namespace rgpu::client
