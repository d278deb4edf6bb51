#include "proto/link/channel.hpp"

#include "proto/base/text.hpp"

namespace rgpu {

void Channel::add_copies(std::uint64_t bytes) {
  if (copies_ != nullptr && bytes != 0) copies_->fetch_add(bytes, std::memory_order_relaxed);
}

FrameHeader Channel::next_header(const Frame& frame) {
  add_copies(frame.bulk.size());
  untold_bytes_.store(0, std::memory_order_relaxed);
  FrameHeader header{.type = frame.type,
                     .body_size = static_cast<std::uint32_t>(frame.body.size()),
                     .bulk_size = static_cast<std::uint32_t>(frame.bulk.size()),
                     .sequence = ++sent_,
                     .acknowledged = received_.load(std::memory_order_relaxed)};
  if (traffic_ != nullptr) traffic_->sent += sizeof header + header.body_size + header.bulk_size;
  if (reports_ && copies_->load(std::memory_order_relaxed) != 0) {
    const std::uint64_t untold = copies_->exchange(0, std::memory_order_relaxed);
    header.copied = static_cast<std::uint32_t>(std::min<std::uint64_t>(untold, UINT32_MAX));
    add_copies(untold - header.copied);
  }
  return header;
}

void Channel::send(const Frame& frame, StableBuffer stable) {
  if (replay_ && !stable) add_copies(frame.bulk.size());
  const FrameHeader header = next_header(frame);
  const bool is_last = frame.type == FrameType::kGoodbye;
  if (!replay_) {
    stream_->write({queued_.bytes(), bytes_of(header), frame.body, frame.bulk});
    if (is_last) stream_->drain();
  } else if (is_last) {
    replay_->write_last({queued_.bytes(), bytes_of(header), frame.body});
  } else {
    replay_->write(header.sequence, queued_.bytes(), bytes_of(header), frame.body, frame.bulk,
                   std::move(stable));
  }
  queued_.clear();
}

void Channel::queue(const Frame& frame) {
  queued_.put(next_header(frame));
  queued_.append(frame.body);
  queued_.append(frame.bulk);
}

FrameHeader Channel::receive(Buffer& body) {
  if (bulk_left_ != 0) throw ProtocolError("a frame has bulk bytes that its type does not take");
  FrameHeader header;
  read(std::as_writable_bytes(std::span(&header, 1)));
  check_frame(header);
  body.clear();
  read(body.extend(header.body_size));
  if (header.type == FrameType::kGoodbye) throw Goodbye(printable(body.bytes()));
  if (header.sequence != received_ + 1 || header.acknowledged > sent_) {
    throw ProtocolError(text("frame ", header.sequence, ", which acknowledges ",
                             header.acknowledged, ", is out of sequence"));
  }
  add_copies(std::uint64_t{header.bulk_size} + header.copied);
  if (traffic_ != nullptr)
    traffic_->received += sizeof header + header.body_size + header.bulk_size;
  if (replay_) replay_->acknowledge(header.acknowledged);
  untold_bytes_ += sizeof header + header.body_size + header.bulk_size;
  bulk_left_ = header.bulk_size;
  if (bulk_left_ == 0) finish_frame();
  return header;
}

void Channel::receive_bulk(std::span<std::byte> destination) {
  if (destination.empty()) return;
  if (destination.size() > bulk_left_) throw ProtocolError("a frame lacks its bulk bytes");
  read(destination);
  bulk_left_ -= destination.size();
  if (bulk_left_ == 0) finish_frame();
}

void Channel::read(std::span<std::byte> destination) {
  constexpr std::size_t kStep = 128 << 10;
  for (; show_ && destination.size() > kStep; destination = destination.subspan(kStep)) {
    replay_->read(destination.first(kStep));
    show_();
  }
  replay_ ? replay_->read(destination) : stream_->read(destination);
}

void Channel::finish_frame() {
  ++received_;
  if (tell_ && untold_bytes_ >= kMostUnacknowledged) {
    untold_bytes_ = 0;
    tell_(received_);
  }
}

ReplayBuffer& Channel::outlast(std::function<void(const char*)> on_break) {
  return *(replay_ = std::make_unique<ReplayBuffer>(std::move(stream_), std::move(on_break)));
}

void Channel::acknowledge(std::uint64_t sequence) {
  if (!replay_ || sequence > sent_)
    throw ProtocolError("a frame that was not sent is acknowledged");
  replay_->acknowledge(sequence);
}

void check_frame(const FrameHeader& header) {
  if (header.format != kFrameFormat)
    throw ProtocolError(text("a frame has the unknown format ", header.format));
  if (header.body_size > kMaxBody || header.bulk_size > kMaxBulk) {
    throw ProtocolError(text("a frame of ", header.body_size, " + ", header.bulk_size,
                             " bytes is over the limit of ", kMaxBody, " + ", kMaxBulk));
  }
}

std::string printable(Bytes words) {
  std::string line(as_text(words).substr(0, 500));
  std::replace_if(
      line.begin(), line.end(), [](char c) { return c < ' ' || c > '~'; }, '?');
  return line;
}

}  // namespace rgpu
