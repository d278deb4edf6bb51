#include "client/connection/connection.hpp"

#include "client/connection/dial.hpp"
#include "client/stats/shared_file.hpp"
#include "proto/base/mapping.hpp"
#include "proto/base/say.hpp"
#include "proto/base/text.hpp"
#include "proto/link/tcp/socket.hpp"
#include "proto/link/unix_socket.hpp"
#include "proto/trust/admission.hpp"
#include "proto/wire/build_id.hpp"

namespace rgpu::client {

Connection::Connection(Lease lease)
    : lease_(std::move(lease)),
      counters_(map_shared<Counters>(lease_.counters)),
      costs_(map_shared<Costs>(lease_.costs)) {
  Dialled dialled;
  const Transport transport =
      first_that_works(lease_.transports, [&](Transport next) { dialled = dial(lease_, next); });
  const std::optional<Key> key = dialled.key;
  link_ = std::move(dialled);
  began_on_tcp_ = transport == Transport::kTcp;
  is_plain_socket_ = began_on_tcp_ && lease_.tls_module.empty() &&
                     (!key || std::ranges::count(lease_.transports, Transport::kRdma) == 0);
  if (key) start_to_last();
  note_link(transport, key.value_or(Key{}));
  if (counters_ == nullptr) return;
  link_.commands->count_copies(counters_->bytes_copied_by_cpu);
  link_.side->count_copies(counters_->bytes_copied_by_cpu);
}

Connection::~Connection() {
  unmap_shared(counters_);
  unmap_shared(costs_);
}

void Connection::start_to_last() {
  resumption_.emplace(*link_.commands, *link_.side);
  link_.commands->acknowledge_by([this](std::uint64_t last) {
    write_side({FrameType::kReceived, bytes_of(last)});
  });
}

void Connection::note_link(Transport transport, const Key& key) {
  transport_ = transport;
  const bool has_returned = key == key_ && key != Key{};
  if (std::exchange(key_, key) != key) tell_exit_watcher();
  if (counters_ == nullptr) return;
  counters_->transports |= 1U << static_cast<unsigned>(transport);
  count(counters_, &Counters::bytes_sent,
        (transport == Transport::kTcp ? 2 : 1) *
            (sizeof(Preamble) + (has_returned ? 0 : sizeof(BuildId))));
}

// A process in a network namespace of its own cannot reach it.
void Connection::tell_exit_watcher() try {
  if (!exit_watcher_) exit_watcher_ = unix_socket::connect_at_once(lease_.exit_watcher);
  tcp::send_all(exit_watcher_, {bytes_of(Password{lease_.key, mark_of(lease_.key, key_)})});
} catch (const LinkError&) {
  exit_watcher_ = Fd();
}

// A socket refuses memory that is not there. The other links, and TLS, would crash on it.
void Connection::check_mapped(Bytes memory) const {
  if (!is_plain_socket_ && !memory.empty() && !is_mapped(memory)) throw BadMemory();
}

void Connection::fail(Lock& lock, std::string_view cause) {
  if (failed_) return;
  say(text("lost the server at ", lease_.server.str(), ": ", cause,
           ". Every launch, copy and wait now fails; see the server's log, and run again"));
  close(lock);
}

void Connection::close(Lock&) {
  if (std::exchange(failed_, true)) return;
  link_.commands->shut_down();
  link_.side->shut_down();
  exit_watcher_ = Fd();
  for (std::condition_variable* sleeper : sleepers_) sleeper->notify_all();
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

bool Connection::send_commands(Lock& lock, const Frame& frame, bool is_stable) {
  if (is_stable) last_stable_ = link_.commands->sent() + 1;
  return attempt(lock, [&] {
    check_mapped(frame.bulk);
    link_.commands->send(frame, is_stable ? stable_without_owning(frame.bulk) : StableBuffer());
    count_sent(frame);
  });
}

void Connection::write_side(const Frame& frame) {
  check_mapped(frame.bulk);
  const std::lock_guard one_sender(side_sender_);
  link_.side->send(frame);
  count_sent(frame);
}

bool Connection::send_side(Lock& lock, const Frame& frame) {
  return attempt(lock, [&] { write_side(frame); });
}

bool Connection::receive(Lock& lock, Purpose channel, FrameHeader& header, Buffer& body) {
  return attempt(lock, [&] {
    header = (channel == Purpose::kSide ? link_.side : link_.commands)->receive(body);
    count(counters_, &Counters::bytes_received, sizeof header + body.size() + header.bulk_size);
  });
}

bool Connection::receive_bulk(Lock& lock, std::span<std::byte> destination, Purpose channel) {
  return attempt(lock, [&] {
    check_mapped(destination);
    (channel == Purpose::kSide ? link_.side : link_.commands)->receive_bulk(destination);
  });
}

void Connection::abandon() {
  link_.commands->abandon();
  link_.side->abandon();
  if (link_.registrar) link_.registrar->abandon();
  exit_watcher_ = Fd();
}

}  // namespace rgpu::client
