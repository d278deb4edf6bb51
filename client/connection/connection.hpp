// A process's two channels to its worker, the lock over all client state, and the first error.
#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "client/connection/lease.hpp"
#include "client/connection/lock.hpp"
#include "client/stats/costs.hpp"
#include "client/stats/counters.hpp"
#include "proto/base/fd.hpp"
#include "proto/base/thread_group.hpp"
#include "proto/link/resumption.hpp"

namespace rgpu::client {

class Connection {
 public:
  // Throws LinkError.
  explicit Connection(Lease lease);
  ~Connection();

  std::mutex& mutex() { return mutex_; }
  const Lease& lease() const { return lease_; }
  Transport transport() const RGPU_LOCKED { return transport_; }

  // Each is null unless `rgpu run` has asked for it.
  Counters* counters() const { return counters_; }
  Costs* costs() const { return costs_; }

  // Null unless the connection lasts. The rest of these are for one that does.
  Resumption* resumption() { return resumption_ ? &*resumption_ : nullptr; }
  const Key& key() const RGPU_LOCKED { return key_; }
  bool began_on_tcp() const { return began_on_tcp_; }
  bool has_exit_watcher() const { return static_cast<bool>(exit_watcher_); }
  void note_link(Transport transport, const Key& key) RGPU_LOCKED;

  // Whether memory that was sent from a stable buffer may have to be sent again.
  bool holds_stable_buffers() const RGPU_LOCKED {
    return !link_.commands->is_acknowledged(last_stable_);
  }

  // Null if the link has no regions.
  Registrar* registrar() const { return link_.registrar.get(); }

  ThreadGroup& threads() { return threads_; }

  // Notified on failure, and on the rarer changes that threads wait for.
  std::condition_variable& changed() { return changed_; }

  // For a thread that sleeps on something else: that is notified on failure too.
  void wake_on_failure(std::condition_variable& sleeper) { sleepers_.push_back(&sleeper); }

  // The first failure is said on stderr and ends the link; all later I/O fails at once.
  void fail(Lock& lock, std::string_view cause) RGPU_LOCKED;

  // The same without a word.
  void close(Lock& lock) RGPU_LOCKED;
  bool failed() const RGPU_LOCKED { return failed_; }

  // Each does its I/O without the lock, and returns false if the link has failed. The command
  // channel takes one sender and one receiver at a time; the side channel takes any sender.
  bool send_commands(Lock& lock, const Frame& frame, bool is_stable = false) RGPU_LOCKED;
  bool send_side(Lock& lock, const Frame& frame) RGPU_LOCKED;
  bool receive(Lock& lock, Purpose channel, FrameHeader& header, Buffer& body) RGPU_LOCKED;
  bool receive_bulk(Lock& lock, std::span<std::byte> destination,
                    Purpose channel = Purpose::kCommands) RGPU_LOCKED;
  void acknowledge(std::uint64_t sequence) { link_.commands->acknowledge(sequence); }

  // In a forked child.
  void abandon();

 private:
  template <class Io>
  bool attempt(Lock& lock, Io io) RGPU_LOCKED;
  void start_to_last() RGPU_LOCKED;
  void tell_exit_watcher() RGPU_LOCKED;
  void write_side(const Frame& frame);
  void count_sent(const Frame& frame);
  void check_mapped(Bytes memory) const;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::condition_variable*> sleepers_{&changed_};
  std::mutex side_sender_;  // taken without mutex_
  const Lease lease_;
  ClientEnd link_;
  Transport transport_ RGPU_GUARDED{};
  bool is_plain_socket_ = false;  // and stays one
  Counters* counters_;
  Costs* costs_;

  std::optional<Resumption> resumption_;
  Key key_ RGPU_GUARDED{};
  bool began_on_tcp_ = false;
  Fd exit_watcher_;
  std::uint64_t last_stable_ RGPU_GUARDED = 0;
  bool failed_ RGPU_GUARDED = false;
  ThreadGroup threads_;
};

}  // namespace rgpu::client
