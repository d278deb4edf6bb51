// The bytes of a connected stream socket.
#pragma once

#include "proto/base/fd.hpp"
#include "proto/link/channel.hpp"
#include "proto/link/tcp/receiver.hpp"

namespace rgpu::tcp {

class Stream final : public ByteStream {
 public:
  explicit Stream(Fd socket);

  void write(std::initializer_list<Bytes> parts) override;
  void fill(std::span<std::byte>& destination) override;
  void shut_down() override;
  void reset() override;
  void abandon() override { socket_ = Fd(); }

 private:
  Fd socket_;
  Receiver receiver_;

  // Read-ahead, so that a small frame costs one system call.
  std::array<std::byte, 16 << 10> ahead_{};
  Bytes unread_;
};

// The socket's preamble must already be sent or read.
inline std::unique_ptr<Channel> channel_on(Fd socket) {
  return std::make_unique<Channel>(std::make_unique<Stream>(std::move(socket)));
}

}  // namespace rgpu::tcp
