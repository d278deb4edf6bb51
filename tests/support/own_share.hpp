// For a worker that no rgpud has started.
#pragma once

#include <sys/mman.h>

#include "proto/base/fd.hpp"
#include "server/worker/share/share.hpp"

namespace rgpu::worker {

// Once in a process. Each account gets these bytes, and there is nobody to ask for more.
inline void open_own_share(std::uint64_t bytes) {
  const Fd page(memfd_create("tally", MFD_CLOEXEC));
  if (ftruncate(page.get(), sizeof(Tally)) != 0) throw std::runtime_error(errno_text(errno));
  open_share(page.get());
  for (Tally::Count& spare : tally().spare) spare = bytes;
}

}  // namespace rgpu::worker
