// Lends pinned memory by registering it. In the one-sided mode the worker then needs nothing more
// from this end. In the two-sided mode it gets no access at all, and a thread does as it asks.
#pragma once

#include <map>

#include "proto/link/lender.hpp"
#include "proto/link/verbs/queue_pair.hpp"

namespace rgpu::verbs {

class Lender final : public rgpu::Lender, public QueuePair {
 public:
  explicit Lender(const std::shared_ptr<Connection>& connection, bool two_sided);
  ~Lender() override { close(); }

  // Connects, in the mode that was agreed.
  void start(const Path& path, Endpoint peer);

  std::shared_ptr<Region> lend(std::span<std::byte> memory, Owner owner) override;
  std::size_t shortest_loan() const override;
  bool worker_maps() const override { return false; }
  bool needs_thread() const override { return two_sided_; }
  void serve() override;
  void abandon() override { connection().abandon(); }

  // Lends without the checks and warnings that the program's memory gets. Null on failure.
  std::shared_ptr<Region> lend_own(std::span<std::byte> memory);

  // Does this end's half of one two-sided transfer.
  void serve_one();

 private:
  struct Segment;
  class Registered;

  std::shared_ptr<Registered> register_segments(std::span<std::byte> memory);
  std::shared_ptr<const Segment> find(const TransferRequest& request, std::uint64_t size);
  void completed(std::uint64_t id) override;
  void send_note();

  Buffers buffers_;
  bool two_sided_;
  std::uint64_t receives_done_ = 0;
  std::uint64_t receives_awaited_ = 0;
  std::uint32_t sends_in_flight_ = 0;

  std::mutex segments_mutex_;
  std::map<std::uint64_t, std::weak_ptr<const Segment>> segments_;  // by key
  std::uint32_t last_serial_ = 0;
};

}  // namespace rgpu::verbs
