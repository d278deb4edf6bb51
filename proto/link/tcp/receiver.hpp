// Takes what has come on a blocking socket. Waking a thread can take longer than a whole exchange,
// so it first looks for a moment without sleeping, for as long as that has lately paid.
#pragma once

#include "proto/base/fd.hpp"
#include "proto/wire/codec.hpp"

namespace rgpu::tcp {

class Receiver {
 public:
  // At least one byte. Throws LinkError.
  std::size_t receive(const Fd& socket, std::span<std::byte> room);

 private:
  std::size_t look(const Fd& socket, std::span<std::byte> room);

  unsigned rests_ = 0;  // waits that go straight to sleep, after each look that finds nothing
  unsigned rests_left_ = 0;
};

}  // namespace rgpu::tcp
