#include "client/connection/client.hpp"

#include "proto/base/text.hpp"

namespace rgpu::client {

void Client::start_threads() {
  start_thread(connection_, "rgpu-side",
               [this](Lock& lock) RGPU_LOCKED { read_side_channel(lock); });
  start_thread(connection_, "rgpu-flush",
               [this](Lock& lock) RGPU_LOCKED { stream_.flush_when_due(lock); });
  start_thread(connection_, "rgpu-watch",
               [this](Lock& lock) RGPU_LOCKED { watch_for_silence(lock); });
  start_serving_regions();
  if (connection_.resumption() == nullptr) return;
  start_thread(connection_, "rgpu-reconnect", [this](Lock& lock) RGPU_LOCKED {
    reconnector_.run(lock, [this] { start_serving_regions(); });
  });
}

void Client::disconnect() {
  {
    Lock lock(connection_.mutex());
    connection_.close(lock);
  }
  connection_.threads().wait();
}

void Client::start_serving_regions() {
  Registrar* registrar = connection_.registrar();
  if (registrar == nullptr || !registrar->needs_thread() || !registrar->has_link()) return;
  start_thread(connection_, "rgpu-rdma", [this, registrar](Lock& lock) RGPU_LOCKED {
    const Unlocked unlocked(lock);
    try {
      registrar->serve();
    } catch (const LinkError& error) {
      if (connection_.resumption() == nullptr) throw;
      connection_.resumption()->note_break(error.what());
    }
  });
}

void Client::note_open(Lock& lock) {
  if (connection_.has_exit_watcher()) connection_.send_side(lock, {FrameType::kWatched});
}

void Client::open(Lane& lane) {
  lane.id = ++last_lane_;
  lanes_[lane.id] = &lane;
}

bool Client::submit(Lock& lock, Lane& lane, const Submission& submission) {
  stream_.submit(lock, lane, submission);
  if (submission.waits) {
    count(connection_.counters(), &Counters::round_trips);
    replies_.await_reply(lock, lane);
    stream_.answered(lane);
  }
  return !connection_.failed();
}

void Client::read_side_channel(Lock& lock) {
  Buffer buffer;
  for (FrameHeader header; connection_.receive(lock, Purpose::kSide, header, buffer);) {
    reconnector_.hear_server();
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
    } else if (header.type == FrameType::kReceived) {
      connection_.acknowledge(body.get<std::uint64_t>());
    } else if (header.type == FrameType::kSpanAsked && connection_.registrar() != nullptr) {
      serve_span(lock, body.get<RegionSpan>(), header.bulk_size);
    } else if (header.type != FrameType::kPong) {
      throw ProtocolError(text("a frame of type ", header.type, " came on the side channel"));
    }
  }
}

// The answer goes from the pool, as a send can block.
void Client::serve_span(Lock& lock, const RegionSpan& span, std::size_t bulk_size) {
  if (span.size > kMaxBulk || (bulk_size != 0 && bulk_size != span.size)) {
    throw ProtocolError("the worker's bytes do not fit their span");
  }
  const std::shared_ptr<std::byte> memory = connection_.registrar()->find(span);
  if (!connection_.receive_bulk(lock, {memory.get(), bulk_size}, Purpose::kSide)) return;
  pool_.run(lock, [this, memory, size = span.size - bulk_size](Lock& held) RGPU_LOCKED {
    connection_.send_side(held, {FrameType::kSpanServed, {}, {memory.get(), size}});
  });
}

void Client::attend(Lock& lock, std::uint64_t sequence) {
  attend_until_ = std::max(attend_until_, sequence);
  if (std::exchange(attending_, true)) return;
  pool_.run(lock, [this](Lock& held) RGPU_LOCKED {
    while (replies_.last_frame() < attend_until_ && !connection_.failed()) {
      replies_.await_frame(held, attend_until_);
    }
    attending_ = false;
  });
}

// Pings go from the pool, as a send can block.
void Client::watch_for_silence(Lock& lock) {
  while (!connection_.failed()) {
    reconnector_.tick(lock);
    if (!connection_.failed() && !std::exchange(pinging_, true)) {
      pool_.run(lock, [this](Lock& held) RGPU_LOCKED {
        connection_.send_side(held, {FrameType::kPing});
        pinging_ = false;
      });
    }
  }
  host_work_.link_lost(lock);
}

}  // namespace rgpu::client
