// The runtime API under its exported names, with the functions that no public header declares.
#pragma once

#define CUDA_ENABLE_DEPRECATED
#include <cuda_runtime_api.h>

// Included second: it defines a macro that would rename the runtime's functions.
#include "proto/api/driver/driver_api.hpp"

extern "C" {

cudaError_t cudaProfilerStart();
cudaError_t cudaProfilerStop();

#if CUDART_VERSION < 13000
// The forms of CUDA 11, which programs that look functions up by name still reach.
#undef cudaGetDeviceProperties
#undef cudaStreamGetCaptureInfo
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int device);
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream,
                                     cudaStreamCaptureStatus* captureStatus_out,
                                     unsigned long long* id_out);
#endif
}
