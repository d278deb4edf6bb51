#include "client/connection.hpp"

#include "client/dial.hpp"
#include "proto/link/tcp/socket.hpp"
#include "proto/mapping.hpp"
#include "proto/say.hpp"
#include "proto/text.hpp"

namespace rgpu::client {

Connection::Connection(const Lease& lease, Counters* counters)
    : server_(lease.server.str()), counters_(counters) {
  transport_ =
      first_that_works(lease.transports, [&](Transport next) { link_ = dial(lease, next); });
  is_plain_socket_ = transport_ == Transport::kTcp && lease.tls_module.empty();
  if (counters_ == nullptr) return;
  counters_->transports |= 1U << static_cast<unsigned>(transport_);
  count(counters_, &Counters::bytes_sent,
        (transport_ == Transport::kTcp ? 2 : 1) * sizeof(Preamble));
  link_.commands->count_copies(counters_->bytes_copied_by_cpu);
  link_.side->count_copies(counters_->bytes_copied_by_cpu);
}

// A socket refuses memory that is not there. The other links, and TLS, would crash on it.
void Connection::check_mapped(Bytes memory) const {
  if (!is_plain_socket_ && !memory.empty() && !is_mapped(memory)) {
    tcp::throw_link_error(EFAULT);
  }
}

void Connection::fail(Lock&, std::string_view cause) {
  if (std::exchange(failed_, true)) return;
  say(text("lost the server at ", server_, ": ", cause,
           ". Every CUDA call of this process now fails; see the server's log, and run again"));
  link_.commands->shut_down();
  link_.side->shut_down();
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
    check_mapped(frame.bulk);
    link_.commands->send(frame);
    count_sent(frame);
  });
}

bool Connection::send_side(Lock& lock, const Frame& frame) {
  return attempt(lock, [&] {
    check_mapped(frame.bulk);
    const std::lock_guard one_sender(side_sender_);
    link_.side->send(frame);
    count_sent(frame);
  });
}

bool Connection::receive(Lock& lock, Purpose channel, FrameHeader& header, Buffer& body) {
  return attempt(lock, [&] {
    header = (channel == Purpose::kSide ? link_.side : link_.commands)->receive(body);
    count(counters_, &Counters::bytes_received, sizeof header + body.size() + header.bulk_size);
  });
}

bool Connection::receive_bulk(Lock& lock, std::span<std::byte> destination) {
  return attempt(lock, [&] {
    check_mapped(destination);
    link_.commands->receive_bulk(destination);
  });
}

void Connection::abandon() {
  link_.commands->abandon();
  link_.side->abandon();
  if (link_.lender) link_.lender->abandon();
}

}  // namespace rgpu::client
