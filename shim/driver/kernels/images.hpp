// Code on its way to the driver's compiler, and what comes back. Files are read here: the worker
// opens no path that a client names.
#pragma once

#include "client/call/call.hpp"
#include "client/call/objects/jit_options.hpp"

namespace rgpu::shim {

// Appends a NUL, which PTX needs and other images ignore.
CUresult read_image(Call& call, const char* path, Buffer& contents);

// The call that uses an image takes its last piece with it: all of a small one, none of any other.
struct LastPiece {
  std::size_t offset = 0;
  rgpuBytes bytes{};
};
CUresult stage_image(Call& call, Bytes image, LastPiece& last);

// Stages an image without the code that no leased device can use, and has `load` use it. That may
// be called twice.
CUresult load_module(Call& call, Bytes image, const JitOptions& options,
                     const std::function<CUresult(const LastPiece&)>& load);

// Brings the bytes that this thread's last call left in the worker.
CUresult fetch(Call& call, std::size_t size, Buffer& contents);

// Such as "8.5"; empty if the image does not say.
std::string ptx_version(Bytes image);

// Returns the result, and explains it if it says that this version is too new.
CUresult explain_ptx(CUresult result, std::string_view version);

}  // namespace rgpu::shim
