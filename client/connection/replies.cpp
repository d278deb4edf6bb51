#include "client/connection/replies.hpp"

#include "proto/base/text.hpp"

namespace rgpu::client {

template <class Done>
void Replies::read_until(Lock& lock, std::condition_variable& wake, Done done) {
  while (!done()) {
    if (reading_) {
      followers_.push_back(&wake);
      wake.wait(lock);
      std::erase(followers_, &wake);
      continue;
    }
    if (connection_.failed()) break;
    reading_ = true;
    try {
      read_frame(lock);
    } catch (const std::exception& error) {
      connection_.fail(lock, error.what());
    }
    reading_ = false;
  }
  if (!reading_ && !followers_.empty()) followers_.front()->notify_one();
}

void Replies::await_reply(Lock& lock, Lane& lane) {
  read_until(lock, lane.wake, [&] { return !lane.waiting; });
}

void Replies::await_frame(Lock& lock, std::uint64_t sequence) {
  std::condition_variable wake;
  read_until(lock, wake, [&]() RGPU_LOCKED { return last_frame_ >= sequence; });
}

void Replies::read_frame(Lock& lock) {
  FrameHeader header;
  if (!connection_.receive(lock, Purpose::kCommands, header, body_)) return;
  Reader body(body_.bytes());
  switch (header.type) {
    case FrameType::kReply: {
      const auto found = lanes_.find(body.get<Reply>().lane);
      if (found == lanes_.end() || !found->second->waiting) {
        throw ProtocolError("a reply came that no call waits for");
      }
      Lane& lane = *found->second;
      std::swap(lane.reply, body_);
      lane.waiting = false;
      lane.bytes_run = std::max(lane.bytes_run, lane.bytes_awaited);
      lane.wake.notify_one();
      break;
    }
    case FrameType::kTiming: {
      const auto timing = body.get<Timing>();
      if (const auto found = lanes_.find(timing.lane); found != lanes_.end())
        found->second->server_ns = timing.nanoseconds;
      break;
    }
    case FrameType::kDelivery:
      host_work_.receive_delivery(lock, body.get<Piece>(), header.bulk_size);
      break;
    case FrameType::kHostCall:
      host_work_.start(lock, body.get<HostCall>());
      break;
    case FrameType::kDropped:
      host_work_.cancel(lock, body.get<Ticket>());
      break;
    case FrameType::kFinished:
      while (!body.done()) host_work_.cancel(lock, body.get<Ticket>());
      break;
    default:
      if (listener_(lock, header.type, body)) break;
      throw ProtocolError(text("a frame of type ", header.type, " came among the replies"));
  }
  last_frame_ = header.sequence;
}

}  // namespace rgpu::client
