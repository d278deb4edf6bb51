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
  void note_open(Lock& lock);

  Connection& connection() { return connection_; }
  HostWork& host_work() { return host_work_; }
  Mirrors& mirrors() { return mirrors_; }
  CommandStream& stream() { return stream_; }
  void flush(Lock& lock) { stream_.flush(lock); }
  std::uint64_t serial() const { return stream_.serial(); }

  void open(Lane& lane);
  void close(const Lane& lane) { lanes_.erase(lane.id); }

  // Sends lane.command, and if it waits, fills lane.reply. False if the link has failed.
  bool submit(Lock& lock, Lane& lane, const Submission& submission);

 private:
  void read_side_channel(Lock& lock);
  void attend(Lock& lock, std::uint64_t sequence);
  void start_serving_regions();
  void serve_span(Lock& lock, const RegionSpan& span, std::size_t bulk_size);
  void watch_for_silence(Lock& lock);

  Connection connection_;
  Lanes lanes_;
  TaskPool pool_{connection_};
  CommandStream stream_{connection_};
  Mirrors mirrors_{connection_};
  HostWork host_work_{connection_, pool_, mirrors_};
  Replies replies_;
  Reconnector reconnector_{connection_};
  std::uint32_t last_lane_ = 0;

  std::uint64_t attend_until_ = 0;
  bool attending_ = false;
  bool pinging_ = false;
};

}  // namespace rgpu::client
