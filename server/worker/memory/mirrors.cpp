#include "server/worker/memory/mirrors.hpp"

#include <fcntl.h>
#include <sys/resource.h>

#include "proto/wire/mirrors/snapshot.hpp"

namespace rgpu::worker {
namespace {

constexpr std::uint64_t kWindowUnit = 2 << 20;
constexpr std::uint64_t kAddressLimit = std::uint64_t{1} << 56;

void check_extent(Extent extent) {
  if (extent.size == 0 || extent.address >= kAddressLimit ||
      extent.size > kAddressLimit - extent.address) {
    throw ProtocolError("mirrored memory is empty, or lies outside every address space");
  }
}

}  // namespace

// Growing a file past its limit would raise a signal.
int Mirrors::file() {
  rlimit limit{};
  if (!file_ && getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur >= kAddressLimit) {
    Fd created(memfd_create("rgpu-mirrors", MFD_CLOEXEC));
    if (created && ftruncate(created.get(), kAddressLimit) == 0) file_ = std::move(created);
  }
  return file_.get();
}

void Mirrors::erase_bytes(const Entry& entry) {
  const auto [address, size] = entry.extent;
  synced_.clear(address, size);
  if (entry.mapping) {
    fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(address),
              static_cast<off_t>(size));
  }
}

Mapping Mirrors::map(Extent extent) {
  check_extent(extent);
  const std::lock_guard lock(mutex_);
  const std::uint64_t start = page_floor(extent.address);
  return Mapping::shared(file(), start, page_ceiling(extent.address + extent.size) - start, start);
}

void Mirrors::add(Entry entry) {
  check_extent(entry.extent);
  const std::lock_guard lock(mutex_);
  // The driver has given out managed memory again before its free has returned here.
  const auto [address, size] = entry.extent;
  for (auto above = entries_.lower_bound(address + size); above != entries_.begin();) {
    const Entry& below = std::prev(above)->second;
    if (below.extent.address + below.extent.size <= address) break;
    if (!below.is_ending) throw ProtocolError("memory is mirrored twice");
    erase_bytes(below);
    entries_.erase(std::prev(above));
  }
  erase_bytes(entry);
  entries_.emplace(address, std::move(entry));
  is_used_ = true;
}

std::optional<Mirrors::Entry> Mirrors::take(std::uint64_t address) {
  const std::lock_guard none_changing(registering_);
  const std::lock_guard none_on_their_way(sending_);
  const std::lock_guard lock(mutex_);
  auto taken = entries_.extract(address);
  if (taken.empty()) return std::nullopt;
  erase_bytes(taken.mapped());
  return std::move(taken.mapped());
}

std::byte* Mirrors::window_on(Extent extent) {
  check_extent(extent);
  const std::uint64_t start = extent.address / kWindowUnit * kWindowUnit;
  const std::uint64_t end =
      (extent.address + extent.size + kWindowUnit - 1) / kWindowUnit * kWindowUnit;
  const std::lock_guard lock(mutex_);
  Mapping& window = windows_[{start, end}];
  if (!window) window = Mapping::shared(file(), start, end - start);
  if (!window) return nullptr;
  for (std::uint64_t unit = start; unit < end; unit += kWindowUnit) {
    window_units_[unit] = window.data() + (unit - start);
  }
  is_used_ = true;
  return window.data() + (extent.address - start);
}

std::optional<std::uint64_t> Mirrors::client_address(std::uint64_t address,
                                                     std::uint64_t size) const {
  const std::lock_guard lock(mutex_);
  for (const auto& [ends, window] : windows_) {
    const std::uint64_t offset = address - address_of(window.data());
    if (offset < window.size() && size <= window.size() - offset) return ends.first + offset;
  }
  return std::nullopt;
}

Mirrors::Watch Mirrors::watch(const std::vector<Extent>& extents) {
  std::vector<Entry> entries;
  for (const Extent& extent : extents) {
    std::byte* memory = window_on(extent);
    if (memory == nullptr) throw std::bad_alloc();
    entries.push_back({extent, memory});
  }
  const std::lock_guard lock(mutex_);
  return watched_.insert(watched_.end(), std::move(entries));
}

void Mirrors::unwatch(Watch watch) {
  const std::lock_guard lock(mutex_);
  watched_.erase(watch);
}

void Mirrors::while_ending(const Matches& matches, const std::function<bool()>& call,
                           std::optional<std::uint64_t> only) {
  std::unique_lock lock(mutex_);
  std::vector<std::uint64_t> addresses;
  const auto [first, last] =
      only ? entries_.equal_range(*only) : std::pair(entries_.begin(), entries_.end());
  for (auto next = first; next != last; ++next) {
    auto& [address, entry] = *next;
    if (!matches(entry)) continue;
    addresses.push_back(address);
    entry.is_ending = !entry.mapping;
  }
  lock.unlock();
  const bool gone = call();
  if (addresses.empty()) return;
  lock.lock();
  for (const std::uint64_t address : addresses) {
    const auto found = entries_.find(address);
    if (found == entries_.end()) continue;
    Entry& entry = found->second;
    const bool same = std::exchange(entry.is_ending, false) || entry.mapping;
    if (!gone || !same) continue;
    erase_bytes(entry);
    entries_.erase(found);
  }
  const Buffer held = std::exchange(held_, {});
  apply(Reader(held.bytes()));
  applied_.notify_all();
}

