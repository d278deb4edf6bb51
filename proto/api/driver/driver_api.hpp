// cuda.h with every version of every function declared under its exported name. Without
// __CUDA_API_VERSION_INTERNAL the header hides old versions and renames the others by macro.
#pragma once

#define __CUDA_API_VERSION_INTERNAL
#include <cuda.h>

// Any handle or descriptor of a library that proto/api/libraries describes.
using rgpuLibraryObject = struct rgpuLibraryObject_st*;

// Any object of TensorRT's.
using rgpuTensorRtObject = struct rgpuTensorRtObject_st*;

// Declared by cudaProfiler.h, which is packaged apart from cuda.h.
extern "C" CUresult cuProfilerStart();
extern "C" CUresult cuProfilerStop();
