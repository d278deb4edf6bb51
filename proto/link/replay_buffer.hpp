// A channel's bytes, carried by one stream after another. While there is none, whoever reads or
// writes waits. No byte is lost or comes twice.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>

#include "proto/link/backlog.hpp"
#include "proto/link/stream.hpp"

namespace rgpu {

class ReplayBuffer {
 public:
  // A writer waits while the peer has not acknowledged this much.
  static constexpr std::uint64_t kWindow = 64 << 20;

  // `on_break` is told why the stream has failed, and must call cut().
  ReplayBuffer(std::unique_ptr<ByteStream> stream, std::function<void(const char*)> on_break)
      : stream_(std::move(stream)), on_break_(std::move(on_break)) {}

  // As a stream's, but they throw LinkError only after end(), or for memory that is not there.
  void write(std::uint64_t sequence, Bytes earlier, Bytes header, Bytes body, Bytes bulk,
             StableBuffer stable);
  void read(std::span<std::byte> destination);

  // For a Goodbye, which is not kept.
  void write_last(std::initializer_list<Bytes> parts);

  // The peer has the frames up to this one.
  void acknowledge(std::uint64_t sequence);
  std::uint64_t acknowledged() const { return acknowledged_; }

  // The steps of a change of stream, in order. Any thread may cut it. detach() returns how many
  // bytes have been read, which is what the peer's attach() takes. replay() sends what the peer
  // lacks, and returns early if the new stream fails too.
  void cut();
  std::uint64_t detach();
  void attach(std::unique_ptr<ByteStream> stream, std::uint64_t peer_has_read);
  void replay();

  // No other stream will come.
  void end();
  void abandon();

 private:
  using Lock = std::unique_lock<std::mutex>;

  template <class Io>
  bool attempt(Io io);
  bool catch_up();
  void trim_backlog();
  void await_stream(Lock& lock, std::condition_variable& attached);

  // The stream is replaced under all three mutexes, which are taken in this order.
  std::mutex reading_;
  std::mutex writing_;
  std::mutex cutting_;
  std::unique_ptr<ByteStream> stream_;
  std::function<void(const char*)> on_break_;
  std::atomic<bool> is_cut_ = false;
  std::atomic<bool> has_ended_ = false;
  std::atomic<std::uint64_t> acknowledged_ = 0;

  std::condition_variable may_read_;
  std::uint64_t read_ = 0;

  std::condition_variable may_write_;
  Backlog backlog_;
  std::chrono::steady_clock::time_point trimmed_;
  std::uint64_t written_ = 0;
};

}  // namespace rgpu
