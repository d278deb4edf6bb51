// The program's plugin libraries, which must run beside TensorRT, in the worker.
#pragma once

#include "shim/tensorrt/state.hpp"

namespace rgpu::shim::tensorrt {

// Each throws trt::Refusal and LinkLost.

// Has the worker find this library, or sends it with those that it needs. Gives the path by which
// the worker knows it.
std::string bring_library(Exchange& exchange, const std::string& path, trt::LibraryUse use);

// For a method of the registry that takes a creator. The worker's copy of a library registers its
// own creators as it loads, and these stand for the program's. True if that has served the call.
bool exchange_creator(Exchange& exchange, Proxy& registry, const trt::Plan& plan,
                      trt::Frame& frame);

}  // namespace rgpu::shim::tensorrt
