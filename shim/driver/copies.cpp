// Copies. Each reads or writes host memory at the moment that the driver's would ("API
// synchronization behavior" in the driver API reference), and only the copied range travels.

#include "generated/shim_calls.hpp"
#include "shim/driver/loans.hpp"

namespace rgpu::shim {
namespace {

using client::kUploadPiece;

enum class Returns { kWhenDone, kAtOnce };

struct Copy {
  std::size_t size;
  CUstream stream;
  Returns returns;
};

// A copy that travels in pieces must not start unless all of it will be accepted.
CUresult check_device_range(Call& call, CUdeviceptr address, std::size_t size) {
  client::Range range;
  if (const client::Range* known = call.session().ranges.find(address)) {
    range = *known;
  } else {
    CUdeviceptr base = 0;
    const CUresult result = remote::cuMemGetAddressRange_v2(call, &base, &range.size, address);
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_FOUND) return result;
    range.base = base;
  }
  if (range.on_host()) call.warn_of_pinned_address();
  return !range.on_host() && range.holds(address, size) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult check_host_range(const Call& call, const void* pointer, std::size_t size, bool& pinned) {
  const client::Range* range = call.session().ranges.find(name_of(pointer));
  pinned = range != nullptr;
  const bool valid = pointer != nullptr && !call.session().addresses.is_device(name_of(pointer)) &&
                     (!pinned || range->holds(name_of(pointer), size));
  return valid ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

// The worker stages a copy in its stream's context, which need not be the current one.
CUresult prepare(Call& call, const Copy& copy, CUdeviceptr device, const void* host, bool& pinned) {
  if (const CUresult result = call.check_stream(copy.stream)) return result;
  call.act_in(call.stream(copy.stream).context->name);
  if (copy.size == 0) return CUDA_SUCCESS;
  if (const CUresult result = check_device_range(call, device, copy.size)) return result;
  return check_host_range(call, host, copy.size, pinned);
}

bool may_still_change(const Call& call, Bytes source, CUstream stream) {
  const client::HostWork& work = call.host_work();
  if (work.idle()) return false;
  const StreamView view = call.stream(stream);
  return (view && work.has_function_up_to(view.after_function())) || work.will_write(source);
}

CUresult upload_late(Call& call, CUdeviceptr destination, Bytes source, CUstream stream) {
  for (std::size_t offset = 0; offset < source.size(); offset += kMaxLateUpload) {
    const Bytes part = source.subspan(offset, std::min(kMaxLateUpload, source.size() - offset));
    const client::Ticket ticket = call.host_work().expect_late_upload(part, call.context_name());
    if (const CUresult result =
            remote::rgpuUploadLate(call, destination + offset, part.size(), stream, ticket)) {
      call.host_work().cancel(call.lock(), ticket);
      return result;
    }
  }
  return CUDA_SUCCESS;
}

CUresult upload(Call& call, CUdeviceptr destination, const void* host, const Copy& copy) {
  bool pinned = false;
  const CUresult checked = prepare(call, copy, destination, host, pinned);
  if (checked != CUDA_SUCCESS || copy.size == 0) return checked;

  const Bytes source = bytes_at(host, copy.size);
  const Lent lent = Lent::find(call, source);
  rgpuUploadKind kind = copy.returns == Returns::kWhenDone ? RGPU_UPLOAD_SYNC : RGPU_UPLOAD_ASYNC;
  if (!lent.in_stream_order() && may_still_change(call, source, copy.stream)) {
    if (copy.returns == Returns::kWhenDone) {
      if (const CUresult result = by_hand::cuStreamSynchronize(call, copy.stream)) return result;
    } else if (pinned) {
      kind = RGPU_UPLOAD_LATE;
    }
  }
  if (lent) return lent.upload(destination, copy.stream, kind);
  if (kind == RGPU_UPLOAD_LATE) return upload_late(call, destination, source, copy.stream);
  for (std::size_t offset = 0; offset < copy.size; offset += kUploadPiece) {
    const std::size_t size = std::min(kUploadPiece, copy.size - offset);
    const bool synchronize = copy.returns == Returns::kWhenDone && offset + size == copy.size;
    if (synchronize) call.doubt();
    if (const CUresult result = remote::rgpuUpload(call, destination + offset, copy.stream,
                                                   synchronize, {&source[offset], size})) {
      return result;
    }
  }
  return CUDA_SUCCESS;
}

// A download to pageable memory is done when it returns, whichever function was called.
CUresult download(Call& call, void* host, CUdeviceptr source, const Copy& copy) {
  bool pinned = false;
  const CUresult checked = prepare(call, copy, source, host, pinned);
  if (checked != CUDA_SUCCESS || copy.size == 0) return checked;

  const bool synchronize = copy.returns == Returns::kWhenDone || !pinned;
  // The worker could write a loan before this process has taken an earlier download from its frame.
  const Bytes destination = bytes_at(host, copy.size);
  if (const Lent lent = Lent::find(call, destination);
      lent && (lent.in_stream_order() || !call.host_work().will_deliver(destination))) {
    return lent.download(source, copy.stream, synchronize);
  }
  const client::Ticket ticket = call.host_work().expect_download(
      {static_cast<std::byte*>(host), copy.size}, call.context_name());
  if (synchronize) call.doubt();
  const CUresult result =
      remote::rgpuDownload(call, source, copy.size, copy.stream, synchronize, ticket);
  if (result != CUDA_SUCCESS) call.host_work().cancel(call.lock(), ticket);
  return result;
}

// "Fully synchronous with respect to the host."
CUresult copy_on_host(Call& call, void* destination, const void* source, const Copy& copy) {
  bool pinned = false;
  if (copy.size == 0) return call.check_stream(copy.stream);
  for (const void* host : {static_cast<const void*>(destination), source}) {
    if (const CUresult result = check_host_range(call, host, copy.size, pinned)) return result;
  }
  if (const CUresult result = by_hand::cuStreamSynchronize(call, copy.stream)) return result;
  call.count(&client::Counters::bytes_copied_by_cpu, copy.size);
  const client::Unlocked unlocked(call.lock());
  std::memmove(destination, source, copy.size);
  return CUDA_SUCCESS;
}

// A copy between device addresses never makes the host wait.
CUresult copy_by_address(Call& call, CUdeviceptr destination, CUdeviceptr source,
                         const Copy& copy) {
  const bool to_device = call.session().addresses.is_device(destination);
  const bool from_device = call.session().addresses.is_device(source);
  void* host_destination = reinterpret_cast<void*>(destination);
  const void* host_source = reinterpret_cast<const void*>(source);
  if (to_device && from_device) {
    return remote::cuMemcpyDtoDAsync_v2(call, destination, source, copy.size, copy.stream);
  }
  if (to_device) return upload(call, destination, host_source, copy);
  if (from_device) return download(call, host_destination, source, copy);
  return copy_on_host(call, host_destination, host_source, copy);
}

}  // namespace

CUresult by_hand::cuMemcpy(Call& call, CUdeviceptr dst, CUdeviceptr src, size_t ByteCount) {
  return copy_by_address(call, dst, src, {ByteCount, call.default_stream(), Returns::kWhenDone});
}

CUresult by_hand::cuMemcpyAsync(Call& call, CUdeviceptr dst, CUdeviceptr src, size_t ByteCount,
                                CUstream hStream) {
  return copy_by_address(call, dst, src, {ByteCount, hStream, Returns::kAtOnce});
}

CUresult by_hand::cuMemcpyHtoD_v2(Call& call, CUdeviceptr dstDevice, const void* srcHost,
                                  size_t ByteCount) {
  return upload(call, dstDevice, srcHost, {ByteCount, call.default_stream(), Returns::kWhenDone});
}

CUresult by_hand::cuMemcpyHtoDAsync_v2(Call& call, CUdeviceptr dstDevice, const void* srcHost,
                                       size_t ByteCount, CUstream hStream) {
  return upload(call, dstDevice, srcHost, {ByteCount, hStream, Returns::kAtOnce});
}

CUresult by_hand::cuMemcpyDtoH_v2(Call& call, void* dstHost, CUdeviceptr srcDevice,
                                  size_t ByteCount) {
  return download(call, dstHost, srcDevice, {ByteCount, call.default_stream(), Returns::kWhenDone});
}

CUresult by_hand::cuMemcpyDtoHAsync_v2(Call& call, void* dstHost, CUdeviceptr srcDevice,
                                       size_t ByteCount, CUstream hStream) {
  return download(call, dstHost, srcDevice, {ByteCount, hStream, Returns::kAtOnce});
}

// With unified addressing a pinned pointer is a device pointer too.
CUresult by_hand::cuMemcpyDtoDAsync_v2(Call& call, CUdeviceptr dstDevice, CUdeviceptr srcDevice,
                                       size_t ByteCount, CUstream hStream) {
  const client::Range* to = call.session().ranges.find(dstDevice);
  const client::Range* from = call.session().ranges.find(srcDevice);
  if (to != nullptr && from != nullptr && (to->on_host() || from->on_host())) {
    return copy_by_address(call, dstDevice, srcDevice, {ByteCount, hStream, Returns::kAtOnce});
  }
  return remote::cuMemcpyDtoDAsync_v2(call, dstDevice, srcDevice, ByteCount, hStream);
}

}  // namespace rgpu::shim
