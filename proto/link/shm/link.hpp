// Makes a shared-memory link, over a Unix socket whose preamble is sent or read. Both functions
// prove the link before they return, and throw LinkError or ProtocolError.
#pragma once

#include "proto/base/fd.hpp"
#include "proto/base/mapping.hpp"
#include "proto/link/ends.hpp"

namespace rgpu::shm {

struct WorkerEnd : Channels {
  Fd file{};
};

ClientEnd connect(Fd socket);
WorkerEnd accept(Fd socket);

// Empty if the span does not start on a page, or is not inside the file.
Mapping map_span(const Fd& file, const RegionSpan& span, std::uint64_t place = 0);

}  // namespace rgpu::shm
