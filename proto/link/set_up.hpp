// What the shared-memory and verbs links share while they are being made.
#pragma once

#include "proto/base/fd.hpp"
#include "proto/link/ends.hpp"

namespace rgpu {

// SetUp frames on the socket that rgpud handed over. A read gives up after the link time-out.
class SetUp {
 public:
  explicit SetUp(const Fd& socket);

  void send(Bytes body) { channel_->send({FrameType::kSetUp, body}); }

  // Throws Goodbye if the peer has refused.
  Reader receive();

  // If the step throws, the peer is told why as well.
  template <class Step>
  void or_refuse(Step step) {
    try {
      step();
    } catch (const std::exception& error) {
      channel_->send({FrameType::kGoodbye, bytes_at(error.what(), std::strlen(error.what()))});
      throw;
    }
  }

 private:
  std::unique_ptr<Channel> channel_;
  Buffer body_;
};

// Longer than any packet, so that a path which loses large ones does not pass.
inline constexpr std::size_t kProofBytes = 8 << 10;

void fill_proof(std::span<std::byte> bytes);

// The client sends a frame on each channel, and the worker sends it back.
void prove(const Channels& channels);
void echo_proof(const Channels& channels);

}  // namespace rgpu
