#include "proto/link/verbs/region_queue.hpp"

#include <numeric>

namespace rgpu::verbs {
namespace {

constexpr std::uint64_t kSend = 0;
constexpr std::uint64_t kQueuedReceive = 1;
constexpr std::size_t kNoteOffset = sizeof(TransferRequest);

}  // namespace

RegionQueue::RegionQueue(const std::shared_ptr<Connection>& connection, Find find)
    : QueuePair(connection, kMaxPieces, kMaxPieces + 1, Urgency::kSpinFirst),
      find_(std::move(find)),
      buffers_(connection->device->make_buffers(kNoteOffset + kNoteBytes)) {}

void RegionQueue::start(const Path& path, Endpoint peer) {
  const bool two_sided = path.agreed.two_sided != 0;
  connect(path, peer, two_sided ? 0 : kRemoteAccess);
  if (!two_sided) return;
  const Lock lock(mutex_);
  ibv_sge entry = buffers_.entry(0, sizeof(TransferRequest));
  ibv_recv_wr request = receive_request(kQueuedReceive, entry);
  post({&request, 1});
}

void RegionQueue::completed(std::uint64_t id) {
  if (id == kQueuedReceive) {
    ++receives_done_;
  } else {
    --sends_in_flight_;
  }
}

void RegionQueue::send_note() {
  ibv_sge entry = buffers_.entry(kNoteOffset, kNoteBytes);
  ibv_send_wr note = send_request(kSend, entry, IBV_SEND_SIGNALED);
  ++sends_in_flight_;
  post({&note, 1});
}

void RegionQueue::serve_one() {
  Lock lock(mutex_);
  auto await_receives = [&](std::uint64_t count) {
    receives_awaited_ += count;
    wait(lock, Wake::kOnAny, [this] { return receives_done_ >= receives_awaited_; });
  };
  await_receives(1);
  const auto request = Reader(buffers_.memory.bytes()).get<TransferRequest>();
  if (request.count == 0 || request.count > kMaxPieces) {
    throw ProtocolError("the worker asked for a transfer of too many pieces");
  }
  const auto sizes = std::span(request.sizes).first(request.count);
  const std::uint64_t size = std::accumulate(sizes.begin(), sizes.end(), std::uint64_t{0});
  const auto registration = find_({request.address, size, request.key});

  // The pieces, then the next request.
  std::array<ibv_sge, kMaxPieces + 1> entries;
  std::array<ibv_recv_wr, kMaxPieces + 1> receives;
  std::array<ibv_send_wr, kMaxPieces> sends;
  std::uint64_t address = request.address;
  for (std::size_t i = 0; i < sizes.size(); address += sizes[i++]) {
    entries[i] = {address, sizes[i], registration->local_key()};
    receives[i] = receive_request(kQueuedReceive, entries[i]);
    sends[i] = send_request(kSend, entries[i], IBV_SEND_SIGNALED);
  }
  entries[sizes.size()] = buffers_.entry(0, sizeof request);
  receives[sizes.size()] = receive_request(kQueuedReceive, entries[sizes.size()]);

  if (request.direction == Direction::kToWorker) {
    post(std::span(receives).subspan(sizes.size(), 1));
    sends_in_flight_ += sizes.size();
    post(std::span(sends).first(sizes.size()));
  } else {
    post(std::span(receives).first(sizes.size() + 1));
    send_note();
    await_receives(sizes.size());
    send_note();
  }
  wait(lock, Wake::kOnAny, [this] { return sends_in_flight_ == 0; });
}

}  // namespace rgpu::verbs
