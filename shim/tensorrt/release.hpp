// Which release of TensorRT the program would have run on by itself.
#pragma once

#include "proto/api/tensorrt/product.hpp"
#include "proto/api/tensorrt/wire.hpp"

namespace rgpu::shim::tensorrt {

// The numbers are the bridge's. Takes the loader's lock. Throws trt::Refusal.
trt::Release detect_release(const trt::Product& product, int major, int compiled_for);

// The major version of CUDA that its bindings are for, or else its other libraries; 0 if none
// tells.
int detect_cuda(const trt::Product& product);

}  // namespace rgpu::shim::tensorrt
