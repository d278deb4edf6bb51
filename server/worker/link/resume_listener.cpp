#include "server/worker/link/resume_listener.hpp"

#include "proto/link/tcp/socket.hpp"
#include "proto/link/unix_socket.hpp"
#include "server/common/log.hpp"

namespace rgpu::worker {
namespace {

constexpr int kMostUnfinished = 16;
constexpr std::chrono::seconds kSetUpLimit{kLinkTimeoutSeconds};

}  // namespace

void ResumeListener::open() {
  daemons_user_ = unix_socket::peer_of(kDaemonDescriptor).uid;
  listener_ = unix_socket::listen_at(resume_socket_of(config().mark, getpid()), kMostUnfinished);
  worker_.link.start_thread("rgpu-resume", [this] { listen(); });
  worker_.link.start_thread("rgpu-grace", [this] { count_down(); });
}

// Each has a thread, so that an attempt that was cut off holds up no later one.
void ResumeListener::listen() {
  for (;;) {
    const auto daemon =
        std::make_shared<Fd>(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!*daemon) std::this_thread::sleep_for(std::chrono::milliseconds(100));
    if (unix_socket::peer_of(daemon->get()).uid != daemons_user_ || unfinished_ >= kMostUnfinished)
      continue;
    ++unfinished_;
    has_knocked_ = true;
    worker_.link.start_thread("rgpu-return", [this, daemon] {
      const bool is_taken = take_link(*daemon);
      --unfinished_;
      if (is_taken) worker_.link.resumption()->replay();
    });
  }
}

bool ResumeListener::take_link(const Fd& daemon) try {
  tcp::limit_read_time(daemon.get(), kSetUpLimit);
  std::vector<Fd> sockets = unix_socket::receive_descriptors(daemon);
  Return how;
  if (sockets.empty() || recv(daemon.get(), &how, sizeof how, MSG_WAITALL) != sizeof how)
    return false;
  const Fd side = sockets.back().duplicate();
  RegionTransfers* transfers = worker_.transfers.get();
  Accepted link = accept_again(how, std::move(sockets), rdma_port_,
                               transfers != nullptr ? transfers->first_card() : nullptr);
  tcp::limit_read_time(side.get(), kSetUpLimit);
  const Positions clients = receive_positions(*link.channels.side);
  tcp::limit_read_time(side.get(), {});

  const std::lock_guard one_at_a_time(changing_);
  if (clients.attempt <= last_attempt_) return false;
  last_attempt_ = clients.attempt;
  Resumption& resumption = *worker_.link.resumption();
  if (transfers != nullptr) transfers->use(nullptr);
  send_positions(*link.channels.side, resumption.detach());
  has_knocked_ = false;
  resumption.attach(std::move(link.channels), clients);
  if (transfers != nullptr) transfers->use(std::move(link.engine));
  log::info("the client is back, by ", how.is_verbs != 0 ? "rdma" : "tcp");
  return true;
} catch (const std::exception& error) {
  log::info("the client tried to come back: ", error.what());
  return false;
}

// A socket that is closed in good order is most likely that of a process that has ended, unless the
// client is heard of again. One that is reset may be, but then rgpud is told.
bool ResumeListener::is_back_in_time(const Resumption::Break& broken) {
  Resumption& resumption = *worker_.link.resumption();
  const std::chrono::seconds grace(config().grace_seconds);
  const std::chrono::seconds brief = std::min(grace, kBriefGrace);
  if (resumption.await_repair(broken, brief)) return true;
  const bool was_reset =
      broken.cause == errno_text(ECONNRESET) || broken.cause == errno_text(EPIPE);
  if (!has_knocked_ && (broken.cause == kConnectionClosed || (was_reset && !is_watched_)))
    return false;
  if (resumption.await_repair(broken, grace - brief)) return true;
  log::warn("the client has not come back after: ", broken.cause);
  return false;
}

void ResumeListener::count_down() {
  while (is_back_in_time(worker_.link.resumption()->await_break())) continue;
  throw LinkError(kConnectionClosed);
}

}  // namespace rgpu::worker
