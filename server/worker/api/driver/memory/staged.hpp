// The steps of a copy through staging blocks, however its bytes cross the link. None makes the lane
// wait for the device unless the program's call does, or the staging budget is spent.
#pragma once

#include "generated/worker_calls.hpp"
#include "server/worker/api/driver/memory/device_bytes.hpp"

namespace rgpu::worker {

void keep_to_budget(Request& request, CUstream stream);
Block take_block(Request& request, std::size_t size);

// Has the device copy a block that is filled, and keeps it until then.
CUresult upload_block(Request& request, const DeviceBytes& destination, CUstream stream,
                      Block block);

// The same for the bytes that came with the command.
CUresult upload_bulk(Request& request, const DeviceBytes& destination, CUstream stream,
                     bool synchronize, rgpuBulk data);

// Makes `block` one that becomes done when the stream has done all that it now has, or must follow.
CUresult mark_stream(Request& request, CUstream stream, Block& block);

// Holds the stream for a host call, after which it copies the blocks that were filled meanwhile.
// `fill` is given the blocks, and says how that will happen.
CUresult upload_late(Request& request, const DeviceBytes& destination, std::size_t size,
                     CUstream stream, rgpuTicket ticket,
                     const std::function<HostCalls::Filling(std::span<Block>)>& fill);

HostCalls::Filling fill_from_frames(std::span<Block> blocks);

// The bytes go to the span, or in frames if that is empty.
CUresult download(Request& request, const DeviceBytes& source, std::size_t size, CUstream stream,
                  bool synchronize, rgpuTicket ticket, const RegionSpan& span = {});

}  // namespace rgpu::worker
