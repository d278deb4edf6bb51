// Copies of lent memory, on either kind of link.
#pragma once

#include "generated/worker_calls.hpp"
#include "server/worker/api/driver/memory/device_bytes.hpp"

namespace rgpu::worker {

inline Loan as_loan(const rgpuLoan& loan) { return std::bit_cast<Loan>(loan); }

CUresult upload_loan(Request& request, const DeviceBytes& destination, const Loan& source,
                     CUstream stream, rgpuUploadKind kind, rgpuTicket ticket);
CUresult download_loan(Request& request, const Loan& destination, const DeviceBytes& source,
                       CUstream stream, bool synchronize, rgpuTicket ticket);

// On shared memory. `copy` is given the loan as this process has mapped it.
CUresult copy_mapped(Request& request, const Loan& loan, CUstream stream, bool synchronize,
                     rgpuTicket ticket, const std::function<CUresult(std::span<std::byte>)>& copy);

}  // namespace rgpu::worker
