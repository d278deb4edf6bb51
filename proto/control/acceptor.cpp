#include "proto/control/acceptor.hpp"

#include <sys/socket.h>

#include <cerrno>

namespace rgpu::control {

Acceptor::Acceptor(Loop& loop, Fd listener)
    : listener_(std::move(listener)), watch_(loop, listener_.get()), pause_(loop) {}

void Acceptor::start(std::function<void(Fd)> on_connection, std::function<void(int)> on_shortage) {
  on_connection_ = std::move(on_connection);
  on_shortage_ = std::move(on_shortage);
  watch_.when_readable([this] { take_one(); });
}

// One at a time, so that a flood of them does not keep the loop's other work waiting.
void Acceptor::take_one() {
  Fd accepted(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  const int error = accepted ? 0 : errno;
  if (error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS) {
    if (on_shortage_) on_shortage_(error);
    return pause_.after(std::chrono::milliseconds(500), [this] { take_one(); });
  }
  watch_.when_readable([this] { take_one(); });
  if (accepted) on_connection_(std::move(accepted));
}

}  // namespace rgpu::control
