// Registers pinned memory with the card. In the one-sided mode the worker then needs nothing more
// from this end. In the two-sided mode it gets no access at all, and a thread does as it asks.
#pragma once

#include <map>

#include "proto/link/registrar.hpp"
#include "proto/link/verbs/region_queue.hpp"

namespace rgpu::verbs {

// It outlasts a link, and serves the next if that is on the same device.
class Registrar final : public rgpu::Registrar {
 public:
  Registrar(std::shared_ptr<Device> device, bool two_sided)
      : device_(std::move(device)), two_sided_(two_sided) {}

  const std::shared_ptr<Device>& device() const { return device_; }

  // The first is for a link that is being made, and the second for one that has been proved.
  std::shared_ptr<RegionQueue> make_queue(const std::shared_ptr<Connection>& connection);
  void join_link(std::shared_ptr<RegionQueue> queue, bool two_sided);

  std::shared_ptr<Region> register_region(std::span<std::byte> memory, Owner owner) override;
  std::size_t shortest_span() const override;
  bool worker_maps() const override { return false; }
  bool needs_thread() const override { return two_sided_; }
  void serve() override;
  bool has_link() const override { return has_link_; }
  void leave_link() override { join_link(nullptr, two_sided_); }
  std::shared_ptr<std::byte> find(const RegionSpan& span) override;
  bool fork_copies_regions() const override { return Library::get().fork_copies_pages; }
  void abandon() override;

  // Registers without the checks and warnings that the program's memory gets. Null on failure.
  std::shared_ptr<Region> register_own(std::span<std::byte> memory);

 private:
  struct Segment;
  class Registered;

  std::shared_ptr<Registered> register_segments(std::span<std::byte> memory);
  std::shared_ptr<const Segment> segment_of(const RegionSpan& span);
  std::shared_ptr<RegionQueue> queue();

  std::shared_ptr<Device> device_;
  std::atomic<bool> two_sided_;
  std::atomic<bool> has_link_ = false;

  std::mutex mutex_;
  std::shared_ptr<RegionQueue> queue_;
  std::map<std::uint64_t, std::weak_ptr<const Segment>> segments_;  // by key
  std::uint32_t last_serial_ = 0;
};

}  // namespace rgpu::verbs
