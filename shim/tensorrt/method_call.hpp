// One call of a method by the program: answered from memory, deferred, or waited for.
#pragma once

#include "shim/tensorrt/state.hpp"

namespace rgpu::shim::tensorrt {

// Throws trt::Refusal and LinkLost.
void call_method(Exchange& exchange, Proxy& subject, const trt::Plan& plan, trt::Frame& frame);

}  // namespace rgpu::shim::tensorrt
