// A process's two channels to its worker, the lock over all client state, and the first error.
#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "client/counters.hpp"
#include "client/lease.hpp"
#include "proto/link/ends.hpp"

namespace rgpu::client {

// A function that takes a Lock needs it held, and may release it while it waits.
using Lock = std::unique_lock<std::mutex>;

// Releases a lock for a scope.
class Unlocked {
 public:
  explicit Unlocked(Lock& lock) : lock_(lock) { lock_.unlock(); }
  Unlocked(const Unlocked&) = delete;
  ~Unlocked() { lock_.lock(); }

 private:
  Lock& lock_;
};

class Connection {
 public:
  // Throws LinkError.
  Connection(const Lease& lease, Counters* counters);

  std::mutex& mutex() { return mutex_; }
  Counters* counters() const { return counters_; }
  Transport transport() const { return transport_; }

  // Null if the link has no loans.
  Lender* lender() const { return link_.lender.get(); }

  // Notified on failure, and on the rarer changes that threads wait for.
  std::condition_variable& changed() { return changed_; }

  // The first failure is said on stderr and ends the link; all later I/O fails at once.
  void fail(Lock& lock, std::string_view cause);
  bool failed() const { return failed_; }

  // Each does its I/O without the lock, and returns false if the link has failed. The command
  // channel takes one sender and one receiver at a time; the side channel takes any sender.
  bool send_commands(Lock& lock, const Frame& frame);
  bool send_side(Lock& lock, const Frame& frame);
  bool receive(Lock& lock, Purpose channel, FrameHeader& header, Buffer& body);
  bool receive_bulk(Lock& lock, std::span<std::byte> destination);

  // In a forked child.
  void abandon();

 private:
  template <class Io>
  bool attempt(Lock& lock, Io io);
  void count_sent(const Frame& frame);
  void check_mapped(Bytes memory) const;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::mutex side_sender_;  // taken without mutex_
  ClientEnd link_;
  Transport transport_{};
  bool is_plain_socket_ = false;
  std::string server_;
  Counters* counters_;
  bool failed_ = false;
};

}  // namespace rgpu::client
