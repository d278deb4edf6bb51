// The client's queue pair for regions, on one link.
#pragma once

#include <functional>

#include "proto/link/verbs/queue_pair.hpp"

namespace rgpu::verbs {

inline constexpr int kRemoteAccess = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;

class RegionQueue final : public QueuePair {
 public:
  // Throws ProtocolError for memory outside the regions.
  using Find = std::function<std::shared_ptr<const Registration>(const RegionSpan&)>;

  RegionQueue(const std::shared_ptr<Connection>& connection, Find find);
  ~RegionQueue() override { close(); }

  // Connects, in the mode that was agreed.
  void start(const Path& path, Endpoint peer);

  // Does this end's half of one two-sided transfer.
  void serve_one();

  using QueuePair::connection;
  using QueuePair::peer_has_left;

 private:
  void completed(std::uint64_t id) override;
  void send_note();

  Find find_;
  Buffers buffers_;
  std::uint64_t receives_done_ = 0;
  std::uint64_t receives_awaited_ = 0;
  std::uint32_t sends_in_flight_ = 0;
};

}  // namespace rgpu::verbs
