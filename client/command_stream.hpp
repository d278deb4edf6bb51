// Batches the commands of all threads, in the order that their calls were made. A batch leaves
// when it is large, when a call waits, or a short delay after its first command.
#pragma once

#include <chrono>

#include "client/connection.hpp"
#include "client/lane.hpp"

namespace rgpu::client {

class CommandStream {
 public:
  static constexpr std::size_t kFlushBytes = 16 << 10;

  // 100 µs, or RGPU_FLUSH_US. Throws std::invalid_argument.
  static std::chrono::microseconds flush_delay();

  explicit CommandStream(Connection& connection) : connection_(connection) {}

  // Appends the lane's command. Bulk has left, and may be changed, when this returns. A waiting
  // command has left too, and marks its lane as waiting.
  void submit(Lock& lock, Lane& lane, bool waits, Bytes bulk);

  // Sends what is there. Only submit() may give bulk.
  void flush(Lock& lock, Bytes bulk = {});

  // The number of commands so far.
  std::uint64_t serial() const { return serial_; }

  // The lane's waiting call has its reply.
  void answered(const Lane& lane);

  // The body of the thread that sends batches which are due.
  void flush_when_due(Lock& lock);

 private:
  void make_room(Lock& lock, const Lane& lane, bool for_bulk);

  Connection& connection_;
  const std::chrono::microseconds delay_ = flush_delay();
  Buffer batch_;
  Buffer leaving_;
  bool sending_ = false;
  std::uint64_t serial_ = 0;
  std::uint64_t serial_taken_ = 0;  // the last command that is no longer in batch_

  // The last command's lane, while that command waits. The worker's reader is then inside that
  // call, and must be told when more commands follow.
  const Lane* last_waits_ = nullptr;
  std::uint64_t overtake_ = 0;

  std::chrono::steady_clock::time_point due_;
  std::condition_variable timer_;
  bool timer_parked_ = false;
};

}  // namespace rgpu::client