// A change may have been on its way when its memory was freed.
void Mirrors::apply(Reader body) {
  const auto set_dormant = [this](std::uint64_t address, bool is_dormant) {
    const auto found = entries_.find(address);
    if (found == entries_.end() || !found->second.mapping) return;
    Entry& entry = found->second;
    if (entry.is_dormant != entry.is_registered) switched_.push_back(address);
    entry.is_dormant = is_dormant;
  };
  const auto take = [this](const Change& change, Bytes difference) {
    const auto above = entries_.upper_bound(change.address);
    const Entry* entry = above != entries_.begin() ? &std::prev(above)->second : nullptr;
    const std::uint64_t offset = entry != nullptr ? change.address - entry->extent.address : 0;
    if (entry != nullptr && offset < entry->extent.size &&
        change.size <= entry->extent.size - offset) {
      if (entry->is_ending) {
        held_.put(change);
        held_.append(difference);
      } else {
        synced_.apply(change, difference, entry->memory + offset);
      }
    } else if (const auto unit = window_units_.find(change.address / kWindowUnit * kWindowUnit);
               unit != window_units_.end()) {
      synced_.apply(change, difference, unit->second + change.address % kWindowUnit);
    }
  };
  synced_.receive(body, take, set_dormant);
}

void Mirrors::receive(Reader body) {
  link_.copies() += body.rest().size();
  const std::lock_guard lock(mutex_);
  apply(body);
  ++frames_;
  applied_.notify_all();
}

void Mirrors::await_frames(std::uint64_t count) {
  std::unique_lock lock(mutex_);
  applied_.wait(lock, [&] { return frames_ >= count && held_.empty(); });
}

CUresult Mirrors::update_registrations(const std::function<CUresult(const Registration&)>& change) {
  const std::lock_guard one_at_a_time(registering_);
  std::unique_lock lock(mutex_);
  while (!switched_.empty()) {
    const std::uint64_t address = switched_.back();
    switched_.pop_back();
    const auto found = entries_.find(address);
    if (found == entries_.end() || found->second.is_dormant != found->second.is_registered)
      continue;
    Entry& entry = found->second;
    entry.is_registered = !entry.is_dormant;
    const Registration wanted{{entry.memory, entry.extent.size}, entry.context, !entry.is_dormant};
    lock.unlock();
    const CUresult result = change(wanted);
    lock.lock();
    if (result == CUDA_SUCCESS) continue;
    if (const auto same = entries_.find(address); same != entries_.end()) {
      same->second.is_registered = !wanted.is_wanted;
      same->second.is_dormant = wanted.is_wanted;
    }
    return result;
  }
  return CUDA_SUCCESS;
}

SyncedCopy::Send Mirrors::sender_to(Audience audience) {
  return [this, audience](Buffer& body) {
    link_.copies() += body.size();
    link_.send({FrameType::kChanges, body.bytes()}, audience);
  };
}

void Mirrors::compare(const Entry& entry, Buffer& body, const SyncedCopy::Send& send) {
  if (entry.mapping || entry.is_ending) return;
  synced_.compare(entry.extent.address, bytes_at(entry.memory, entry.extent.size), body, send);
}

void Mirrors::send_contents(std::uint64_t address, Audience audience) {
  const SyncedCopy::Send send = sender_to(audience);
  const std::lock_guard one_sender(sending_);
  const std::lock_guard lock(mutex_);
  Buffer body;
  if (const auto found = entries_.find(address); found != entries_.end())
    compare(found->second, body, send);
  if (!body.empty()) send(body);
}

// Mapped memory is read first and sent last. The rest leaves without mutex_, as a download may need
// the side channel's reader.
void Mirrors::send_changes(Audience audience, bool polled, const std::function<void()>& ahead) {
  if (!is_used_) return ahead();
  const SyncedCopy::Send send = sender_to(audience);
  const std::lock_guard one_sender(sending_);
  std::unique_lock lock(mutex_);
  std::vector<Snapshot::Part> mapped;
  for (const auto& [address, entry] : entries_) {
    if (entry.mapping && !entry.is_shared && !entry.is_dormant)
      mapped.push_back({address, bytes_at(entry.memory, entry.extent.size)});
  }
  const Snapshot snapshot(synced_, mapped);
  if (polled && snapshot.empty()) return;
  lock.unlock();
  ahead();
  lock.lock();

  Buffer body;
  for (const auto& [address, entry] : entries_) compare(entry, body, send);
  for (const std::vector<Entry>& entries : watched_) {
    for (const Entry& entry : entries) compare(entry, body, send);
  }
  snapshot.put(body, send);
  if (!body.empty()) send(body);
}

void Mirrors::note_poll() {
  const std::lock_guard lock(mutex_);
  is_polled_ = true;
  polled_.notify_one();
}

bool Mirrors::await_poll() {
  std::unique_lock lock(mutex_);
  polled_.wait(lock, [this] { return std::exchange(is_polled_, false) || polls_stopped_; });
  return !polls_stopped_;
}

void Mirrors::stop_polls() {
  const std::lock_guard lock(mutex_);
  polls_stopped_ = true;
  polled_.notify_one();
}

}  // namespace rgpu::worker
