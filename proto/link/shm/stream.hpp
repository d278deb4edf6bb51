// Bytes through two rings in shared memory. Nothing that the peer writes there is trusted.
#pragma once

#include "proto/base/fd.hpp"
#include "proto/link/shm/layout.hpp"
#include "proto/link/stream.hpp"

namespace rgpu::shm {

// One direction, as one of its ends sees it.
struct Ring {
  RingEnd* own = nullptr;
  RingEnd* other = nullptr;
  std::span<std::byte> bytes;
  Fd socket;  // to sleep on, and to learn from that the peer has gone

  std::uint64_t position = 0;
  std::uint64_t limit = 0;  // how far this end is known to be able to go
};

class Stream final : public ByteStream {
 public:
  Stream(std::shared_ptr<const Mapping> memory, Ring out, Ring in, Urgency urgency)
      : memory_(std::move(memory)), out_(std::move(out)), in_(std::move(in)), urgency_(urgency) {}

  void write(std::initializer_list<Bytes> parts) override;
  void fill(std::span<std::byte>& destination) override;
  void shut_down() override;
  void abandon() override;

 private:
  // The next bytes that this end may use. A writer leads its reader by up to the ring's size.
  std::span<std::byte> await(Ring& ring, std::size_t lead);
  bool spin(Ring& ring, std::size_t lead) const;

  std::shared_ptr<const Mapping> memory_;
  Ring out_;
  Ring in_;
  Urgency urgency_;
  std::atomic<bool> shut_ = false;
};

}  // namespace rgpu::shm
