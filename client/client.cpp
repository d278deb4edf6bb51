#include "client/client.hpp"

#include <thread>

#include "proto/text.hpp"

namespace rgpu::client {

void Client::start_threads() {
  start_thread(connection_, "rgpu-side", [this](Lock& lock) { read_side_channel(lock); });
  start_thread(connection_, "rgpu-flush", [this](Lock& lock) { stream_.flush_when_due(lock); });
  start_thread(connection_, "rgpu-watch", [this](Lock& lock) { watch_for_silence(lock); });
  if (Lender* lender = connection_.lender(); lender != nullptr && lender->needs_thread()) {
    start_thread(connection_, "rgpu-lend", [lender](Lock& lock) {
      const Unlocked unlocked(lock);
      lender->serve();
    });
  }
}

void Client::open(Lane& lane) {
  lane.id = ++last_lane_;
  lanes_[lane.id] = &lane;
}

bool Client::submit(Lock& lock, Lane& lane, bool waits, Bytes bulk) {
  stream_.submit(lock, lane, waits, bulk);
  if (waits) {
    count(connection_.counters(), &Counters::round_trips);
    replies_.await_reply(lock, lane);
    stream_.answered(lane);
  }
  return !connection_.failed();
}

void Client::read_side_channel(Lock& lock) {
  Buffer buffer;
  for (FrameHeader header; connection_.receive(lock, Purpose::kSide, header, buffer);) {
    silent_ticks_ = 0;
    Reader body(buffer.bytes());
    if (header.type == FrameType::kAttention) {
      attend(lock, body.get<std::uint64_t>());
    } else if (header.type == FrameType::kCredit) {
      const auto credit = body.get<Credit>();
      if (const auto found = lanes_.find(credit.lane); found != lanes_.end()) {
        Lane& lane = *found->second;
        lane.bytes_run = std::clamp(credit.bytes_run, lane.bytes_run, lane.bytes_sent);
        connection_.changed().notify_all();
      }
    } else if (header.type != FrameType::kPong) {
      throw ProtocolError(text("a frame of type ", header.type, " came on the side channel"));
    }
  }
}

void Client::attend(Lock& lock, std::uint64_t sequence) {
  attend_until_ = std::max(attend_until_, sequence);
  if (std::exchange(attending_, true)) return;
  pool_.run(lock, [this](Lock& held) {
    while (replies_.last_frame() < attend_until_ && !connection_.failed()) {
      replies_.await_frame(held, attend_until_);
    }
    attending_ = false;
  });
}

// Silence is counted in ticks, not read from a clock, so that time which this process spends
// stopped is not held against the server. Pings go from the pool, as a send can block.
void Client::watch_for_silence(Lock& lock) {
  constexpr int kTicksPerSecond = 2;
  while (!connection_.failed()) {
    {
      const Unlocked unlocked(lock);
      std::this_thread::sleep_for(std::chrono::milliseconds(1000 / kTicksPerSecond));
    }
    if (++silent_ticks_ > kLinkTimeoutSeconds * kTicksPerSecond) {
      connection_.fail(lock, text("it has been silent for ", kLinkTimeoutSeconds, " s"));
    } else if (!std::exchange(pinging_, true)) {
      pool_.run(lock, [this](Lock& held) {
        connection_.send_side(held, {FrameType::kPing});
        pinging_ = false;
      });
    }
  }
  host_work_.link_lost(lock);
}

}  // namespace rgpu::client
