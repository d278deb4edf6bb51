// The device's side of a copy whose bytes cross the link. Every wire call that moves such bytes is
// made here: each method is the one of that name, in its linear form or in the one for rows.
#pragma once

#include "client/call/call.hpp"
#include "proto/api/driver/tables/arrays.h"

namespace rgpu::client {

class DeviceBytes {
 public:
  DeviceBytes(CUdeviceptr address) : start_(address) {}
  // `is_accepted`: the client knows that the driver will accept a copy of these rows.
  DeviceBytes(const rgpuRows& rows, bool is_accepted) : rows_(&rows), is_accepted_(is_accepted) {}

  DeviceBytes operator+(std::size_t offset) const {
    DeviceBytes later = *this;
    later.start_ += offset;
    return later;
  }

  // Null if the bytes are linear.
  const rgpuRows* rows() const { return rows_; }

  CUresult upload(Call& call, CUstream stream, bool synchronize, Bytes bytes, bool is_stable) const;
  // The worker waits for the stream, and the caller does not.
  CUresult upload_blocking_later(Call& call, CUstream stream, Bytes bytes) const;
  CUresult upload_late(Call& call, std::size_t size, CUstream stream, rgpuTicket ticket) const;
  CUresult download(Call& call, std::size_t size, CUstream stream, bool synchronize,
                    rgpuTicket ticket) const;
  CUresult upload_span(Call& call, rgpuRegionSpan span, CUstream stream, rgpuUploadKind kind,
                       rgpuTicket ticket) const;
  CUresult download_span(Call& call, rgpuRegionSpan span, CUstream stream, bool synchronize,
                         rgpuTicket ticket) const;

  // Rows with gaps at the host's end too, on shared memory.
  CUresult copy_span_rows(Call& call, const StridedCopy& copy, rgpuRegionSpan span, CUstream stream,
                          bool synchronize, rgpuTicket ticket) const;

 private:
  // `synchronize`: the copy is done when the call returns.
  Terms terms(bool synchronize) const {
    return synchronize ? Terms{.must_wait = Why::kDevice, .drains = true}
                       : wait_if(rows_ != nullptr && !is_accepted_, Why::kUnsure);
  }

  rgpuRows next_rows() const;

  const rgpuRows* rows_ = nullptr;
  CUdeviceptr start_ = 0;  // an address, or how many of the rows' bytes come before
  bool is_accepted_ = false;
};

}  // namespace rgpu::client
