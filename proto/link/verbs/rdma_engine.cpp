#include "proto/link/verbs/rdma_engine.hpp"

namespace rgpu::verbs {
namespace {

// A send's id is its number, from 1.
constexpr std::uint64_t kIncoming = 0;

}  // namespace

RdmaEngine::RdmaEngine(const std::shared_ptr<Connection>& connection, std::size_t bounce_bytes)
    : QueuePair(connection, kDepth, kMaxPieces, Urgency::kSpinFirst),
      bounce_bytes_(bounce_bytes),
      buffers_(device().make_buffers(bounce_bytes + sizeof(TransferRequest) + kNoteBytes)) {}

void RdmaEngine::start(const Path& path, Endpoint peer) {
  path_ = path;
  connect(path, peer);
}

void RdmaEngine::completed(std::uint64_t id) {
  if (id == kIncoming) {
    ++receives_done_;
  } else {
    sends_done_ = id;
  }
}

void RdmaEngine::send(std::span<ibv_send_wr> chain) {
  for (ibv_send_wr& request : chain) request.wr_id = ++sends_posted_;
  chain.back().send_flags = IBV_SEND_SIGNALED;
  post(chain);
}

void RdmaEngine::await_sends(Lock& lock, std::uint64_t count) {
  wait(lock, Wake::kOnAny, [&] { return sends_done_ >= count; });
}

// That a WRITE has completed means only that the peer's card has it. A READ behind it completes
// once the bytes are in memory, so that no reply on another queue pair can come before them.
void RdmaEngine::post_one_sided(Lock& lock, Direction direction, RegionSpan span,
                                std::span<ibv_sge> entries) {
  std::array<ibv_send_wr, kMaxPieces + 1> chain;
  std::size_t length = 0;
  auto add = [&](ibv_wr_opcode opcode, ibv_sge& entry, std::uint64_t address) {
    ibv_send_wr& request = chain[length++] = send_request(0, entry, 0);
    request.opcode = opcode;
    request.wr.rdma.remote_addr = address;
    request.wr.rdma.rkey = static_cast<std::uint32_t>(span.key);
  };
  const bool writes = direction == Direction::kToClient;
  for (ibv_sge& entry : entries) {
    add(writes ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ, entry, span.address);
    span.address += entry.length;
  }
  ibv_sge last_byte = buffers_.entry(bounce_bytes_ + sizeof(TransferRequest), 1);
  if (writes) add(IBV_WR_RDMA_READ, last_byte, span.address - 1);
  wait(lock, Wake::kOnAny, [&] { return sends_posted_ + length - sends_done_ <= kDepth; });
  send(std::span(chain).first(length));
}

void RdmaEngine::move_two_sided(Lock& lock, Direction direction, RegionSpan span,
                                std::span<ibv_sge> entries) {
  TransferRequest request{span.address, span.key, direction,
                          static_cast<std::uint32_t>(entries.size())};
  std::array<ibv_recv_wr, kMaxPieces> receives;
  std::array<ibv_send_wr, kMaxPieces> sends;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    request.sizes[i] = entries[i].length;
    receives[i] = receive_request(kIncoming, entries[i]);
    sends[i] = send_request(0, entries[i], 0);
  }
  const bool to_client = direction == Direction::kToClient;
  ibv_sge note = buffers_.entry(bounce_bytes_ + sizeof request, kNoteBytes);
  if (to_client) receives[0] = receives[1] = receive_request(kIncoming, note);
  const std::size_t expected = to_client ? 2 : entries.size();
  receives_posted_ += expected;
  post(std::span(receives).first(expected));

  std::memcpy(buffers_.memory.data() + bounce_bytes_, &request, sizeof request);
  ibv_sge request_entry = buffers_.entry(bounce_bytes_, sizeof request);
  ibv_send_wr ask = send_request(0, request_entry, 0);
  send({&ask, 1});
  if (to_client) {
    wait(lock, Wake::kOnAny, [this] { return receives_done_ + 1 >= receives_posted_; });
    send(std::span(sends).first(entries.size()));
  }
  wait(lock, Wake::kOnAny,
       [this] { return receives_done_ == receives_posted_ && sends_done_ == sends_posted_; });
}

void RdmaEngine::post_pieces(Lock& lock, Direction direction, RegionSpan span,
                             std::span<const LocalPiece> pieces) {
  std::array<ibv_sge, kMaxPieces> entries;
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    entries.at(i) = pieces[i].registration->entry(pieces[i].bytes);
  }
  const std::span used = std::span(entries).first(pieces.size());
  path_.agreed.two_sided != 0 ? move_two_sided(lock, direction, span, used)
                              : post_one_sided(lock, direction, span, used);
}

void RdmaEngine::bounce(Lock& lock, Direction direction, RegionSpan span,
                        std::span<std::byte> bytes) {
  if (copies_ != nullptr) *copies_ += bytes.size();
  for (std::size_t offset = 0; offset < bytes.size(); offset += bounce_bytes_) {
    const std::size_t size = std::min(bounce_bytes_, bytes.size() - offset);
    const LocalPiece piece{buffers_.memory.bytes().first(size), buffers_.registration.get()};
    if (direction == Direction::kToClient) std::memcpy(piece.bytes.data(), &bytes[offset], size);
    post_pieces(lock, direction, span.part(offset, size), {&piece, 1});
    await_sends(lock, sends_posted_);
    if (direction == Direction::kToWorker) std::memcpy(&bytes[offset], piece.bytes.data(), size);
  }
}

std::uint64_t RdmaEngine::begin(Direction direction, RegionSpan span,
                                std::span<const LocalPiece> pieces) {
  const std::lock_guard one_beginner(beginning_);
  Lock lock(mutex_);
  while (!pieces.empty()) {
    std::size_t count = 0;
    while (count < std::min(pieces.size(), kMaxPieces) && pieces[count].registration != nullptr) {
      ++count;
    }
    if (count != 0) {
      post_pieces(lock, direction, span, pieces.first(count));
    } else {
      bounce(lock, direction, span, pieces[count++].bytes);
    }
    for (const LocalPiece& piece : pieces.first(count)) span.address += piece.bytes.size();
    pieces = pieces.subspan(count);
  }
  return sends_posted_;
}

void RdmaEngine::finish(std::uint64_t number) {
  Lock lock(mutex_);
  await_sends(lock, number);
}

}  // namespace rgpu::verbs
