#include "proto/link/verbs/queue_pair.hpp"

#include <immintrin.h>
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>

#include "proto/base/random.hpp"
#include "proto/base/text.hpp"

namespace rgpu::verbs {
namespace {

using namespace std::chrono_literals;

// A packet is sent 7 times, 4.096 µs × 2^17 apart: a dead path shows after about 4 s. A count of 7
// would retry for ever on Soft-RoCE.
constexpr int kAckTimeout = 17;
constexpr int kRetries = 6;

template <class Request>
Request* link_up(std::span<Request> chain) {
  for (std::size_t i = 1; i < chain.size(); ++i) chain[i - 1].next = &chain[i];
  chain.back().next = nullptr;
  return chain.data();
}

void modify(ibv_qp* queue_pair, ibv_qp_state state, ibv_qp_attr attributes, int mask) {
  attributes.qp_state = state;
  if (const int error = Library::get().modify_qp(queue_pair, &attributes, mask | IBV_QP_STATE)) {
    throw LinkError(text("cannot connect a queue pair: ", errno_text(error), ". Check that the ",
                         "two RDMA ports reach each other, or choose others with --rdma-device"));
  }
}

}  // namespace

void Connection::shut_down() {
  shut = true;
  shutdown(socket.get(), SHUT_RDWR);
  const std::lock_guard lock(members_mutex);
  for (ibv_qp* member : members) {
    ibv_qp_attr attributes{};
    attributes.qp_state = IBV_QPS_ERR;
    Library::get().modify_qp(member, &attributes, IBV_QP_STATE);
  }
}

// The list of members changes only while a link is made or destroyed.
void Connection::abandon() {
  if (!socket) return;
  socket = Fd();
  for (ibv_qp* member : members) ::close(member->send_cq->channel->fd);
  device->abandon();
}

ibv_ah_attr address_of_peer(const Path& path) {
  constexpr std::size_t kSubnetPrefix = 8;
  const Gid& own = path.own.gid.gid;
  ibv_ah_attr address{};
  address.port_num = path.own.port.number;
  address.dlid = path.peer_lid;
  address.is_global = path.own.gid.fabric != kInfiniBand ||
                      !std::equal(own.begin(), own.begin() + kSubnetPrefix, path.peer_gid.begin());
  address.grh.dgid = std::bit_cast<ibv_gid>(path.peer_gid);
  address.grh.sgid_index = path.own.gid.index;
  address.grh.hop_limit = 64;
  address.grh.traffic_class = path.agreed.traffic_class;
  return address;
}

QueuePair::QueuePair(std::shared_ptr<Connection> connection, std::uint32_t sends,
                     std::uint32_t receives, Urgency urgency)
    : connection_(std::move(connection)),
      first_packet_(random_value<std::uint32_t>() & 0xffffff),
      urgency_(urgency) {
  const Library& library = Library::get();
  const Device& device = *connection_->device;
  events_.reset(library.create_comp_channel(device.context()));
  if (!events_) throw_verbs_error("make a completion channel", errno);
  move_out_of_the_way(events_->fd);
  fcntl(events_->fd, F_SETFL, O_NONBLOCK);

  // PVRDMA's rings are powers of two.
  sends = std::bit_ceil(sends);
  receives = std::bit_ceil(receives);
  completions_.reset(library.create_cq(device.context(), static_cast<int>(sends + receives),
                                       nullptr, events_.get(), 0));
  if (!completions_) throw_verbs_error("make a completion queue", errno);

  ibv_qp_init_attr wanted{};
  wanted.send_cq = wanted.recv_cq = completions_.get();
  wanted.cap = {sends, receives, 1, 1, 0};
  wanted.qp_type = IBV_QPT_RC;
  queue_pair_.reset(library.create_qp(device.domain(), &wanted));
  if (!queue_pair_) throw_verbs_error("make a queue pair", errno);
  const std::lock_guard lock(connection_->members_mutex);
  connection_->members.push_back(queue_pair_.get());
}

void QueuePair::close() {
  const std::lock_guard lock(connection_->members_mutex);
  std::erase(connection_->members, queue_pair_.get());
  queue_pair_.reset();
}

void QueuePair::connect(const Path& path, Endpoint peer, int remote_access) {
  ibv_qp_attr attributes{};
  attributes.port_num = path.own.port.number;
  attributes.qp_access_flags = remote_access;
  modify(queue_pair_.get(), IBV_QPS_INIT, attributes,
         IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);

  attributes.ah_attr = address_of_peer(path);
  attributes.path_mtu = static_cast<ibv_mtu>(path.agreed.mtu);
  attributes.dest_qp_num = peer.number;
  attributes.rq_psn = peer.first_packet;
  attributes.max_dest_rd_atomic = attributes.max_rd_atomic = path.agreed.reads;
  attributes.min_rnr_timer = 12;  // 0.64 ms
  modify(queue_pair_.get(), IBV_QPS_RTR, attributes,
         IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
             IBV_QP_MIN_RNR_TIMER);

  attributes.sq_psn = first_packet_;
  attributes.timeout = kAckTimeout;
  attributes.retry_cnt = kRetries;
  attributes.rnr_retry = 7;
  modify(queue_pair_.get(), IBV_QPS_RTS, attributes,
         IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
             IBV_QP_MAX_QP_RD_ATOMIC);
}

void QueuePair::fail(std::string cause) {
  if (failure_.empty()) failure_ = std::move(cause);
  woken_.notify_all();
}

void QueuePair::check() const {
  if (connection_->shut) throw LinkError(kConnectionClosed);
  if (!failure_.empty()) throw LinkError(failure_);
}

void QueuePair::post(std::span<ibv_send_wr> chain) {
  check();
  ibv_send_wr* refused = nullptr;
  if (const int error = ibv_post_send(queue_pair_.get(), link_up(chain), &refused)) {
    fail(text("the RDMA device took no more work: ", errno_text(error)));
    check();
  }
  if (urgency_ == Urgency::kSpinFirst) note_traffic();
}

void QueuePair::post(std::span<ibv_recv_wr> chain) {
  ibv_recv_wr* refused = nullptr;
  if (const int error = ibv_post_recv(queue_pair_.get(), link_up(chain), &refused)) {
    fail(text("the RDMA device took no more buffers: ", errno_text(error)));
  }
}

void QueuePair::poll() {
  std::array<ibv_wc, 16> batch;
  for (int count = batch.size(); count == batch.size();) {
    count = ibv_poll_cq(completions_.get(), batch.size(), batch.data());
    if (count < 0) return fail("the RDMA device has failed");
    if (count > 0 && urgency_ == Urgency::kSpinFirst) note_traffic();
    for (const ibv_wc& completion : std::span(batch).first(count)) {
      if (completion.status != IBV_WC_SUCCESS) {
        return fail(text("the RDMA link has failed (",
                         Library::get().wc_status_str(completion.status), ")"));
      }
      if (failure_.empty()) completed(completion.wr_id);
    }
    if (count > 0 && has_sleeper_) woken_.notify_all();
  }
}

// On PVRDMA even an empty poll is a trap to the hypervisor, so the polls of a spin are few, and
// ever further apart. Together they last about 130 µs.
void QueuePair::wait_a_little(Lock& lock, Wake wake, Waiting& waiting) {
  check();
  if (urgency_ == Urgency::kSpinFirst && waiting.polls < kSpinPolls) {
    if (waiting.polls == 0) {
      waiting.began = Clock::now();
    } else {
      const auto due = waiting.began + 130ns * waiting.polls * waiting.polls;
      lock.unlock();
      while (Clock::now() < due) _mm_pause();
      lock.lock();
    }
    ++waiting.polls;
    poll();
  } else if (armed_ < wake) {
    // What completed before this raises no event, so it is looked for afterwards.
    armed_ = wake;
    if (ibv_req_notify_cq(completions_.get(), wake == Wake::kOnSolicited) != 0) {
      fail("the RDMA device has failed");
    }
    poll();
  } else if (has_sleeper_) {
    woken_.wait(lock);
  } else {
    sleep(lock, wake);
  }
}

void QueuePair::sleep(Lock& lock, Wake wake) {
  Connection& shared = *connection_;
  const Clock::time_point now = Clock::now();
  Clock::duration pause = std::min<Clock::duration>(shared.deadline.load() - now, 1h);
  if (pause <= 0s) return fail("the RDMA ports do not reach each other");
  if (!shared.has_woken.at(static_cast<int>(wake))) {
    pause = std::min(
        pause, std::clamp<Clock::duration>((now - shared.last_traffic.load()) / 4, 200us, 400ms));
  }
  const timespec limit{pause / 1s, (pause % 1s) / 1ns};
  std::array<pollfd, 2> watched{{{events_->fd, POLLIN, 0}, {shared.socket.get(), POLLIN, 0}}};

  has_sleeper_ = true;
  lock.unlock();
  ppoll(watched.data(), watched.size(), &limit, nullptr);
  lock.lock();
  has_sleeper_ = false;
  woken_.notify_all();

  ibv_cq* queue = nullptr;
  void* unused = nullptr;
  if (watched[0].revents != 0) {
    if (Library::get().get_cq_event(events_.get(), &queue, &unused) == 0) {
      Library::get().ack_cq_events(queue, 1);
      shared.has_woken.at(static_cast<int>(std::exchange(armed_, Wake::kNever))) = true;
    } else if (errno != EAGAIN && errno != EINTR) {
      fail("the RDMA device has gone");
    }
  }
  poll();
  if (watched[1].revents == 0) return;
  peer_has_left_ = failure_.empty();
  fail((watched[1].revents & POLLERR) != 0 ? "the connection was cut" : kConnectionClosed);
}

}  // namespace rgpu::verbs
