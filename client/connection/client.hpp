// A process's end of its connection, with the threads that keep it going. It is not destroyed at
// exit: programs call CUDA from exit handlers, and the worker ends when the sockets close.
#pragma once

#include "client/connection/command_stream.hpp"
#include "client/connection/connection.hpp"
#include "client/connection/host_work.hpp"
#include "client/connection/reconnector.hpp"
#include "client/connection/replies.hpp"
#include "client/connection/threads.hpp"

namespace rgpu::client {

class Client {
 public:
  // Throws LinkError.
  Client(const Lease& lease, Replies::Listener listener)
      : connection_(lease), replies_(connection_, lanes_, host_work_, std::move(listener)) {}

  void start_threads();

  // Ends the connection, and waits for those threads. Commands that have not left are dropped.
  void disconnect();

  // Once the worker has answered, and rgpud therefore knows of it.
  void note_open(Lock& lock) RGPU_LOCKED;

  Connection& connection() { return connection_; }
  const Connection& connection() const { return connection_; }
  HostWork& host_work() { return host_work_; }
  Mirrors& mirrors() { return mirrors_; }
  CommandStream& stream() { return stream_; }
  void flush(Lock& lock) RGPU_LOCKED { stream_.flush(lock); }
  std::uint64_t serial() const RGPU_LOCKED { return stream_.serial(); }

  void open(Lane& lane) RGPU_LOCKED;
  void close(const Lane& lane) RGPU_LOCKED { lanes_.erase(lane.id); }

  bool has_had_one_lane() const RGPU_LOCKED { return last_lane_ == 1; }
  bool has_waiting_lane() const RGPU_LOCKED {
    return std::ranges::any_of(lanes_, [](const auto& entry) { return entry.second->waiting; });
  }

  // Sends lane.command, and if it waits, fills lane.reply. False if the link has failed.
  bool submit(Lock& lock, Lane& lane, const Submission& submission) RGPU_LOCKED;

 private:
  void read_side_channel(Lock& lock) RGPU_LOCKED;
  void attend(Lock& lock, std::uint64_t sequence) RGPU_LOCKED;
  void start_serving_regions();
  void serve_span(Lock& lock, const RegionSpan& span, std::size_t bulk_size) RGPU_LOCKED;
  void watch_for_silence(Lock& lock) RGPU_LOCKED;

  Connection connection_;
  Lanes lanes_ RGPU_GUARDED;
  TaskPool pool_{connection_};
  CommandStream stream_{connection_};
  Mirrors mirrors_{connection_};
  HostWork host_work_{connection_, pool_, mirrors_};
  Replies replies_;
  Reconnector reconnector_{connection_};
  std::uint32_t last_lane_ RGPU_GUARDED = 0;

  std::uint64_t attend_until_ RGPU_GUARDED = 0;
  bool attending_ RGPU_GUARDED = false;
  bool pinging_ RGPU_GUARDED = false;
};

}  // namespace rgpu::client
