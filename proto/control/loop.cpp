// The only file that sees Boost.Asio, which is slow to compile.

#include "proto/control/loop.hpp"

#include <utility>  // Boost 1.74 needs it first

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <optional>

namespace rgpu::control {

namespace asio = boost::asio;
using ErrorCode = boost::system::error_code;
using Descriptor = asio::posix::stream_descriptor;

struct Loop::Inside {
  void await_signal() {
    signals->async_wait([this](ErrorCode error, int signal) {
      if (error) return;
      await_signal();
      on_signal(signal);
    });
  }

  asio::io_context io{1};
  std::optional<asio::signal_set> signals;
  std::function<void(int)> on_signal;
};

Loop::Loop() : inside_(std::make_unique<Inside>()) {}
Loop::~Loop() = default;

void Loop::run() {
  const auto work = asio::make_work_guard(inside_->io);
  inside_->io.restart();
  inside_->io.run();
}

void Loop::stop() { inside_->io.stop(); }

void Loop::post(Callback callback) { asio::post(inside_->io, std::move(callback)); }

void Loop::on_signals(std::initializer_list<int> signals, std::function<void(int)> callback) {
  inside_->signals.emplace(inside_->io);
  for (const int signal : signals) inside_->signals->add(signal);
  inside_->on_signal = std::move(callback);
  inside_->await_signal();
}

struct Timer::Inside {
  asio::steady_timer timer;
  Callback callback{};
  std::uint64_t round = 0;  // a wait that has ended can no longer be cancelled
};

Timer::Timer(Loop& loop) : inside_(new Inside{asio::steady_timer(loop.inside_->io)}) {}
Timer::~Timer() = default;

void Timer::after(Clock::duration delay, Callback callback) {
  inside_->callback = std::move(callback);
  inside_->timer.expires_after(delay);
  inside_->timer.async_wait([weak = std::weak_ptr(inside_), round = ++inside_->round](ErrorCode) {
    const auto inside = weak.lock();
    if (inside && inside->round == round) std::exchange(inside->callback, nullptr)();
  });
}

void Timer::cancel() {
  ++inside_->round;
  inside_->timer.cancel();
  inside_->callback = nullptr;
}

bool Timer::is_set() const { return inside_->callback != nullptr; }

struct Watch::Inside {
  static void await(const std::shared_ptr<Inside>& self, Descriptor::wait_type kind,
                    Callback Inside::*slot, Callback callback) {
    if (std::exchange((*self).*slot, std::move(callback))) return;
    self->descriptor.async_wait(kind, [weak = std::weak_ptr(self), slot](ErrorCode) {
      if (const auto inside = weak.lock()) std::exchange((*inside).*slot, nullptr)();
    });
  }

  Descriptor descriptor;
  Callback readable{};
  Callback writable{};
};

Watch::Watch(Loop& loop, int descriptor)
    : inside_(new Inside{Descriptor(loop.inside_->io, descriptor)}) {
  inside_->descriptor.non_blocking(true);
}

// Releasing takes it out of the epoll set. One that a worker shares would stay there if it were
// only closed, and wake this process for every frame.
Watch::~Watch() { inside_->descriptor.release(); }

void Watch::when_readable(Callback callback) {
  Inside::await(inside_, Descriptor::wait_read, &Inside::readable, std::move(callback));
}

void Watch::when_writable(Callback callback) {
  Inside::await(inside_, Descriptor::wait_write, &Inside::writable, std::move(callback));
}

}  // namespace rgpu::control
