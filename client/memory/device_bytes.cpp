#include "client/memory/device_bytes.hpp"

#include "generated/arrays/shim_calls.hpp"
#include "generated/shim_calls.hpp"

namespace rgpu::shim {

rgpuRows DeviceBytes::next_rows(Call& call) const {
  if (!is_accepted_) call.doubt();
  rgpuRows rows = *rows_;
  rows.offset = start_;
  return rows;
}

CUresult DeviceBytes::upload(Call& call, CUstream stream, bool synchronize, Bytes bytes) const {
  const rgpuBulk data{bytes.data(), bytes.size()};
  if (rows_ == nullptr) return remote::rgpuUpload(call, start_, stream, synchronize, data);
  return remote::rgpuUploadRows(call, next_rows(call), stream, synchronize, data);
}

CUresult DeviceBytes::upload_late(Call& call, std::size_t size, CUstream stream,
                                  rgpuTicket ticket) const {
  if (rows_ == nullptr) return remote::rgpuUploadLate(call, start_, size, stream, ticket);
  return remote::rgpuUploadRowsLate(call, next_rows(call), size, stream, ticket);
}

CUresult DeviceBytes::download(Call& call, std::size_t size, CUstream stream, bool synchronize,
                               rgpuTicket ticket) const {
  if (rows_ == nullptr)
    return remote::rgpuDownload(call, start_, size, stream, synchronize, ticket);
  return remote::rgpuDownloadRows(call, next_rows(call), size, stream, synchronize, ticket);
}

CUresult DeviceBytes::upload_loan(Call& call, rgpuLoan loan, CUstream stream, rgpuUploadKind kind,
                                  rgpuTicket ticket) const {
  if (rows_ == nullptr) return remote::rgpuUploadLoan(call, start_, loan, stream, kind, ticket);
  return remote::rgpuUploadRowsLoan(call, next_rows(call), loan, stream, kind, ticket);
}

CUresult DeviceBytes::download_loan(Call& call, rgpuLoan loan, CUstream stream, bool synchronize,
                                    rgpuTicket ticket) const {
  if (rows_ == nullptr)
    return remote::rgpuDownloadLoan(call, loan, start_, stream, synchronize, ticket);
  return remote::rgpuDownloadRowsLoan(call, loan, next_rows(call), stream, synchronize, ticket);
}

}  // namespace rgpu::shim
