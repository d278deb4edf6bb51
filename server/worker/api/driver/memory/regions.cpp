// Copies of lent memory. On shared memory they are the driver's own.

#include "server/worker/api/driver/memory/regions.hpp"

#include "server/worker/api/driver/memory/mirrors.hpp"
#include "server/worker/api/driver/memory/staged.hpp"
#include "server/worker/api/driver/memory/verbs_regions.hpp"

namespace rgpu::worker {

CUresult copy_mapped(Request& request, const Loan& loan, CUstream stream, bool synchronize,
                     rgpuTicket ticket, const std::function<CUresult(std::span<std::byte>)>& copy) {
  std::byte* memory = request.mapped_loans().find(loan, request.header().context);
  if (memory == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (const CUresult result = copy({memory, loan.size})) return result;
  if (ticket != 0) {
    keep_to_budget(request, stream);
    Block mark;
    if (const CUresult result = mark_stream(request, stream, mark)) return result;
    request.worker().downloads.add_mark(ticket, std::move(mark));
  }
  return synchronize ? request.driver().cuStreamSynchronize(stream) : CUDA_SUCCESS;
}

CUresult upload_loan(Request& request, const DeviceBytes& destination, const Loan& source,
                     CUstream stream, rgpuUploadKind kind, rgpuTicket ticket) {
  tally().traffic.received += source.size;
  if (request.worker().carrier)
    return upload_by_verbs(request, destination, source, stream, kind, ticket);
  auto copy = [&](std::span<std::byte> memory) {
    return destination.write(request.driver(), memory, stream);
  };
  return copy_mapped(request, source, stream, kind == RGPU_UPLOAD_SYNC, ticket, std::ref(copy));
}

CUresult download_loan(Request& request, const Loan& destination, const DeviceBytes& source,
                       CUstream stream, bool synchronize, rgpuTicket ticket) {
  tally().traffic.sent += destination.size;
  if (request.worker().carrier)
    return download_by_verbs(request, destination, source, stream, synchronize, ticket);
  auto copy = [&](std::span<std::byte> memory) {
    return source.read(request.driver(), memory, stream);
  };
  return copy_mapped(request, destination, stream, synchronize, ticket, std::ref(copy));
}

CUresult by_hand::rgpuMapLoan(Request& request, rgpuLoan loan, int* mapped) {
  required(mapped) =
      request.mapped_loans().map(request.driver(), as_loan(loan), request.header().context);
  return CUDA_SUCCESS;
}

CUresult by_hand::rgpuUnmapLoan(Request& request, rgpuLoan loan) {
  return request.mapped_loans().unmap(request.driver(), as_loan(loan));
}

CUresult by_hand::rgpuUploadLoan(Request& request, CUdeviceptr destination, rgpuLoan source,
                                 CUstream stream, rgpuUploadKind kind, rgpuTicket ticket) {
  return upload_loan(request, destination, as_loan(source), stream, kind, ticket);
}

CUresult by_hand::rgpuDownloadLoan(Request& request, rgpuLoan destination, CUdeviceptr source,
                                   CUstream stream, int synchronize, rgpuTicket ticket) {
  return download_loan(request, as_loan(destination), source, stream, synchronize != 0, ticket);
}

// A registration would keep the memory from being freed.
CUresult by_hand::cuMemFree_v2(Request& request, CUdeviceptr dptr) {
  if (request.worker().gpu_direct) request.worker().gpu_direct->forget_allocation(dptr);
  return free_with_mirror(request, dptr);
}

}  // namespace rgpu::worker
