#include "proto/link/replay_buffer.hpp"

#include "proto/base/mapping.hpp"

namespace rgpu {

template <class Io>
bool ReplayBuffer::attempt(Io io) {
  if (is_cut_) return false;
  try {
    io();
    return true;
  } catch (const BadMemory&) {
    throw;
  } catch (const LinkError& error) {
    on_break_(error.what());
    return false;
  }
}

void ReplayBuffer::await_stream(Lock& lock, std::condition_variable& attached) {
  attached.wait(lock, [this] { return !is_cut_ || has_ended_; });
  if (has_ended_) throw LinkError(kConnectionClosed);
}

void ReplayBuffer::read(std::span<std::byte> destination) {
  for (Lock lock(reading_);; await_stream(lock, may_read_)) {
    const std::size_t wanted = destination.size();
    attempt([&] { stream_->fill(destination); });
    read_ += wanted - destination.size();
    if (destination.empty()) return;
  }
}

// The copy is made after the write, while the peer is at work.
void ReplayBuffer::write(std::uint64_t sequence, Bytes earlier, Bytes header, Bytes body,
                         Bytes bulk, StableBuffer stable) {
  Lock lock(writing_);
  for (backlog_.drop_up_to(acknowledged_); backlog_.size() > kWindow && !has_ended_;) {
    may_write_.wait_for(lock, std::chrono::milliseconds(is_cut_ ? 100 : 1));
    backlog_.drop_up_to(acknowledged_);
  }
  const bool has_left = catch_up() && attempt([&] {
                          stream_->write({earlier, header, body, bulk});
                        });
  if (!has_left && !bulk.empty() && !is_mapped(bulk)) throw BadMemory();
  backlog_.add(sequence, {earlier, header, body}, bulk, std::move(stable));
  if (has_left) written_ = backlog_.end();
  while (!catch_up()) await_stream(lock, may_write_);
  trim_backlog();
}

// So that a process does not keep the memory of its largest burst.
void ReplayBuffer::trim_backlog() {
  constexpr std::chrono::seconds kPeriod{5};
  if (backlog_.spare_blocks() == 0) return;
  const auto now = std::chrono::steady_clock::now();
  if (now < trimmed_ + kPeriod) return;
  trimmed_ = now;
  backlog_.trim();
}

bool ReplayBuffer::catch_up() {
  while (written_ != backlog_.end()) {
    if (is_cut_) return false;
    const Bytes piece = backlog_.at(written_);
    if (!is_mapped(piece)) throw BadMemory();
    if (!attempt([&] { stream_->write({piece}); })) return false;
    written_ += piece.size();
  }
  return true;
}

void ReplayBuffer::write_last(std::initializer_list<Bytes> parts) {
  const Lock lock(writing_);
  if (is_cut_ || !catch_up()) throw LinkError(kConnectionClosed);
  stream_->write(parts);
  stream_->drain();
}

void ReplayBuffer::acknowledge(std::uint64_t sequence) {
  for (std::uint64_t known = acknowledged_;
       known < sequence && !acknowledged_.compare_exchange_weak(known, sequence);) {
  }
}

void ReplayBuffer::cut() {
  const Lock lock(cutting_);
  if (is_cut_.exchange(true)) return;
  if (!has_ended_) stream_->reset();
  stream_->shut_down();
}

std::uint64_t ReplayBuffer::detach() {
  const Lock reading(reading_);
  const Lock writing(writing_);
  const Lock cutting(cutting_);
  stream_.reset();
  return read_;
}

void ReplayBuffer::attach(std::unique_ptr<ByteStream> stream, std::uint64_t peer_has_read) {
  const Lock reading(reading_);
  const Lock writing(writing_);
  const Lock cutting(cutting_);
  if (has_ended_) return;
  stream_ = std::move(stream);
  written_ = peer_has_read;
  is_cut_ = false;
  may_read_.notify_all();
  may_write_.notify_all();
}

void ReplayBuffer::replay() {
  const Lock lock(writing_);
  catch_up();
}

void ReplayBuffer::end() {
  has_ended_ = true;
  cut();
  const Lock reading(reading_);
  const Lock writing(writing_);
  may_read_.notify_all();
  may_write_.notify_all();
}

void ReplayBuffer::abandon() {
  if (stream_) stream_->abandon();
}

}  // namespace rgpu
