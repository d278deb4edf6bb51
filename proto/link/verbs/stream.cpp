#include "proto/link/verbs/stream.hpp"

namespace rgpu::verbs {
namespace {

// The low half of an id is a slot for a receive, and the count of messages so far for a send.
constexpr std::uint64_t kReceive = std::uint64_t{1} << 32;
constexpr std::uint64_t kNote = std::uint64_t{2} << 32;

// Long enough for the input of a small inference to take one doorbell, and short enough for a long
// write to be copied while it travels.
constexpr std::uint32_t kLongestChain = 12;

// On the side channel, such a message is no heartbeat, and more are likely to follow it.
bool is_bulk(std::uint32_t message_bytes) { return message_bytes > 1024; }

}  // namespace

Stream::Stream(const std::shared_ptr<Connection>& connection, Window window, Urgency urgency)
    : QueuePair(connection, window.slots + kMostNotes, receives_for(window.slots), urgency),
      window_(window),
      buffers_(connection->device->make_buffers(note_offset() + sizeof(MessageHeader))) {}

std::size_t Stream::send_offset(std::uint32_t message) const {
  return std::size_t{message % window_.slots} * window_.slot_bytes;
}

std::size_t Stream::receive_offset(std::uint32_t slot) const {
  return std::size_t{window_.slots + slot} * window_.slot_bytes;
}

void Stream::start(Window peer) {
  if (peer.slots == 0 || peer.slot_bytes <= sizeof(MessageHeader)) {
    throw ProtocolError("the peer has no room for messages");
  }
  const Lock lock(mutex_);
  peer_ = peer;
  for (std::uint32_t slot = 0; slot < receives_for(window_.slots); ++slot)
    idle_slots_.push_back(slot);
  replenish();
}

std::uint32_t Stream::room() const {
  return std::min(window_.slots - (sent_ - finished_), peer_.slots - (sent_ - credited_));
}

// Only a chain's last message wakes the reader. A send is signalled now and then, to free the slots
// up to it, and wakes nobody who waits for bytes.
void Stream::write(std::initializer_list<Bytes> parts) {
  const std::size_t capacity =
      std::min(window_.slot_bytes, peer_.slot_bytes) - sizeof(MessageHeader);
  for (Gather source(parts); source.left() != 0;) {
    const auto wanted = static_cast<std::uint32_t>(std::min<std::size_t>(
        {(source.left() + capacity - 1) / capacity, kLongestChain, window_.slots / 2}));
    Lock lock(mutex_);
    if (room() < wanted) poll();
    wait(lock, Wake::kOnAny, [this] { return room() != 0; });
    const std::uint32_t count = std::min(wanted, room());
    lock.unlock();

    std::array<ibv_sge, kLongestChain> entries;
    for (std::uint32_t i = 0; i < count; ++i) {
      const std::size_t offset = send_offset(sent_ + i);
      const std::size_t size =
          source.copy_to(buffers_.memory.bytes().subspan(offset + sizeof(MessageHeader), capacity));
      entries[i] = buffers_.entry(offset, sizeof(MessageHeader) + size);
    }

    lock.lock();
    told_ = replaced_;
    std::array<ibv_send_wr, kLongestChain> chain;
    for (std::uint32_t i = 0; i < count; ++i) {
      const MessageHeader header{entries[i].length - std::uint32_t{sizeof header}, told_};
      std::memcpy(buffers_.memory.data() + send_offset(sent_), &header, sizeof header);
      chain[i] = send_request(++sent_, entries[i], 0);
    }
    chain[count - 1].send_flags = IBV_SEND_SOLICITED;
    if (sent_ - signalled_ >= window_.slots / 4) {
      signalled_ = sent_;
      chain[count - 1].send_flags |= IBV_SEND_SIGNALED;
    }
    post(std::span(chain).first(count));
    if (is_bulk(entries[0].length)) note_traffic();
  }
}

void Stream::fill(std::span<std::byte>& destination) {
  Lock lock(mutex_);
  while (!destination.empty()) {
    wait(lock, Wake::kOnSolicited, [this] { return arrived_ != consumed_; });
    Message& message = inbox_[consumed_ % kMostSlots];
    const std::size_t count = std::min(message.unread.size(), destination.size());
    lock.unlock();
    std::memcpy(destination.data(), message.unread.data(), count);
    lock.lock();
    destination = destination.subspan(count);
    message.unread = message.unread.subspan(count);
    if (message.unread.empty()) {
      idle_slots_.push_back(message.slot);
      ++consumed_;
      replenish();
    }
  }
}

// A note is signalled, and completes after all that went before it.
void Stream::drain() {
  Lock lock(mutex_);
  wait(lock, Wake::kOnAny, [this] { return notes_in_flight_ < kMostNotes; });
  send_note();
  wait(lock, Wake::kOnAny, [this] { return notes_in_flight_ == 0; });
}

void Stream::completed(std::uint64_t id) {
  if (id == kNote) {
    --notes_in_flight_;
  } else if (id >= kReceive) {
    received(static_cast<std::uint32_t>(id));
  } else {
    finished_ = static_cast<std::uint32_t>(id);
  }
  replenish();
}

void Stream::received(std::uint32_t slot) {
  Reader message(buffers_.memory.bytes().subspan(receive_offset(slot), window_.slot_bytes));
  const auto header = message.get<MessageHeader>();
  // A note's buffer is shared, so it may have carried a later count than the message after it.
  if (header.credited - credited_ <= sent_ - credited_) credited_ = header.credited;
  if (is_bulk(header.size)) note_traffic();
  if (header.size == 0) return idle_slots_.push_back(slot);
  if (arrived_ - consumed_ == window_.slots) throw ProtocolError("a message came without credit");
  inbox_[arrived_++ % kMostSlots] = {slot, message.take(header.size)};
}

// Receives are replaced a quarter of the window at a time. Credit rides on the next message, and
// goes in a note only when half of the window is waiting for it.
void Stream::replenish() {
  if (idle_slots_.size() >= window_.slots / 4) {
    std::array<ibv_sge, receives_for(kMostSlots)> entries;
    std::array<ibv_recv_wr, receives_for(kMostSlots)> chain;
    for (std::size_t i = 0; i < idle_slots_.size(); ++i) {
      entries[i] = buffers_.entry(receive_offset(idle_slots_[i]), window_.slot_bytes);
      chain[i] = receive_request(kReceive | idle_slots_[i], entries[i]);
    }
    post(std::span(chain).first(idle_slots_.size()));
    idle_slots_.clear();
    replaced_ = consumed_;
  }
  if (replaced_ - told_ >= window_.slots / 2 && notes_in_flight_ < kMostNotes) send_note();
}

void Stream::send_note() {
  told_ = replaced_;
  const MessageHeader header{0, told_};
  std::memcpy(buffers_.memory.data() + note_offset(), &header, sizeof header);
  ibv_sge entry = buffers_.entry(note_offset(), sizeof header);
  ibv_send_wr request = send_request(kNote, entry, IBV_SEND_SIGNALED);
  ++notes_in_flight_;
  post({&request, 1});
}

}  // namespace rgpu::verbs
