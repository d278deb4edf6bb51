#include "client/memory/fork_snapshots.hpp"

#include "client/call/entry.hpp"
#include "client/memory/readable.hpp"
#include "proto/base/available_memory.hpp"
#include "proto/base/say.hpp"

namespace rgpu::client {
namespace {

struct ForkSnapshots {
  std::map<std::uint64_t, Mapping> by_base;
  std::chrono::steady_clock::time_point taken;
};

// A process has one session of its own. Null while it has no snapshots.
ForkSnapshots* fork_snapshots;

template <class Visit>
void for_each_uncopied_region(Session& session, Visit visit) RGPU_LOCKED {
  const Registrar* registrar = session.client.connection().registrar();
  if (registrar == nullptr || registrar->fork_copies_regions()) return;
  session.ranges.for_each([&](const Range& range) {
    if (range.memory == Memory::kPinned && range.region)
      visit(range.base, std::span(range.bytes().data(), page_ceiling(range.size)));
  });
}

// The snapshot is not read, so that its first fault is a write, which gets a huge page.
void copy_nonzero_pages(Bytes memory, const Mapping& snapshot) {
  static constexpr std::array<std::byte, kPageBytes> kZeroPage{};
  for (std::size_t offset = 0; offset < memory.size(); offset += kPageBytes) {
    if (std::memcmp(&memory[offset], kZeroPage.data(), kPageBytes) != 0)
      std::memcpy(snapshot.data() + offset, &memory[offset], kPageBytes);
  }
}

// False if that takes more memory than `room`.
bool copy_changed_pages(Bytes memory, const Mapping& snapshot, std::size_t& room) {
  for (std::size_t offset = 0; offset < memory.size(); offset += kPageBytes) {
    if (std::memcmp(&memory[offset], snapshot.data() + offset, kPageBytes) == 0) continue;
    if (room < kPageBytes) return false;
    room -= kPageBytes;
    std::memcpy(snapshot.data() + offset, &memory[offset], kPageBytes);
  }
  return true;
}

// Empty if there is no room for it, or the program has made the memory unreadable. A new one counts
// in full, since reading memory that was never touched may give it pages too.
Mapping updated_snapshot(Mapping snapshot, Bytes memory, std::size_t& room) {
  if (snapshot.size() == memory.size()) {
    const bool is_whole = is_readable(memory) && copy_changed_pages(memory, snapshot, room);
    return is_whole ? std::move(snapshot) : Mapping();
  }
  Mapping fresh = memory.size() <= room ? Mapping::anonymous(memory.size()) : Mapping();
  if (!fresh || !is_readable(memory)) return {};
  room -= memory.size();
  fresh.advise(MADV_HUGEPAGE);
  copy_nonzero_pages(memory, fresh);
  return fresh;
}

}  // namespace

void take_fork_snapshots(Session& session) noexcept try {
  const Uncancellable uncancellable;
  const std::unique_ptr<ForkSnapshots> earlier(std::exchange(fork_snapshots, nullptr));
  auto fresh = std::make_unique<ForkSnapshots>();
  std::optional<std::size_t> room;
  bool lacks_room = false;
  for_each_uncopied_region(session, [&](std::uint64_t base, Bytes memory) {
    if (!room) room = available_memory() / 2;
    Mapping snapshot =
        updated_snapshot(earlier ? std::move(earlier->by_base[base]) : Mapping(), memory, *room);
    lacks_room = lacks_room || !snapshot;
    if (snapshot) fresh->by_base.emplace(base, std::move(snapshot));
  });
  fresh->taken = std::chrono::steady_clock::now();
  if (!fresh->by_base.empty()) fork_snapshots = fresh.release();
  if (lacks_room) {
    say_once(
        "there is too little memory to copy all pinned memory for a forked child, which faults if "
        "it uses the rest. Fork before pinning it, or use --transport tcp");
  }
} catch (const std::bad_alloc&) {
  say_once(
      "there is no memory to copy pinned memory for a forked child, which faults if it uses it");
}

// Addresses without a snapshot stay reserved, so that no other memory turns up there.
void adopt_fork_snapshots(Session& session) noexcept {
  const std::unique_ptr<ForkSnapshots> inherited(std::exchange(fork_snapshots, nullptr));
  for_each_uncopied_region(session, [&](std::uint64_t base, std::span<std::byte> place) {
    if (inherited) {
      const auto found = inherited->by_base.find(base);
      if (found != inherited->by_base.end() &&
          mremap(found->second.data(), place.size(), place.size(), MREMAP_MAYMOVE | MREMAP_FIXED,
                 place.data()) != MAP_FAILED) {
        found->second.release();
        return;
      }
    }
    if (mmap(place.data(), place.size(), PROT_NONE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0) == MAP_FAILED) {
      munmap(place.data(), place.size());
    }
  });
}

void drop_old_fork_snapshots() {
  if (fork_snapshots != nullptr &&
      std::chrono::steady_clock::now() - fork_snapshots->taken > std::chrono::seconds(1)) {
    delete std::exchange(fork_snapshots, nullptr);
  }
}

}  // namespace rgpu::client
