#include "client/connection/reconnector.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <thread>

#include "proto/base/random.hpp"
#include "proto/base/say.hpp"
#include "proto/base/text.hpp"
#include "proto/link/tcp/socket.hpp"
#include "proto/wire/build_id.hpp"

namespace rgpu::client {
namespace {

using namespace std::chrono_literals;

constexpr int kTicksPerSecond = 2;
constexpr int kLongestSilenceSeconds = 5;
constexpr int kMostNewWorkers = 2;

}  // namespace

void Reconnector::run(Lock& lock, const std::function<void()>& on_link) {
  Resumption& resumption = *connection_.resumption();
  while (!connection_.failed()) {
    std::string cause;
    Positions own;
    {
      const Unlocked unlocked(lock);
      cause = resumption.await_break().cause;
      if (Registrar* registrar = connection_.registrar()) registrar->leave_link();
      own = resumption.detach();
    }
    outage_ = Outage{std::move(cause)};
    reconnect(lock, own);
    if (connection_.failed()) return;

    const auto took = Clock::now() - outage_->began;
    tell_start();
    say(text("the link to ", connection_.lease().server.str(), " is back after ", took / 1ms,
             " ms, by ", name_of(connection_.transport())));
    if (Costs* costs = connection_.costs())
      costs->add("the link", Why::kOutage, outage_->began, {});
    outage_.reset();
    hear_server();
    on_link();
    const Unlocked unlocked(lock);
    resumption.replay();
  }
}

void Reconnector::reconnect(Lock& lock, const Positions& own) {
  for (auto pause = 1ms; !connection_.failed(); pause = std::min(2 * pause, 250ms)) {
    for (const Transport transport : connection_.lease().transports) {
      if (transport != Transport::kShm && !connection_.failed() &&
          try_transport(lock, transport, own))
        return;
    }
    const Unlocked unlocked(lock);
    std::this_thread::sleep_for(pause);
  }
}

// Limits grow, so that a slow path is given its time in the end.
bool Reconnector::try_transport(Lock& lock, Transport transport, Positions own) {
  const bool is_new = outage_->needs_new_worker;
  if (is_new && transport != Transport::kTcp) return false;
  const int seconds = std::min(2 + outage_->attempts++ / 4, kLinkTimeoutSeconds);
  const Errand errand{.key = is_new ? random_value<Key>() : connection_.key(),
                      .tie = is_new ? Tie::kLasting : Tie::kReturning,
                      .connect_limit = std::chrono::seconds(seconds),
                      .knocks = !outage_->has_reached_server && outage_->attempts > 1,
                      .registrar = connection_.registrar(),
                      .on_socket = [&](const Fd& socket) {
                        const Lock held(connection_.mutex());
                        outage_->has_reached_server = true;
                        sockets_.push_back(socket.duplicate());
                        has_socket_.notify_one();
                        ticks_left_ =
                            (transport == Transport::kTcp ? 1 : 3) * seconds * kTicksPerSecond + 1;
                      }};
  own.attempt = ++attempts_;
  bool has_link = false;
  try {
    attempt(lock, transport, errand, own);
    connection_.note_link(transport, errand.key);
    has_link = true;
  } catch (const std::runtime_error& error) {
    end_attempt();
    if (errand.registrar != nullptr) errand.registrar->leave_link();
    judge(lock, error.what(), own.commands == 0 && own.side == 0);
  }
  sockets_.clear();
  return has_link;
}

// The sockets are forgotten before they carry anything, so that no tick can shut them down.
void Reconnector::attempt(Lock& lock, Transport transport, const Errand& errand,
                          const Positions& own) {
  Channels fresh;
  Positions workers;
  {
    const Unlocked unlocked(lock);
    fresh = dial_again(connection_.lease(), transport, errand);
    if (errand.tie == Tie::kReturning) {
      send_positions(*fresh.side, own);
      workers = receive_positions(*fresh.side);
    }
  }
  sockets_.clear();
  const Unlocked unlocked(lock);
  connection_.resumption()->attach(std::move(fresh), workers);
}

// A first link on TCP is not proved, and may have broken before there was a worker. Nothing that a
// worker did can then have been seen, so another may do it all.
void Reconnector::judge(Lock& lock, const std::string& obstacle, bool has_read_nothing) {
  auto says = [&](const char* words) { return is_refusal(obstacle, words); };
  outage_->obstacle = obstacle;
  if (says(kNoWorker) && has_read_nothing && connection_.began_on_tcp() &&
      new_workers_++ < kMostNewWorkers) {
    outage_->needs_new_worker = true;
  } else if (says(kNoWorker) || says(kNoLease) || says(kOtherWire)) {
    connection_.fail(lock, obstacle.substr(std::strlen(kRefusalOfConnection)));
  } else if (obstacle == errno_text(ECONNREFUSED) && !connection_.lease().is_durable) {
    connection_.fail(lock, text(outage_->cause, ", and rgpud is no longer there"));
  }
}

void Reconnector::tell_start() {
  if (connection_.failed() || std::exchange(outage_->is_told, true)) return;
  say(text("the link to ", connection_.lease().server.str(), " broke: ", outage_->cause,
           ". CUDA calls wait for it, for up to ", connection_.lease().grace.count(), " s"));
}

void Reconnector::end_attempt() {
  for (const Fd& socket : sockets_) {
    tcp::reset(socket);
    shutdown(socket.get(), SHUT_RDWR);
  }
}

// An attempt may be waiting on one socket when the other ends. It is given a moment, in which a
// refusal would come on both.
void Reconnector::watch_attempt(Lock& lock) {
  const Clock::time_point end = Clock::now() + 1000ms / kTicksPerSecond;
  for (Clock::time_point now; (now = Clock::now()) < end && !connection_.failed();) {
    has_socket_.wait_until(lock, sockets_.empty() ? end : std::min(end, now + 10ms));
    const bool has_ended = std::ranges::any_of(sockets_, [](const Fd& socket) {
      pollfd watched{socket.get(), POLLRDHUP, 0};
      return poll(&watched, 1, 0) == 1;
    });
    if (has_ended && std::exchange(doomed_attempt_, attempts_) == attempts_) end_attempt();
  }
}

void Reconnector::tick(Lock& lock) {
  watch_attempt(lock);
  Resumption* resumption = connection_.resumption();
  const int limit = resumption != nullptr ? static_cast<int>(connection_.lease().grace.count())
                                          : kLinkTimeoutSeconds;
  const int suspect = std::min(kLongestSilenceSeconds, (limit + 1) / 2);
  if (++silent_ticks_ > limit * kTicksPerSecond) {
    const bool knows_more = outage_ && !outage_->obstacle.empty();
    connection_.fail(lock, text("it has been silent for ", limit, " s",
                                knows_more ? text(" (", outage_->obstacle, ")") : ""));
  } else if (resumption != nullptr && silent_ticks_ > suspect * kTicksPerSecond) {
    // A server that has lost the worker has said so by now, and the user then gets only that.
    outage_ ? tell_start() : resumption->note_break(text("no answer in ", suspect, " s"));
  }
  if (--ticks_left_ <= 0 || connection_.failed()) end_attempt();
}

}  // namespace rgpu::client
