#include "client/memory/device_bytes.hpp"

#include "generated/arrays/shim_calls.hpp"
#include "generated/shim_calls.hpp"

namespace rgpu::client {

rgpuRows DeviceBytes::next_rows() const {
  rgpuRows rows = *rows_;
  rows.offset = start_;
  return rows;
}

CUresult DeviceBytes::upload(Call& call, CUstream stream, bool synchronize, Bytes bytes,
                             bool is_stable) const {
  Terms how = terms(synchronize);
  how.sending.is_stable = is_stable;
  const rgpuBulk data{bytes.data(), bytes.size()};
  if (rows_ == nullptr) return remote::rgpuUpload(call, start_, stream, synchronize, data, how);
  return remote::rgpuUploadRows(call, next_rows(), stream, synchronize, data, how);
}

CUresult DeviceBytes::upload_blocking_later(Call& call, CUstream stream, Bytes bytes) const {
  return remote::rgpuUpload(call, start_, stream, 1, {bytes.data(), bytes.size()},
                            {.is_barrier = true});
}

CUresult DeviceBytes::upload_late(Call& call, std::size_t size, CUstream stream,
                                  rgpuTicket ticket) const {
  if (rows_ == nullptr)
    return remote::rgpuUploadLate(call, start_, size, stream, ticket, terms(false));
  return remote::rgpuUploadRowsLate(call, next_rows(), size, stream, ticket, terms(false));
}

CUresult DeviceBytes::download(Call& call, std::size_t size, CUstream stream, bool synchronize,
                               rgpuTicket ticket) const {
  if (rows_ == nullptr)
    return remote::rgpuDownload(call, start_, size, stream, synchronize, ticket,
                                terms(synchronize));
  return remote::rgpuDownloadRows(call, next_rows(), size, stream, synchronize, ticket,
                                  terms(synchronize));
}

CUresult DeviceBytes::upload_span(Call& call, rgpuRegionSpan span, CUstream stream,
                                  rgpuUploadKind kind, rgpuTicket ticket) const {
  const Terms how = terms(kind == RGPU_UPLOAD_SYNC);
  if (rows_ == nullptr)
    return remote::rgpuUploadSpan(call, start_, span, stream, kind, ticket, how);
  return remote::rgpuUploadRowsSpan(call, next_rows(), span, stream, kind, ticket, how);
}

CUresult DeviceBytes::download_span(Call& call, rgpuRegionSpan span, CUstream stream,
                                    bool synchronize, rgpuTicket ticket) const {
  if (rows_ == nullptr)
    return remote::rgpuDownloadSpan(call, span, start_, stream, synchronize, ticket,
                                    terms(synchronize));
  return remote::rgpuDownloadRowsSpan(call, span, next_rows(), stream, synchronize, ticket,
                                      terms(synchronize));
}

CUresult DeviceBytes::copy_span_rows(Call& call, const StridedCopy& copy, rgpuRegionSpan span,
                                     CUstream stream, bool synchronize, rgpuTicket ticket) const {
  return remote::rgpuCopySpanRows(call, copy, span, stream, synchronize, ticket,
                                  terms(synchronize));
}

}  // namespace rgpu::client
