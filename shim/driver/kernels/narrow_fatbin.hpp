// A framework's fatbin has code for ten architectures, and a server's GPUs use one or two.
#pragma once

#include "proto/wire/codec.hpp"

namespace rgpu::shim {

struct Target {
  unsigned architecture;  // 90 for sm_90
  bool runs_only_ptx;
};

// A fatbin with only the entries that the driver might choose for these devices. Empty if that is
// all of them or none, or if it cannot be told.
Buffer narrow_fatbin(Bytes fatbin, std::span<const Target> targets);

}  // namespace rgpu::shim
