// What the client asks about an execution context by itself. The program hears nothing of it.
#pragma once

#include "server/worker/api/tensorrt/calls.hpp"

namespace rgpu::worker {

// These answer Ask::kDescribe and Ask::kAhead, or throw trt::Refusal.
void describe_context(TensorRtCalls& calls, HandleId id, Buffer& reply);
void answer_ahead(Request& request, TensorRtCalls& calls, Reader in, Buffer& reply);

}  // namespace rgpu::worker
