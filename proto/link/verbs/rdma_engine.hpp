// The worker's end of regions: moves bytes between the client's memory and its own, or the
// device's. The client never gets access to any of the worker's memory. Any thread may use it.
#pragma once

#include "proto/link/channel.hpp"
#include "proto/link/verbs/queue_pair.hpp"

namespace rgpu::verbs {

// At most kMaxBulk bytes. Without a registration they are copied through a buffer that has one.
struct LocalPiece {
  std::span<std::byte> bytes;
  const Registration* registration = nullptr;
};

class RdmaEngine final : public QueuePair {
 public:
  RdmaEngine(const std::shared_ptr<Connection>& connection, std::size_t bounce_bytes);
  ~RdmaEngine() override { close(); }

  // Connects, in the mode that was agreed.
  void start(const Path& path, Endpoint peer);

  Device& device() const { return *connection().device; }
  const std::shared_ptr<Device>& shared_device() const { return connection().device; }
  const Path& path() const { return path_; }
  void shut_down() { connection().shut_down(); }
  void count_copies(CopyCount& count) { copies_ = &count; }

  // Starts to move the pieces, which lie one after another in the span. They must stay as they are
  // until finish() has returned for this number, or for a later one.
  std::uint64_t begin(Direction direction, RegionSpan span, std::span<const LocalPiece> pieces);
  void finish(std::uint64_t number);

 private:
  static constexpr std::uint32_t kDepth = 32;

  // These take at most kMaxPieces pieces, all of them registered.
  void post_pieces(Lock& lock, Direction direction, RegionSpan span,
                   std::span<const LocalPiece> pieces);
  void post_one_sided(Lock& lock, Direction direction, RegionSpan span, std::span<ibv_sge> entries);
  void move_two_sided(Lock& lock, Direction direction, RegionSpan span, std::span<ibv_sge> entries);

  void bounce(Lock& lock, Direction direction, RegionSpan span, std::span<std::byte> bytes);
  void send(std::span<ibv_send_wr> chain);
  void await_sends(Lock& lock, std::uint64_t count);
  void completed(std::uint64_t id) override;

  std::size_t bounce_bytes_;
  Buffers buffers_;  // the bounce buffer, a request, and a note
  Path path_{};
  CopyCount* copies_ = nullptr;

  std::mutex beginning_;  // taken before mutex_
  std::uint64_t sends_posted_ = 0;
  std::uint64_t sends_done_ = 0;
  std::uint64_t receives_posted_ = 0;
  std::uint64_t receives_done_ = 0;
};

}  // namespace rgpu::verbs
