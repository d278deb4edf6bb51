#include "proto/link/tcp/channel.hpp"

#include <sys/socket.h>

#include <cerrno>

#include "proto/link/tcp/socket.hpp"
#include "proto/text.hpp"

namespace rgpu::tcp {

Channel::Channel(Fd socket) : socket_(std::move(socket)) { tune(socket_.get()); }

FrameHeader Channel::next_header(const Frame& frame) {
  return {.type = frame.type,
          .body_size = static_cast<std::uint32_t>(frame.body.size()),
          .bulk_size = static_cast<std::uint32_t>(frame.bulk.size()),
          .sequence = ++sent_,
          .acknowledged = received_.load(std::memory_order_relaxed)};
}

void Channel::send(const Frame& frame) {
  const FrameHeader header = next_header(frame);
  send_all(socket_, {queued_.bytes(), bytes_of(header), frame.body, frame.bulk});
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
  bulk_left_ = header.bulk_size;
  if (bulk_left_ == 0) ++received_;
  return header;
}

void Channel::receive_bulk(std::span<std::byte> destination) {
  if (destination.empty()) return;
  if (destination.size() > bulk_left_) throw ProtocolError("a frame lacks its bulk bytes");
  read(destination);
  bulk_left_ -= destination.size();
  if (bulk_left_ == 0) ++received_;
}

void Channel::read(std::span<std::byte> destination) {
  while (!destination.empty()) {
    if (!unread_.empty()) {
      const std::size_t count = std::min(unread_.size(), destination.size());
      std::memcpy(destination.data(), unread_.data(), count);
      unread_ = unread_.subspan(count);
      destination = destination.subspan(count);
      continue;
    }
    const bool direct = destination.size() >= ahead_.size();
    const std::span<std::byte> into = direct ? destination : ahead_;
    const ssize_t count = recv(socket_.get(), into.data(), into.size(), 0);
    if (count == 0) throw LinkError("the connection was closed");
    if (count < 0) {
      if (errno != EINTR) throw_link_error(errno);
    } else if (direct) {
      destination = destination.subspan(count);
    } else {
      unread_ = into.first(count);
    }
  }
}

void Channel::shut_down() { shutdown(socket_.get(), SHUT_RDWR); }

}  // namespace rgpu::tcp
