// While a stream is captured, calls such as registering memory fail and spoil the capture. The
// worker makes those for its own ends, where the program made none, inside one of these.
#pragma once

#include "server/worker/driver.hpp"

namespace rgpu::worker {

class RelaxedCapture {
 public:
  RelaxedCapture(const Driver& driver, bool needed) : driver_(driver) {
    exchanged_ = needed && driver_.cuThreadExchangeStreamCaptureMode(&mode_) == CUDA_SUCCESS;
  }
  RelaxedCapture(const RelaxedCapture&) = delete;
  ~RelaxedCapture() {
    if (exchanged_) driver_.cuThreadExchangeStreamCaptureMode(&mode_);
  }

 private:
  const Driver& driver_;
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  bool exchanged_ = false;
};

}  // namespace rgpu::worker
