#include "server/worker/api/driver/arrays/copies.hpp"

#include "generated/arrays/worker_calls.hpp"
#include "server/worker/api/driver/memory/mirrors.hpp"
#include "server/worker/api/driver/memory/regions.hpp"
#include "server/worker/api/driver/memory/staged.hpp"

namespace rgpu::worker {
namespace {

void require(bool condition) { check(condition ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE); }

CopyEnd decode_end(Request& request, CopyEnd end, const StridedCopy& copy) {
  if (end.is_array()) {
    end.place = id_of(request.find<CUarray>(end.place));
    return end;
  }

  if (end.type == CU_MEMORYTYPE_DEVICE) return end;
  const auto strides = copy.is_empty() ? Strides{} : linear_strides(end, copy);
  if (!strides || !is_safe_operand(request, end.place + strides->offset, strides->span)) {
    require(end.type == CU_MEMORYTYPE_UNIFIED);
    end.type = CU_MEMORYTYPE_DEVICE;
  }
  return end;
}

// The rows of a command that moves `size` of their bytes, with the pitch and height that its
// pieces need.
rgpuRows checked_rows(Request& request, rgpuRows rows, std::size_t size) {
  std::size_t total = 0;
  if (__builtin_mul_overflow(rows.width, rows.height, &total) ||
      __builtin_mul_overflow(total, rows.depth, &total) || total == 0 || rows.offset > total ||
      size > total - rows.offset) {
    throw ProtocolError("a copy's bytes do not fit its rows");
  }
  StridedCopy copy{rows.end, {}, rows.width, rows.height, rows.depth};
  // No piece may be taken for pageable memory, wherever it lies.
  require(rows.end.is_array() || rows.end.type == CU_MEMORYTYPE_DEVICE);
  copy.to = decode_end(request, rows.end, copy);
  rows.end = spelled_out(copy).to;
  return rows;
}

}  // namespace

StridedCopy decode_copy(Request& request, StridedCopy copy) {
  for (CopyEnd* end : {&copy.to, &copy.from}) *end = decode_end(request, *end, copy);
  return copy;
}

StridedCopy encode_copy(Request& request, StridedCopy copy) {
  for (CopyEnd* end : {&copy.to, &copy.from}) {
    if (end->is_array()) end->place = request.identify(end->array());
  }
  return copy;
}

CUresult by_hand::rgpuCopyRows(Request& request, StridedCopy copy, CUstream stream) {
  const CUDA_MEMCPY3D parameters = as_memcpy3d(spelled_out(decode_copy(request, copy)));
  return request.driver().cuMemcpy3DAsync_v2(&parameters, stream);
}

// The driver's blocking forms here are those of the legacy stream.
CUresult by_hand::rgpuCopyBetweenContexts(Request& request, StridedCopy copy, cuuint64_t to_context,
                                          cuuint64_t from_context, CUstream stream, int blocking) {
  const Driver& driver = request.driver();
  const bool is_legacy = blocking != 0 && stream == nullptr;
  const auto peer =
      as_memcpy3d_peer(spelled_out(decode_copy(request, copy)), request.find<CUcontext>(to_context),
                       request.find<CUcontext>(from_context));
  const auto is_linear = [](const CopyEnd& end) {
    return end.type == CU_MEMORYTYPE_DEVICE &&
           (end.x | end.y | end.z | end.level | end.pitch | end.height) == 0;
  };
  if (copy.height != 1 || copy.depth != 1 || !is_linear(copy.to) || !is_linear(copy.from)) {
    return is_legacy ? driver.cuMemcpy3DPeer(&peer) : driver.cuMemcpy3DPeerAsync(&peer, stream);
  }
  return is_legacy ? driver.cuMemcpyPeer(peer.dstDevice, peer.dstContext, peer.srcDevice,
                                         peer.srcContext, copy.width)
                   : driver.cuMemcpyPeerAsync(peer.dstDevice, peer.dstContext, peer.srcDevice,
                                              peer.srcContext, copy.width, stream);
}

CUresult by_hand::rgpuUploadRows(Request& request, rgpuRows destination, CUstream stream,
                                 int synchronize, rgpuBulk data) {
  const rgpuRows rows = checked_rows(request, destination, data.size);
  return upload_bulk(request, DeviceBytes(rows), stream, synchronize != 0, data);
}

CUresult by_hand::rgpuUploadRowsLate(Request& request, rgpuRows destination, size_t size,
                                     CUstream stream, rgpuTicket ticket) {
  const rgpuRows rows = checked_rows(request, destination, size);
  return upload_late(request, DeviceBytes(rows), size, stream, ticket, fill_from_frames);
}

CUresult by_hand::rgpuDownloadRows(Request& request, rgpuRows source, size_t size, CUstream stream,
                                   int synchronize, rgpuTicket ticket) {
  const rgpuRows rows = checked_rows(request, source, size);
  return download(request, DeviceBytes(rows), size, stream, synchronize != 0, ticket);
}

CUresult by_hand::rgpuUploadRowsSpan(Request& request, rgpuRows destination, rgpuRegionSpan source,
                                     CUstream stream, rgpuUploadKind kind, rgpuTicket ticket) {
  const rgpuRows rows = checked_rows(request, destination, source.size);
  return upload_span(request, DeviceBytes(rows), as_span(source), stream, kind, ticket);
}

CUresult by_hand::rgpuDownloadRowsSpan(Request& request, rgpuRegionSpan destination,
                                       rgpuRows source, CUstream stream, int synchronize,
                                       rgpuTicket ticket) {
  const rgpuRows rows = checked_rows(request, source, destination.size);
  return download_span(request, as_span(destination), DeviceBytes(rows), stream, synchronize != 0,
                       ticket);
}

CUresult by_hand::rgpuCopySpanRows(Request& request, StridedCopy copy, rgpuRegionSpan span,
                                   CUstream stream, int synchronize, rgpuTicket ticket) {
  const bool downloads = copy.to.type == CU_MEMORYTYPE_HOST;
  CopyEnd& host = downloads ? copy.to : copy.from;
  CopyEnd& device = downloads ? copy.from : copy.to;
  const auto strides = copy.is_empty() ? std::nullopt : linear_strides(host, copy);
  if (host.type != CU_MEMORYTYPE_HOST || !strides ||
      host.place + strides->offset + strides->span > span.size) {
    throw ProtocolError("a copy's rows do not fit their span");
  }
  device = decode_end(request, device, copy);
  (downloads ? tally().traffic.sent : tally().traffic.received) += span.size;
  auto start = [&](std::span<std::byte> memory) {
    host.place += address_of(memory.data());
    const CUDA_MEMCPY3D parameters = as_memcpy3d(spelled_out(copy));
    return request.driver().cuMemcpy3DAsync_v2(&parameters, stream);
  };
  return copy_mapped(request, as_span(span), stream, synchronize != 0, ticket, std::ref(start));
}

}  // namespace rgpu::worker
