// Remembers, beside a cached image, which of its kernels programs have used. The next program that
// loads it is likely to use the same, and gets them with the load's reply.
#pragma once

#include "server/worker/dispatch/request.hpp"

namespace rgpu::worker {

// For an image that the client has not offered to the cache. Empty if it is not worth it.
std::optional<Digest> keep_for_its_kernels(Bytes image);

// Returns the names to describe, the latest first.
std::vector<std::string> note_library(Worker& worker, HandleId library, const Digest& image);
void note_used_kernel(Worker& worker, HandleId library, std::string_view name);
void forget_library(Worker& worker, HandleId library);

}  // namespace rgpu::worker
