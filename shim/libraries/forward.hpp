// The ways to serve a library's call. Each throws Failed.
#pragma once

#include "client/call/call.hpp"
#include "proto/api/libraries/bridge.h"
#include "shim/libraries/failure.hpp"

namespace rgpu::shim::libraries {

struct Request {
  const lib::Library& library() const { return lib::libraries()[function.library]; }

  const rgpuLibraryFile& file;
  const lib::Function& function;
  const std::uint64_t* words;
};

// On the server.
std::uint64_t forward(Call& call, const Request& request);

// Has the server load its copy of the library, once.
void open_library(Call& call, const Request& request);

// cublasSetVector and its like.
std::uint64_t copy(Call& call, const Request& request);

// In the program's own copy of the library. Empty if the call is not one of those.
std::optional<std::uint64_t> call_at_home(const Request& request);

}  // namespace rgpu::shim::libraries
