// Frames over a connected stream socket.
#pragma once

#include <atomic>

#include "proto/fd.hpp"
#include "proto/link/channel.hpp"

namespace rgpu::tcp {

class Channel final : public rgpu::Channel {
 public:
  // The socket's preamble must already be sent or read.
  explicit Channel(Fd socket);

  void send(const Frame& frame) override;
  void queue(const Frame& frame) override;
  std::uint64_t sent() const override { return sent_; }
  FrameHeader receive(Buffer& body) override;
  void receive_bulk(std::span<std::byte> destination) override;
  void shut_down() override;
  void abandon() override { socket_ = Fd(); }

 private:
  FrameHeader next_header(const Frame& frame);
  void read(std::span<std::byte> destination);

  Fd socket_;
  std::atomic<std::uint64_t> sent_ = 0;
  std::atomic<std::uint64_t> received_ = 0;
  Buffer queued_;

  // Read-ahead, so that a small frame costs one system call.
  std::array<std::byte, 16 << 10> ahead_{};
  Bytes unread_;
  std::size_t bulk_left_ = 0;
};

}  // namespace rgpu::tcp
