#include "proto/link/verbs/registrar.hpp"

#include <cerrno>

#include "proto/link/verbs/watched_memory.hpp"

namespace rgpu::verbs {
// One registration. Its key is the remote key under a serial number, as a device may reuse the
// former.
struct Registrar::Segment {
  Bytes memory;
  std::uint64_t key = 0;
  std::unique_ptr<Registration> registration;
};

class Registrar::Registered final : public Region {
 public:
  RegionSpan span(Bytes part) const override {
    const Segment& segment =
        **std::find_if(segments.rbegin(), segments.rend(),
                       [&](const auto& one) { return one->memory.data() <= part.data(); });
    const std::size_t rest = segment.memory.size() - (part.data() - segment.memory.data());
    return {reinterpret_cast<std::uintptr_t>(part.data()), std::min(part.size(), rest),
            segment.key};
  }

  bool intact() const override { return !watched || watched->intact(); }

  std::vector<std::shared_ptr<const Segment>> segments;
  std::unique_ptr<WatchedMemory> watched;
};

std::shared_ptr<RegionQueue> Registrar::make_queue(const std::shared_ptr<Connection>& connection) {
  return std::make_shared<RegionQueue>(connection, [this](const RegionSpan& span) {
    const std::shared_ptr<const Segment> segment = segment_of(span);
    return std::shared_ptr<const Registration>(segment, segment->registration.get());
  });
}

void Registrar::join_link(std::shared_ptr<RegionQueue> queue, bool two_sided) {
  const std::lock_guard lock(mutex_);
  queue_ = std::move(queue);
  two_sided_ = two_sided;
  has_link_ = queue_ != nullptr;
}

std::shared_ptr<RegionQueue> Registrar::queue() {
  const std::lock_guard lock(mutex_);
  return queue_;
}

void Registrar::abandon() {
  if (queue_) queue_->connection().abandon();
  device_->abandon();
}

// A two-sided transfer wakes a thread, and rings several doorbells.
std::size_t Registrar::shortest_span() const { return two_sided_ ? kMaxBulk : 16 << 10; }

std::shared_ptr<Registrar::Registered> Registrar::register_segments(std::span<std::byte> memory) {
  Device& device = *device_;
  auto region = std::make_shared<Registered>();
  while (!memory.empty()) {
    const std::size_t into_page = reinterpret_cast<std::uintptr_t>(memory.data()) % kPageBytes;
    const Bytes part = memory.first(std::min(memory.size(), device.largest_region() - into_page));
    auto registration =
        device.try_register(part, IBV_ACCESS_LOCAL_WRITE | (two_sided_ ? 0 : kRemoteAccess));
    if (!registration) {
      const int error = errno;
      region.reset();
      errno = error;
      return nullptr;
    }
    const std::lock_guard lock(mutex_);
    const std::uint64_t key = std::uint64_t{++last_serial_} << 32 | registration->remote_key();
    region->segments.push_back(
        std::make_shared<Segment>(Segment{part, key, std::move(registration)}));
    std::erase_if(segments_, [](const auto& entry) { return entry.second.expired(); });
    segments_[key] = region->segments.back();
    memory = memory.subspan(part.size());
  }
  return region;
}

std::shared_ptr<Region> Registrar::register_own(std::span<std::byte> memory) {
  return register_segments(memory);
}

// Where a fork cannot copy registered pages, a child loses them. That must not be the program's
// heap.
std::shared_ptr<Region> Registrar::register_region(std::span<std::byte> memory, Owner owner) {
  if (!has_link_ || memory.size() < shortest_span() ||
      (owner == Owner::kProgram && !Library::get().fork_copies_pages)) {
    return nullptr;
  }
  // Watched first, so that no change falls between the two.
  auto watched = owner == Owner::kProgram ? WatchedMemory::watch(memory) : nullptr;
  if (owner == Owner::kProgram && !watched) return nullptr;
  const std::shared_ptr<Registered> region = register_segments(memory);
  if (!region) {
    if (errno == ENOMEM || errno == EPERM) {
      device_->warn_of_limit("some pinned memory is copied through small buffers");
    }
    return nullptr;
  }
  region->watched = std::move(watched);
  return region;
}

std::shared_ptr<const Registrar::Segment> Registrar::segment_of(const RegionSpan& span) {
  const std::lock_guard lock(mutex_);
  if (const auto found = segments_.find(span.key); found != segments_.end()) {
    if (std::shared_ptr<const Segment> segment = found->second.lock()) {
      const Bytes memory = segment->memory;
      const std::uint64_t offset = span.address - reinterpret_cast<std::uintptr_t>(memory.data());
      if (offset <= memory.size() && span.size <= memory.size() - offset) return segment;
    }
  }
  throw ProtocolError("the worker asked for memory outside the registered regions");
}

std::shared_ptr<std::byte> Registrar::find(const RegionSpan& span) {
  return {segment_of(span), reinterpret_cast<std::byte*>(span.address)};
}

// A worker that leaves may have said why, on the channels. Their readers report it.
void Registrar::serve() {
  const std::shared_ptr<RegionQueue> own = queue();
  try {
    while (own) own->serve_one();
  } catch (const LinkError&) {
    if (!own->peer_has_left() && own == queue()) throw;
  }
}

}  // namespace rgpu::verbs
