#include "proto/link/tcp/stream.hpp"

#include <sys/socket.h>

#include <cerrno>

#include "proto/link/tcp/socket.hpp"

namespace rgpu::tcp {

Stream::Stream(Fd socket) : socket_(std::move(socket)) { tune(socket_.get()); }

void Stream::write(std::initializer_list<Bytes> parts) { send_all(socket_, parts); }

void Stream::read(std::span<std::byte> destination) {
  while (!destination.empty()) {
    if (!unread_.empty()) {
      const std::size_t count = std::min(unread_.size(), destination.size());
      std::memcpy(destination.data(), unread_.data(), count);
      unread_ = unread_.subspan(count);
      destination = destination.subspan(count);
      continue;
    }
    const bool direct = destination.size() >= ahead_.size();
    const std::span<std::byte> into = direct ? destination : ahead_;
    const ssize_t count = recv(socket_.get(), into.data(), into.size(), 0);
    if (count == 0) throw LinkError(kConnectionClosed);
    if (count < 0) {
      if (errno != EINTR) throw_link_error(errno);
    } else if (direct) {
      destination = destination.subspan(count);
    } else {
      unread_ = into.first(count);
    }
  }
}

void Stream::shut_down() { shutdown(socket_.get(), SHUT_RDWR); }

}  // namespace rgpu::tcp
