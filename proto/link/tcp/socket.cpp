#include "proto/link/tcp/socket.hpp"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <cerrno>

#include "proto/base/text.hpp"
#include "proto/link/channel.hpp"

namespace rgpu::tcp {
namespace {

void set_option(int socket, int level, int name, int value) {
  setsockopt(socket, level, name, &value, sizeof value);
}

Address address_by(int (*get_name)(int, sockaddr*, socklen_t*), int socket) {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  auto* end = reinterpret_cast<sockaddr*>(&storage);
  if (get_name(socket, end, &size) != 0) throw_link_error(errno);
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (const int error = getnameinfo(end, size, host.data(), host.size(), port.data(), port.size(),
                                    NI_NUMERICHOST | NI_NUMERICSERV)) {
    throw LinkError(gai_strerror(error));
  }
  return Address::parse(text("[", host.data(), "]:", port.data()));
}

}  // namespace

void throw_link_error(int error) {
  if (error == EFAULT) throw BadMemory();
  throw LinkError(errno_text(error == EAGAIN ? ETIMEDOUT : error));
}

Dial::Dial(const Address& address) {
  addrinfo wanted{};
  wanted.ai_socktype = SOCK_STREAM;
  wanted.ai_flags = AI_NUMERICSERV;
  addrinfo* first = nullptr;
  if (const int error =
          getaddrinfo(address.host.c_str(), text(address.port).c_str(), &wanted, &first)) {
    throw LinkError(gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> found(first, freeaddrinfo);
  for (const addrinfo* next = first; next != nullptr; next = next->ai_next) {
    Fd attempt =
        Fd::out_of_the_way(socket(next->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (attempt &&
        (connect(attempt.get(), next->ai_addr, next->ai_addrlen) == 0 || errno == EINPROGRESS)) {
      attempts_.push_back(std::move(attempt));
    } else {
      error_ = errno;
    }
  }
}

Fd Dial::finish(std::chrono::steady_clock::time_point deadline) {
  while (!attempts_.empty()) {
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
    std::vector<pollfd> watched;
    watched.reserve(attempts_.size());
    for (const Fd& attempt : attempts_) watched.push_back({attempt.get(), POLLOUT, 0});
    const int wait_ms = static_cast<int>(std::max<long>(left.count(), 0));
    if (poll(watched.data(), watched.size(), wait_ms) == 0) throw_link_error(ETIMEDOUT);

    for (std::size_t i = 0; i < watched.size(); ++i) {
      if (watched[i].revents == 0) continue;
      socklen_t size = sizeof error_;
      getsockopt(watched[i].fd, SOL_SOCKET, SO_ERROR, &error_, &size);
      Fd attempt = std::move(attempts_[i]);
      if (error_ == 0) {
        attempts_.clear();
        tune(attempt.get());
        return attempt;
      }
    }
    std::erase_if(attempts_, [](const Fd& attempt) { return !attempt; });
  }
  throw_link_error(error_);
}

Fd Dial::take_unfinished() {
  if (attempts_.empty()) throw_link_error(error_);
  return std::move(attempts_.front());
}

Address peer_of(int socket) { return address_by(getpeername, socket); }
Address own_address_of(int socket) { return address_by(getsockname, socket); }

void tune(int socket) {
  fcntl(socket, F_SETFL, fcntl(socket, F_GETFL) & ~O_NONBLOCK);
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  keep_alive(socket);
}

void keep_alive(int socket) {
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, kLinkTimeoutSeconds / 2);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, kLinkTimeoutSeconds / 2);
}

void limit_unacknowledged_time(int socket) {
  set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, (kLinkTimeoutSeconds + 2) * 1000);
}

void limit_silence(int socket, std::chrono::seconds limit) {
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, 1);
  set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, static_cast<int>(limit.count() + 1) * 1000);
}

void limit_read_time(int socket, std::chrono::seconds limit) {
  const timeval time{limit.count(), 0};
  setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &time, sizeof time);
}

// Not by connect(), whose wrappers, such as ThreadSanitizer's, would take it for a new connection.
void reset(const Fd& socket) {
  const sockaddr nowhere{AF_UNSPEC, {}};
  syscall(SYS_connect, socket.get(), &nowhere, sizeof nowhere);
}

void send_all(const Fd& socket, std::initializer_list<Bytes> parts) {
  std::array<iovec, 4> pieces{};
  msghdr message{};
  message.msg_iov = pieces.data();
  for (const Bytes part : parts) {
    if (part.empty()) continue;
    pieces.at(message.msg_iovlen++) = {const_cast<std::byte*>(part.data()), part.size()};
  }
  while (message.msg_iovlen != 0) {
    const ssize_t count = sendmsg(socket.get(), &message, MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) throw_link_error(errno);
    for (std::size_t sent = std::max<ssize_t>(count, 0); sent != 0;) {
      iovec& piece = *message.msg_iov;
      const std::size_t taken = std::min(sent, piece.iov_len);
      piece = {static_cast<char*>(piece.iov_base) + taken, piece.iov_len - taken};
      sent -= taken;
      if (piece.iov_len == 0) {
        ++message.msg_iov;
        --message.msg_iovlen;
      }
    }
  }
}

}  // namespace rgpu::tcp
