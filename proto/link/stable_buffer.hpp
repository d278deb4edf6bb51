// The sender's word that a frame's bulk stays as it is until the peer has it. A channel that can be
// resumed must otherwise keep a copy.
#pragma once

#include "proto/wire/codec.hpp"

namespace rgpu {

struct Redeem {
  void (*release)(void*) = nullptr;

  void operator()(void* owner) const {
    if (release != nullptr) release(owner);
  }
};

// It may own the memory.
using StableBuffer = std::unique_ptr<void, Redeem>;

inline StableBuffer stable_without_owning(Bytes bulk) {
  return StableBuffer(const_cast<std::byte*>(bulk.data()));
}

}  // namespace rgpu
