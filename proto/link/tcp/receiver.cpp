#include "proto/link/tcp/receiver.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <chrono>

#include "proto/link/stream.hpp"
#include "proto/link/tcp/socket.hpp"

namespace rgpu::tcp {
namespace {

constexpr std::chrono::microseconds kLook{200};

// With a peer that is far away, or that needs this CPU, looks then cost under 1 µs a wait.
constexpr unsigned kMostRests = 255;

// 0 if nothing has come.
std::size_t take(const Fd& socket, std::span<std::byte> room, int flags) {
  const ssize_t count = recv(socket.get(), room.data(), room.size(), flags);
  if (count == 0) throw LinkError(kConnectionClosed);
  if (count < 0 && errno != EINTR && (errno != EAGAIN || flags == 0)) throw_link_error(errno);
  return std::max<ssize_t>(count, 0);
}

}  // namespace

// Unlike recv, poll does not take the socket's lock from the bytes that are arriving.
std::size_t Receiver::look(const Fd& socket, std::span<std::byte> room) {
  if (const std::size_t count = take(socket, room, MSG_DONTWAIT)) return count;
  pollfd watched{socket.get(), POLLIN, 0};
  for (const auto end = std::chrono::steady_clock::now() + kLook; poll(&watched, 1, 0) != 1;) {
    if (std::chrono::steady_clock::now() < end) continue;
    rests_left_ = rests_ = std::min(2 * rests_ + 1, kMostRests);
    return 0;
  }
  rests_ /= 2;
  return 0;
}

std::size_t Receiver::receive(const Fd& socket, std::span<std::byte> room) {
  std::size_t count = 0;
  if (rests_left_ == 0) {
    count = look(socket, room);
  } else {
    --rests_left_;
  }
  while (count == 0) count = take(socket, room, 0);
  return count;
}

}  // namespace rgpu::tcp
