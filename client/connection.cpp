#include "client/connection.hpp"

#include "proto/link/tcp/channel.hpp"
#include "proto/link/tcp/socket.hpp"
#include "proto/random.hpp"
#include "proto/say.hpp"
#include "proto/text.hpp"

namespace rgpu::client {

// Nothing is awaited after the preambles: a refusal arrives in place of the first reply.
Connection::Connection(const Lease& lease, Counters* counters)
    : server_(lease.server.str()), counters_(counters) {
  const auto deadline =
      std::chrono::steady_clock::now() + std::chrono::seconds(kLinkTimeoutSeconds);
  Preamble preamble{.greeting = {},
                    .lease = lease.key,
                    .connection = random_value<std::uint64_t>(),
                    .key = random_value<Key>()};
  auto open = [&](tcp::Dial& dial, Purpose purpose) {
    Fd socket = dial.finish(deadline);
    // The worker goes on reading whatever its lanes do, so a full socket means trouble.
    tcp::limit_unacknowledged_time(socket);
    preamble.greeting.purpose = purpose;
    tcp::send_all(socket, {bytes_of(preamble)});
    count(counters_, &Counters::bytes_sent, sizeof preamble);
    return std::make_unique<tcp::Channel>(std::move(socket));
  };
  tcp::Dial commands(lease.server);
  tcp::Dial side(lease.server);
  commands_ = open(commands, Purpose::kCommands);
  side_ = open(side, Purpose::kSide);
}

void Connection::fail(Lock&, std::string_view cause) {
  if (std::exchange(failed_, true)) return;
  say(text("lost the server at ", server_, ": ", cause,
           ". Every CUDA call of this process now fails; see the server's log, and run again"));
  commands_->shut_down();
  side_->shut_down();
  changed_.notify_all();
}

template <class Io>
bool Connection::attempt(Lock& lock, Io io) {
  if (failed_) return false;
  try {
    const Unlocked unlocked(lock);
    io();
    return true;
  } catch (const std::exception& error) {
    fail(lock, error.what());
    return false;
  }
}

void Connection::count_sent(const Frame& frame) {
  count(counters_, &Counters::bytes_sent,
        sizeof(FrameHeader) + frame.body.size() + frame.bulk.size());
}

bool Connection::send_commands(Lock& lock, const Frame& frame) {
  return attempt(lock, [&] {
    commands_->send(frame);
    count_sent(frame);
  });
}

bool Connection::send_side(Lock& lock, const Frame& frame) {
  return attempt(lock, [&] {
    const std::lock_guard one_sender(side_sender_);
    side_->send(frame);
    count_sent(frame);
  });
}

bool Connection::receive(Lock& lock, Purpose channel, FrameHeader& header, Buffer& body) {
  return attempt(lock, [&] {
    header = (channel == Purpose::kSide ? side_ : commands_)->receive(body);
    count(counters_, &Counters::bytes_received, sizeof header + body.size() + header.bulk_size);
  });
}

bool Connection::receive_bulk(Lock& lock, std::span<std::byte> destination) {
  return attempt(lock, [&] { commands_->receive_bulk(destination); });
}

void Connection::abandon() {
  commands_->abandon();
  side_->abandon();
}

}  // namespace rgpu::client
