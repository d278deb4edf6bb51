#include "proto/link/verbs/loopback.hpp"

namespace rgpu::verbs {

Loopback::Loopback(std::shared_ptr<Device> device, const Path& link)
    : QueuePair(std::make_shared<Connection>(std::move(device), Fd()), 1, 1, Urgency::kSpinFirst) {
  connect({link.own, link.agreed, link.own.gid.gid, link.own.port.lid}, endpoint());
}

// The client's patience with a worker does not run out meanwhile: another thread answers its pings.
void Loopback::copy(ibv_sge from, ibv_sge to) {
  connection().deadline = Clock::now() + std::chrono::seconds(5);
  Lock lock(mutex_);
  ibv_recv_wr receive = receive_request(0, to);
  ibv_send_wr send = send_request(0, from, IBV_SEND_SIGNALED);
  unfinished_ = 2;
  post({&receive, 1});
  post({&send, 1});
  wait(lock, Wake::kOnAny, [this] { return unfinished_ == 0; });
}

}  // namespace rgpu::verbs
