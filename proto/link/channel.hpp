// What a link gives the two ends: ordered frames, each with a small body and optional bulk bytes
// that go from their source to their destination without a copy of ours.
#pragma once

#include <cstdint>
#include <span>
#include <stdexcept>

#include "proto/codec.hpp"
#include "proto/wire.hpp"

namespace rgpu {

// The link has ended, or the peer has said goodbye.
class LinkError : public std::runtime_error {
  using runtime_error::runtime_error;
};

// The peer ended the connection, and gave this reason.
class Goodbye : public LinkError {
  using LinkError::LinkError;
};

struct Frame {
  FrameType type{};
  Bytes body{};
  Bytes bulk{};
};

// One thread at a time may send, and one may receive. Both throw LinkError or ProtocolError.
class Channel {
 public:
  virtual ~Channel() = default;

  // Returns when the frame's bytes, and those of any queued before it, may be reused.
  virtual void send(const Frame& frame) = 0;

  // Copies a frame, to leave with the next one that is sent.
  virtual void queue(const Frame& frame) = 0;

  // The sequence number of the last frame sent or queued.
  virtual std::uint64_t sent() const = 0;

  // Replaces the contents of `body`. The frame's bulk must be received before the next frame.
  virtual FrameHeader receive(Buffer& body) = 0;
  virtual void receive_bulk(std::span<std::byte> destination) = 0;

  // Makes every send and receive, present or future, fail. Any thread may call it.
  virtual void shut_down() = 0;

  // In a forked child: lets go of the link without disturbing the parent's use of it.
  virtual void abandon() = 0;
};

// Throws unless this release can read a frame with this header.
void check_frame(const FrameHeader& header);

// The peer's words, made safe to print as one line.
std::string printable(Bytes words);

}  // namespace rgpu
