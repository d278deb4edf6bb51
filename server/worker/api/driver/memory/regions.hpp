// Copies to and from registered regions, on either kind of link.
#pragma once

#include "generated/worker_calls.hpp"
#include "server/worker/api/driver/memory/device_bytes.hpp"

namespace rgpu::worker {

inline RegionSpan as_span(const rgpuRegionSpan& span) { return std::bit_cast<RegionSpan>(span); }

CUresult upload_span(Request& request, const DeviceBytes& destination, const RegionSpan& source,
                     CUstream stream, rgpuUploadKind kind, rgpuTicket ticket);
CUresult download_span(Request& request, const RegionSpan& destination, const DeviceBytes& source,
                       CUstream stream, bool synchronize, rgpuTicket ticket);

// On shared memory. `copy` is given the span as this process has mapped it.
CUresult copy_mapped(Request& request, const RegionSpan& span, CUstream stream, bool synchronize,
                     rgpuTicket ticket, const std::function<CUresult(std::span<std::byte>)>& copy);

}  // namespace rgpu::worker
