// Batches the commands of all threads, in the order that their calls were made. A batch leaves
// when it is large, when a call waits, or a short delay after its first command.
#pragma once

#include <chrono>
#include <vector>

#include "client/connection/connection.hpp"
#include "client/connection/lane.hpp"
#include "proto/wire/command_packer.hpp"

namespace rgpu::client {

struct FreedBlock {
  std::uint64_t context = 0;
  std::uint64_t address = 0;
  std::uint64_t size = 0;
};

struct Sending {
  bool is_stable = false;  // the bulk stays as it is until the worker is known to have it

  // A deferred free is kept back until the next command, or for 10 ms, in case the program then
  // allocates the same again. See take_back().
  std::optional<FreedBlock> frees{};

  // The command only waits for this context, as its frees would, and so need not follow them.
  std::uint64_t passes_frees_of = 0;
};

struct Submission {
  bool waits = false;
  Bytes bulk{};
  const Sending& how;
};

class CommandStream {
 public:
  static constexpr std::size_t kFlushBytes = 16 << 10;

  // 100 µs, or RGPU_FLUSH_US. Throws std::invalid_argument.
  static std::chrono::microseconds flush_delay();

  explicit CommandStream(Connection& connection) : connection_(connection) {
    connection.wake_on_failure(timer_);
  }

  // Appends the lane's command. Bulk has left when this returns. A waiting command has left too,
  // and marks its lane as waiting.
  void submit(Lock& lock, Lane& lane, const Submission& submission) RGPU_LOCKED;

  // If not, submit() only appends.
  bool may_block(const Lane& lane, const Submission& submission) const RGPU_LOCKED {
    return submission.waits || !submission.bulk.empty() || batch_.size() >= kFlushBytes ||
           is_out_of_credit(lane);
  }

  // Drops a free of this lane's that is kept back, and returns its address, or else 0.
  std::uint64_t take_back(const Lane& lane, std::uint64_t context, std::uint64_t size) RGPU_LOCKED;

  // Sends what is there. Only submit() may give bulk.
  void flush(Lock& lock, Bytes bulk = {}, bool is_stable = false) RGPU_LOCKED;

  // The number of commands so far.
  std::uint64_t serial() const RGPU_LOCKED { return serial_; }

  bool has_left(std::uint64_t serial) const RGPU_LOCKED { return serial <= serial_taken_; }

  // The lane's waiting call has its reply.
  void answered(const Lane& lane) RGPU_LOCKED;

  // The body of the thread that sends batches which are due, until the connection has ended.
  void flush_when_due(Lock& lock) RGPU_LOCKED;

 private:
  using Clock = std::chrono::steady_clock;

  struct Free {
    Lane* lane = nullptr;  // whose last command would append this first
    FreedBlock allocation;
    std::array<std::byte, sizeof(CommandHeader) + sizeof(std::uint64_t)> command{};
  };

  static bool is_out_of_credit(const Lane& lane) {
    return lane.bytes_sent - lane.bytes_run >= kLaneWindow;
  }

  void make_room(Lock& lock, const Lane& lane, bool for_bulk) RGPU_LOCKED;
  bool keep_back(Lane& lane, const FreedBlock& allocation) RGPU_LOCKED;
  void append_frees() RGPU_LOCKED;
  bool may_pass_frees(const Lane& lane, std::uint64_t context) const RGPU_LOCKED;
  void append(Lane& lane, Bytes command, std::uint8_t hints) RGPU_LOCKED;
  Frame frame_of_leaving(Bytes bulk) RGPU_LOCKED;
  Clock::time_point frees_due_from_now() const;
  void wake_timer() RGPU_LOCKED;

  Connection& connection_;
  const std::chrono::microseconds delay_ = flush_delay();
  Buffer batch_ RGPU_GUARDED;
  Buffer leaving_;  // these three belong to the thread that is sending
  Buffer packed_;
  CommandPacker packer_;
  bool sending_ RGPU_GUARDED = false;
  std::uint64_t serial_ RGPU_GUARDED = 0;
  std::uint64_t serial_taken_ RGPU_GUARDED = 0;  // the last command that is no longer in batch_

  // The last command's lane, while that command waits. The worker's reader is then inside that
  // call, and must be told when more commands follow.
  const Lane* last_waits_ RGPU_GUARDED = nullptr;
  std::uint64_t overtake_ RGPU_GUARDED = 0;

  std::vector<Free> frees_ RGPU_GUARDED;
  Clock::time_point frees_due_ RGPU_GUARDED;  // never, while a command that has passed them waits

  Clock::time_point due_ RGPU_GUARDED;
  std::condition_variable timer_;
  bool timer_parked_ RGPU_GUARDED = false;
};

}  // namespace rgpu::client
