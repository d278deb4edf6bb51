// What the calls that submit work, allocate or wait need to know of stream capture.
//
// Call::submit() fails on a capturing stream and invalidates the capture, so a call that cannot be
// captured needs nothing from here.
#pragma once

#include <span>

#include "server/simulator/device/call.hpp"

namespace rgpu::cpu {

inline bool is_capturing(const Stream& stream) { return stream.capture != nullptr; }

// Appends a node to a capturing stream, as cuGraphAddNode would make it. An allocation's address
// is written to `node`. The attributes are those of a kernel's launch.
void capture(Call& call, Stream& stream, CUgraphNodeParams& node,
             std::span<const CUlaunchAttribute> attributes = {});

// For the calls that the manual names "potentially unsafe", such as cuMemAlloc and cuMemFree: fails
// if this thread's capture mode prohibits them now.
void require_safe_from_captures(Call& call);

// For a use of the stream that no graph can hold: fails if the stream is capturing, or is a legacy
// stream that would follow one that is. Each of these three invalidates the captures in its way.
void require_outside_capture(const std::shared_ptr<Stream>& stream);
// Fails if any stream of the context is capturing.
void require_outside_capture(const Context& context);
// Fails if the event was last recorded in a capture.
void require_outside_capture(const Event& event);

}  // namespace rgpu::cpu
