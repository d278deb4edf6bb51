// Blocking TCP sockets. Failures throw LinkError.
#pragma once

#include <chrono>
#include <initializer_list>
#include <vector>

#include "proto/base/fd.hpp"
#include "proto/link/address.hpp"
#include "proto/wire/codec.hpp"

namespace rgpu::tcp {

// Starts connecting to every address of the host at once.
class Dial {
 public:
  explicit Dial(const Address& address);

  // The first connection that is made.
  Fd finish(std::chrono::steady_clock::time_point deadline);

  // For a numeric address: its socket, which becomes writable when the attempt ends.
  Fd take_unfinished();

 private:
  std::vector<Fd> attempts_;
  int error_ = 0;
};

// The numeric addresses of the two ends.
Address peer_of(int socket);
Address own_address_of(int socket);

// Has the kernel notice within the link time-out that the peer's host is gone. A peer that is only
// stopped, as under a debugger, is not dropped.
void keep_alive(int socket);

// The same, and makes the socket blocking and prompt.
void tune(int socket);

// Fails the connection when sent bytes stay unacknowledged for a little more than the link
// time-out. Heartbeats should notice first: the kernel gives the cause to only one of a socket's
// threads, and "Broken pipe" to the others.
void limit_unacknowledged_time(int socket);

// After keep_alive(), in place of both: fails it when the peer's host has been out of reach for
// this long, or for a second more.
void limit_silence(int socket, std::chrono::seconds limit);

// Fails each read that gets no byte for this long; 0 lifts the limit.
void limit_read_time(int socket, std::chrono::seconds limit);

// Ends the connection with a reset, at once, even while other threads use the socket.
void reset(const Fd& socket);

// At most four parts.
void send_all(const Fd& socket, std::initializer_list<Bytes> parts);

[[noreturn]] void throw_link_error(int error);

}  // namespace rgpu::tcp
