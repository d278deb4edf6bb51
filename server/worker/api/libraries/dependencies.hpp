// What NVIDIA's libraries open by themselves, long after they are loaded. They look along paths
// that hold for a wheel or an installed toolkit, but not for the store, and cuDNN aborts if it
// finds nothing. So the worker loads those files first: a library that is loaded is found by its
// soname.
#pragma once

#include "server/worker/api/libraries/files.hpp"

namespace rgpu::worker::libraries {

// Loads NVRTC for this major version of CUDA, with its builtins. `user` is the folder of the
// library that will use it. Returns nothing, or the cause of a failure.
std::string load_nvrtc(int cuda, const std::filesystem::path& user);

// Before cuBLAS or cuBLASLt is loaded.
void prepare_for_cublas(const LibraryRelease& release);

// Loads its parts, NVRTC, and the cuBLASLt that suits `cublas` best. Returns nothing, or a warning.
// Throws Refusal.
std::string complete_cudnn(const LibraryRelease& release, void* cudnn, const Version& cublas);

// Before TensorRT is loaded.
void prepare_for_tensorrt(const LibraryRelease& release);

// Returns nothing, or why this TensorRT's builder would not find or load its resources.
std::string builders_lack(const LibraryRelease& release, const std::string& title);

}  // namespace rgpu::worker::libraries
