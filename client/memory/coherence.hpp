// Host memory that the device addresses by itself: managed memory, mapped pinned memory, and what a
// graph copies to or from. The worker has a mirror of it, and each end sends the other its changes.
#pragma once

#include <optional>

#include "client/call/call.hpp"
#include "proto/api/driver/tables/mirrors.h"

namespace rgpu::client {

// For a range whose mirror is new, or whose memory is about to be given up.
CUresult start_mirror(Call& call, const Range& range, rgpuMirrorKind kind,
                      bool shares_pages = false);
CUresult end_mirror(Call& call, const Range& range);

// Before a pinned range is looked up to be used or freed: another thread may be replacing its
// mirror.
void await_unsharing(Call& call);

// If the address is in pinned memory, kernels can use all of that allocation from now on. `device`
// is then where they find the address.
CUresult expose(Call& call, CUdeviceptr address, CUdeviceptr* device = nullptr);
void expose_parameters(Call& call, Bytes parameters);

// The same for a word that a stream waits for or writes.
CUresult expose_flag(Call& call, CUdeviceptr address);

// Before work in this stream that may read any such memory: it will see what the host has written.
CUresult publish(Call& call, CUstream stream, Mirror::Reader reader = Mirror::Reader::kKernels);

// expose_parameters() and publish(), for a kernel that runs once. `layout` may be empty.
CUresult publish_for_launch(Call& call, CUstream stream, Bytes parameters,
                            std::span<const rgpuParameter> layout);

// As publish(), for all later work, with what the host writes until the stream gets here.
CUresult publish_in_order(Call& call, CUstream stream);

// As publish(), for work that touches only these bytes, or the rest of their allocation.
CUresult reach(Call& call, CUdeviceptr address, CUstream stream, std::size_t size = SIZE_MAX);

// The same for the host end of a copy, which must then be given to the worker as `device`. That
// stays empty if the bytes travel with the copy, as those of other memory do outside a capture.
CUresult reach_operand(Call& call, Bytes memory, CUstream stream,
                       std::optional<CUdeviceptr>& device, bool is_source = false);

// Where the worker has one end of a copy that a graph will make.
CUresult reach_for_graph(Call& call, Bytes memory, CUdeviceptr& device);

// Whether a stream can wait for this word or write it, which it cannot in managed memory.
bool covers_word(const Call& call, CUdeviceptr address, std::size_t size);

// Whether work that is given to this stream now goes into a graph. If so, only the driver's own
// asynchronous call will do: nothing may be staged, or waited for.
bool is_capturing(Call& call, CUstream stream);

// Waits as a part of another call, and so is allowed while another stream is captured.
CUresult wait_for_stream(Call& call, CUstream stream);

// For a call that `settles`: a kernel or a stream may be waiting for what the host has written.
void send_changes(Call& call);

// The blocking form of a call waits if it has reached host memory.
CUresult finish_blocking(Call& call, CUresult result);

}  // namespace rgpu::client
