// Copies to and from registered regions. On shared memory they are the driver's own.

#include "server/worker/api/driver/memory/regions.hpp"

#include "server/worker/api/driver/memory/mirrors.hpp"
#include "server/worker/api/driver/memory/staged.hpp"
#include "server/worker/api/driver/memory/verbs_regions.hpp"

namespace rgpu::worker {

CUresult copy_mapped(Request& request, const RegionSpan& span, CUstream stream, bool synchronize,
                     rgpuTicket ticket, const std::function<CUresult(std::span<std::byte>)>& copy) {
  std::byte* memory = request.mapped_regions().find(span, request.header().context);
  if (memory == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (const CUresult result = copy({memory, span.size})) return result;
  if (ticket != 0) {
    keep_to_budget(request, stream);
    Block mark;
    if (const CUresult result = mark_stream(request, stream, mark)) return result;
    request.worker().downloads.add_mark(ticket, std::move(mark));
  }
  return synchronize ? request.driver().cuStreamSynchronize(stream) : CUDA_SUCCESS;
}

CUresult upload_span(Request& request, const DeviceBytes& destination, const RegionSpan& source,
                     CUstream stream, rgpuUploadKind kind, rgpuTicket ticket) {
  tally().traffic.received += source.size;
  if (request.worker().transfers)
    return upload_by_verbs(request, destination, source, stream, kind, ticket);
  auto copy = [&](std::span<std::byte> memory) {
    return destination.write(request.driver(), memory, stream);
  };
  return copy_mapped(request, source, stream, kind == RGPU_UPLOAD_SYNC, ticket, std::ref(copy));
}

CUresult download_span(Request& request, const RegionSpan& destination, const DeviceBytes& source,
                       CUstream stream, bool synchronize, rgpuTicket ticket) {
  tally().traffic.sent += destination.size;
  if (request.worker().transfers)
    return download_by_verbs(request, destination, source, stream, synchronize, ticket);
  auto copy = [&](std::span<std::byte> memory) {
    return source.read(request.driver(), memory, stream);
  };
  return copy_mapped(request, destination, stream, synchronize, ticket, std::ref(copy));
}

CUresult by_hand::rgpuMapRegion(Request& request, rgpuRegionSpan span, int* mapped) {
  required(mapped) =
      request.mapped_regions().map(request.driver(), as_span(span), request.header().context);
  return CUDA_SUCCESS;
}

CUresult by_hand::rgpuUnmapRegion(Request& request, rgpuRegionSpan span) {
  return request.mapped_regions().unmap(request.driver(), as_span(span));
}

CUresult by_hand::rgpuUploadSpan(Request& request, CUdeviceptr destination, rgpuRegionSpan source,
                                 CUstream stream, rgpuUploadKind kind, rgpuTicket ticket) {
  return upload_span(request, destination, as_span(source), stream, kind, ticket);
}

CUresult by_hand::rgpuDownloadSpan(Request& request, rgpuRegionSpan destination, CUdeviceptr source,
                                   CUstream stream, int synchronize, rgpuTicket ticket) {
  return download_span(request, as_span(destination), source, stream, synchronize != 0, ticket);
}

// A registration would keep the memory from being freed.
CUresult by_hand::cuMemFree_v2(Request& request, CUdeviceptr dptr) {
  if (request.worker().gpu_direct) request.worker().gpu_direct->forget_allocation(dptr);
  return free_with_mirror(request, dptr);
}

}  // namespace rgpu::worker
