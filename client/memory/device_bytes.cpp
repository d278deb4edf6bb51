#include "client/memory/device_bytes.hpp"

#include "generated/arrays/shim_calls.hpp"
#include "generated/shim_calls.hpp"

namespace rgpu::client {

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

CUresult DeviceBytes::upload_span(Call& call, rgpuRegionSpan span, CUstream stream,
                                  rgpuUploadKind kind, rgpuTicket ticket) const {
  if (rows_ == nullptr) return remote::rgpuUploadSpan(call, start_, span, stream, kind, ticket);
  return remote::rgpuUploadRowsSpan(call, next_rows(call), span, stream, kind, ticket);
}

CUresult DeviceBytes::download_span(Call& call, rgpuRegionSpan span, CUstream stream,
                                    bool synchronize, rgpuTicket ticket) const {
  if (rows_ == nullptr)
    return remote::rgpuDownloadSpan(call, span, start_, stream, synchronize, ticket);
  return remote::rgpuDownloadRowsSpan(call, span, next_rows(call), stream, synchronize, ticket);
}

}  // namespace rgpu::client
