#include "server/worker/link.hpp"

#include <unistd.h>

#include "server/log.hpp"

namespace rgpu::worker {

void Link::send(const Frame& frame, Audience audience) {
  constexpr std::size_t kMaxQueued = 32 << 10;
  const std::lock_guard one_sender(commands_sender_);
  if (audience == Audience::kNobody) {
    // First, as the frame may not fit the socket until the client reads.
    send_side({FrameType::kAttention, bytes_of(commands_->sent() + 1)});
  } else if (frame.type != FrameType::kReply) {
    queued_ += sizeof(FrameHeader) + frame.body.size() + frame.bulk.size();
    if (queued_ <= kMaxQueued) return commands_->queue(frame);
  }
  queued_ = 0;
  commands_->send(frame);
}

void Link::send_side(const Frame& frame) {
  const std::lock_guard one_sender(side_sender_);
  side_->send(frame);
}

// No exit handler runs: the driver's would wait for kernels that nobody wants any more.
void Link::leave() { _exit(0); }

// Both channels are told, because the client reports whichever it sees end first.
void Link::refuse(const char* reason) {
  log::warn("ending the connection: ", reason);
  alarm(2);
  const std::string words = std::string("its worker ended the connection: ") + reason;
  const Frame goodbye{FrameType::kGoodbye, bytes_at(words.data(), words.size())};
  try {
    send_side(goodbye);
    const std::lock_guard one_sender(commands_sender_);
    commands_->send(goodbye);
  } catch (const LinkError&) {
    leave();
  }
  _exit(1);
}

}  // namespace rgpu::worker
