// Copies to and from registered regions on a verbs link: between the card and the GPU where
// GPUDirect allows it, and otherwise through staging blocks, while the device copies those before
// them.
#pragma once

#include "generated/worker_calls.hpp"
#include "server/worker/api/driver/memory/device_bytes.hpp"

namespace rgpu::worker {

CUresult upload_by_verbs(Request& request, DeviceBytes destination, RegionSpan source,
                         CUstream stream, rgpuUploadKind kind, rgpuTicket ticket);
CUresult download_by_verbs(Request& request, RegionSpan destination, DeviceBytes source,
                           CUstream stream, bool synchronize, rgpuTicket ticket);

// Reads or writes the span in pieces, and gives each block that has arrived, or left, to `then`. No
// more is started after `then` has failed.
CUresult move_blocks(Request& request, verbs::Direction direction, const RegionSpan& span,
                     CUstream stream,
                     const std::function<CUresult(std::size_t offset, Block)>& then);

}  // namespace rgpu::worker
