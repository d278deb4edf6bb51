// Ordered frames over any link's stream, each with a small body and optional bulk bytes that go
// straight between their own memory and the stream.
#pragma once

#include <atomic>
#include <cstdint>

#include "proto/link/replay_buffer.hpp"
#include "proto/wire/wire.hpp"

namespace rgpu {

// The peer ended the connection, and gave this reason.
class Goodbye : public LinkError {
  using LinkError::LinkError;
};

struct Frame {
  FrameType type{};
  Bytes body{};
  Bytes bulk{};
};

// Payload bytes that a CPU has copied.
using CopyCount = std::atomic<std::uint64_t>;

// The bytes of frames, and of regions that were read or written.
struct Traffic {
  std::atomic<std::uint64_t> received{};
  std::atomic<std::uint64_t> sent{};
};

// One thread at a time may send, and one may receive. Both throw LinkError or ProtocolError.
class Channel {
 public:
  explicit Channel(std::unique_ptr<ByteStream> stream) : stream_(std::move(stream)) {}

  // Returns when the frame's bytes, and those of any queued before it, may be reused. Bulk that has
  // a stable buffer may not.
  void send(const Frame& frame, StableBuffer stable = {});

  // Copies a frame, to leave with the next one that is sent.
  void queue(const Frame& frame);

  // The sequence number of the last frame sent or queued.
  std::uint64_t sent() const { return sent_; }

  // Replaces the contents of `body`. The frame's bulk must be received before the next frame.
  FrameHeader receive(Buffer& body);
  void receive_bulk(std::span<std::byte> destination);

  // Adds to `count` this channel's bulk, and the copies that the peer reports.
  void count_copies(CopyCount& count) { copies_ = &count; }

  // Adds this channel's bulk to `count`, and hands that on to the peer with each frame.
  void report_copies(CopyCount& count) {
    copies_ = &count;
    reports_ = true;
  }

  void count_traffic(Traffic& traffic) { traffic_ = &traffic; }

  void shut_down() { replay_ ? replay_->end() : stream_->shut_down(); }
  void abandon() { replay_ ? replay_->abandon() : stream_->abandon(); }

  // These two are for resumption.hpp. A channel that has given up its stream is of no more use.
  ReplayBuffer& outlast(std::function<void(const char*)> on_break);
  std::unique_ptr<ByteStream> release() { return std::move(stream_); }

  // The rest is for a channel that outlasts its link.
  //
  // `tell` is called by the receiver, with the last frame's number, when the peer should hear of
  // it.
  void acknowledge_by(std::function<void(std::uint64_t)> tell) { tell_ = std::move(tell); }
  void show_progress_by(std::function<void()> show) { show_ = std::move(show); }  // in a long frame
  void acknowledge(std::uint64_t sequence);
  bool is_acknowledged(std::uint64_t sequence) const {
    return !replay_ || replay_->acknowledged() >= sequence;
  }

 private:
  void read(std::span<std::byte> destination);
  void finish_frame();
  FrameHeader next_header(const Frame& frame);
  void add_copies(std::uint64_t bytes);

  std::unique_ptr<ByteStream> stream_;
  std::unique_ptr<ReplayBuffer> replay_;  // in its place
  std::function<void(std::uint64_t)> tell_;
  std::function<void()> show_;
  std::atomic<std::uint64_t> untold_bytes_ = 0;  // received since a frame last said so
  std::atomic<std::uint64_t> sent_ = 0;
  std::atomic<std::uint64_t> received_ = 0;
  Buffer queued_;
  std::size_t bulk_left_ = 0;
  CopyCount* copies_ = nullptr;
  bool reports_ = false;
  Traffic* traffic_ = nullptr;
};

// Throws unless a frame with this header can be read.
void check_frame(const FrameHeader& header);

// The peer's words, made safe to print as one line.
std::string printable(Bytes words);

}  // namespace rgpu
