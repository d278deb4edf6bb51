// Copies of lent memory. On shared memory they are the driver's own.

#include "server/worker/calls/staged.hpp"
#include "server/worker/calls/verbs_loans.hpp"

namespace rgpu::worker {
namespace {

Loan as_loan(const rgpuLoan& loan) { return std::bit_cast<Loan>(loan); }

// `copy` is given the loan's address in this process.
template <class Copy>
CUresult copy_mapped(Request& request, const Loan& loan, CUstream stream, bool synchronize,
                     rgpuTicket ticket, Copy copy) {
  std::byte* memory = request.mapped_loans().find(loan, request.header().context);
  if (memory == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (const CUresult result = copy(memory)) return result;
  if (ticket != 0) {
    keep_to_budget(request, stream);
    Block mark;
    if (const CUresult result = mark_stream(request, stream, mark)) return result;
    request.worker().downloads.add_mark(ticket, std::move(mark));
  }
  return synchronize ? request.driver().cuStreamSynchronize(stream) : CUDA_SUCCESS;
}

}  // namespace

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
  if (request.worker().mover) {
    return upload_by_verbs(request, destination, as_loan(source), stream, kind, ticket);
  }
  return copy_mapped(request, as_loan(source), stream, kind == RGPU_UPLOAD_SYNC, ticket,
                     [&](const std::byte* memory) {
                       return request.driver().cuMemcpyHtoDAsync_v2(destination, memory,
                                                                    source.size, stream);
                     });
}

CUresult by_hand::rgpuDownloadLoan(Request& request, rgpuLoan destination, CUdeviceptr source,
                                   CUstream stream, int synchronize, rgpuTicket ticket) {
  if (request.worker().mover) {
    return download_by_verbs(request, as_loan(destination), source, stream, synchronize != 0,
                             ticket);
  }
  return copy_mapped(
      request, as_loan(destination), stream, synchronize != 0, ticket, [&](std::byte* memory) {
        return request.driver().cuMemcpyDtoHAsync_v2(memory, source, destination.size, stream);
      });
}

// A registration would keep the memory from being freed.
CUresult by_hand::cuMemFree_v2(Request& request, CUdeviceptr dptr) {
  if (request.worker().gpu_direct) request.worker().gpu_direct->forget_allocation(dptr);
  return request.driver().cuMemFree_v2(dptr);
}

}  // namespace rgpu::worker
