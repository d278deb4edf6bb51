#include "server/worker/link/link.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include "server/common/log.hpp"
#include "server/worker/share/share.hpp"

namespace rgpu::worker {
namespace {

constexpr std::size_t kMaxQueued = 32 << 10;

}  // namespace

Link::Link(Channels channels, bool lasts)
    : commands_(std::move(channels.commands)), side_(std::move(channels.side)) {
  commands_->report_copies(copies_);
  side_->count_copies(copies_);  // a client may exit with frames of that channel unread
  commands_->count_traffic(tally().traffic);
  side_->count_traffic(tally().traffic);
  if (!lasts) return;
  resumption_.emplace(*commands_, *side_);
  commands_->acknowledge_by([this](std::uint64_t last) {
    send_side({FrameType::kReceived, bytes_of(last)});
  });
  // A ping may be far behind on a slow link.
  side_->show_progress_by([this] { send_side({FrameType::kPong}); });
  side_->acknowledge_by([this](std::uint64_t) { send_side({FrameType::kPong}); });
}

void Link::send(const Frame& frame, Audience audience, StableBuffer stable) {
  const Stopwatch::OnLink on_link(stopwatch_);
  const std::lock_guard one_sender(commands_sender_);
  if (frame.type == FrameType::kReply && !finished_.empty()) send_finished(audience);
  send_locked(frame, audience, std::move(stable));
}

void Link::note_finished(std::uint64_t ticket) {
  if (ticket == 0) return;
  const std::lock_guard one_sender(commands_sender_);
  finished_.put(ticket);
  if (finished_.size() >= kMaxQueued / 4) send_finished(Audience::kNobody);
}

void Link::send_finished(Audience audience) {
  send_locked({FrameType::kFinished, finished_.bytes()}, audience);
  finished_.clear();
}

void Link::send_locked(const Frame& frame, Audience audience, StableBuffer stable) {
  if (audience == Audience::kNobody) {
    // First, as the frame may not fit the socket until the client reads.
    send_side({FrameType::kAttention, bytes_of(commands_->sent() + 1)});
  } else if (frame.type != FrameType::kReply) {
    queued_ += sizeof(FrameHeader) + frame.body.size() + frame.bulk.size();
    if (queued_ <= kMaxQueued) return commands_->queue(frame);
  }
  queued_ = 0;
  commands_->send(frame, std::move(stable));
}

void Link::send_side(const Frame& frame) {
  const std::lock_guard one_sender(side_sender_);
  side_->send(frame);
}

void Link::shut_down() {
  commands_->shut_down();
  side_->shut_down();
}

// No exit handler runs: the driver's would wait for kernels that nobody wants any more. rgpud is
// told first, since freeing memory takes a while and another worker may be about to ask for it.
void Link::leave() {
  if (!has_process_) return shut_down();
  shutdown(kDaemonDescriptor, SHUT_WR);
  _exit(0);
}

// Both channels are told, because the client reports whichever it sees end first.
void Link::refuse(const char* reason) {
  log::warn("ending the connection: ", reason);
  if (has_process_) alarm(2);
  const std::string words = std::string("its worker ended the connection: ") + reason;
  const Frame goodbye{FrameType::kGoodbye, bytes_at(words.data(), words.size())};
  try {
    send_side(goodbye);
    const std::lock_guard one_sender(commands_sender_);
    commands_->send(goodbye);
  } catch (const LinkError&) {
    return leave();
  }
  if (has_process_) _exit(1);
  shut_down();
}

}  // namespace rgpu::worker
