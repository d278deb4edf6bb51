// An RC queue pair with a completion queue of its own, on which several threads can wait.
#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <vector>

#include "proto/base/fd.hpp"
#include "proto/link/verbs/device.hpp"
#include "proto/link/verbs/ports/ports.hpp"

namespace rgpu::verbs {

using Clock = std::chrono::steady_clock;

// Which completions end a sleep. A failure always does.
enum class Wake { kNever, kOnSolicited, kOnAny };

// What the queue pairs of one link share.
struct Connection {
  Connection(std::shared_ptr<Device> open, Fd connected)
      : device(std::move(open)), socket(std::move(connected)) {}

  // Ends the link at both ends. The peer can no longer reach this end's memory.
  void shut_down();
  void abandon();

  std::shared_ptr<Device> device;
  Fd socket;  // RC does not tell that a peer has gone; this does
  std::atomic<bool> shut = false;
  std::atomic<Clock::time_point> deadline = Clock::time_point::max();  // for every wait

  // Until a kind of wake-up has been seen to work, sleeps are timed: the longer that the link has
  // been quiet, the longer they are.
  std::array<std::atomic<bool>, 3> has_woken{};
  std::atomic<Clock::time_point> last_traffic = Clock::now();

  std::mutex members_mutex;
  std::vector<ibv_qp*> members;
};

struct Path {
  Choice own;
  Offer agreed;
  Gid peer_gid;
  std::uint16_t peer_lid;
};

// How to reach the peer. Inside an InfiniBand subnet its LID is enough.
ibv_ah_attr address_of_peer(const Path& path);

// A base for the protocols on a queue pair. Its mutex guards their state too.
class QueuePair {
 public:
  // A wait polls an empty queue at most this often before it sleeps.
  static constexpr int kSpinPolls = 32;

  QueuePair(const QueuePair&) = delete;
  virtual ~QueuePair() { close(); }

  Endpoint endpoint() const { return {queue_pair_->qp_num, first_packet_}; }

  // `remote_access` is what the peer may do through this queue pair.
  void connect(const Path& path, Endpoint peer, int remote_access = 0);

 protected:
  using Lock = std::unique_lock<std::mutex>;

  QueuePair(std::shared_ptr<Connection> connection, std::uint32_t sends, std::uint32_t receives,
            Urgency urgency);

  // Each links the requests into a chain, and rings one doorbell.
  void post(std::span<ibv_send_wr> chain);
  void post(std::span<ibv_recv_wr> chain);

  // Gets the id of each work request that has succeeded.
  virtual void completed(std::uint64_t id) = 0;

  // Where sleeps are timed, they grow with the time since this. Heartbeats must not count.
  void note_traffic() const { connection_->last_traffic = Clock::now(); }

  void poll();
  void check() const;

  template <class Done>
  void wait(Lock& lock, Wake wake, Done done) {
    for (Waiting waiting; !done();) wait_a_little(lock, wake, waiting);
  }

  // Destroys the queue pair. A derived class calls it before its buffers go.
  void close();

  // Whether the failure is only that the peer has left.
  bool peer_has_left() const { return peer_has_left_; }

  Connection& connection() const { return *connection_; }

  std::mutex mutex_;

 private:
  struct Waiting {
    int polls = 0;
    Clock::time_point began;
  };

  void wait_a_little(Lock& lock, Wake wake, Waiting& waiting);
  void sleep(Lock& lock, Wake wake);
  void fail(std::string cause);

  std::shared_ptr<Connection> connection_;
  Owned<ibv_comp_channel, &Library::destroy_comp_channel> events_;
  Owned<ibv_cq, &Library::destroy_cq> completions_;
  Owned<ibv_qp, &Library::destroy_qp> queue_pair_;
  std::uint32_t first_packet_;
  Urgency urgency_;

  Wake armed_ = Wake::kNever;
  bool has_sleeper_ = false;
  std::condition_variable woken_;
  std::atomic<bool> peer_has_left_ = false;
  std::string failure_;  // the first
};

// A work request for one buffer, which must outlive its posting.
inline ibv_send_wr send_request(std::uint64_t id, ibv_sge& buffer, unsigned flags) {
  ibv_send_wr request{};
  request.wr_id = id;
  request.sg_list = &buffer;
  request.num_sge = 1;
  request.opcode = IBV_WR_SEND;
  request.send_flags = flags;
  return request;
}

inline ibv_recv_wr receive_request(std::uint64_t id, ibv_sge& buffer) {
  return {.wr_id = id, .next = nullptr, .sg_list = &buffer, .num_sge = 1};
}

}  // namespace rgpu::verbs
