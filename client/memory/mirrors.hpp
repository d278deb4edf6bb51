// Memory of this process that the worker keeps a copy of, for the device to address. Changes go to
// the worker on the side channel, so that they take effect at once, as a write to memory does.
#pragma once

#include <list>
#include <map>

#include "client/connection/connection.hpp"
#include "proto/wire/mirrors/changes.hpp"

namespace rgpu::client {

class Mirrors;
class PageTracker;
class WrittenPages;

// It is kept up to date for as long as this object lives, which must end under the lock.
struct Mirror : std::enable_shared_from_this<Mirror> {
  enum class Reader {
    kKernels,  // any work may read it
    kGraphs,   // only the copy nodes of graphs do, and copies that name it
    kShared,   // the worker has the same pages, so there is nothing to send
  };

  // The best reason to think that kernels have the address of the host's own memory. A word inside
  // a struct is a guess: it may be left over in a field that was never set.
  enum class Exposure { kNone, kStruct, kCertain };

  Mirror();
  ~Mirror();

  Mirrors* set = nullptr;  // null once another mirror has its place
  std::span<std::byte> memory;
  std::uint64_t device = 0;  // its address for the device
  Reader reader{};
  Exposure exposure{};
  bool is_programs = false;  // the program may have unmapped it
  bool is_borrowed = false;
  bool is_managed = false;   // its pages are closed when it ends
  bool is_copied = false;    // as Range::is_copied
  bool is_in_graph = false;  // which may run at any later time
  bool is_ending = false;    // a thread is freeing its memory
  bool is_dormant = false;   // neither end compares it, and the device cannot reach it
  unsigned patience = 0;     // how many waits a guess outlasts
  unsigned waits = 0;        // since the last guess
  std::unique_ptr<WrittenPages> written;

  std::uint64_t address() const { return reinterpret_cast<std::uint64_t>(memory.data()); }
  bool is_exposed() const { return exposure != Exposure::kNone; }

  // Copies explain why the memory is pinned, and why its address lies about.
  bool is_guess() const { return is_copied && is_exposed() && exposure != Exposure::kCertain; }
};

class Mirrors {
 public:
  explicit Mirrors(Connection& connection);
  ~Mirrors();

  // For memory of which the worker has no copy yet. It starts as kShared.
  std::shared_ptr<Mirror> add(std::span<std::byte> memory) RGPU_LOCKED;

  // From now on only its written pages are compared, if they can be listed.
  void track(Mirror& mirror) RGPU_LOCKED;

  // Pageable memory that a running graph copies. These may overlap.
  std::shared_ptr<Mirror> borrow(std::span<std::byte> memory) RGPU_LOCKED;
  bool borrows(Bytes memory) const RGPU_LOCKED;

  // These three leave dormant ones out. for_each() must not release the lock.
  bool empty() const RGPU_LOCKED { return own_.empty() && borrowed_.empty(); }

  template <class Test>
  bool any(Test test) const RGPU_LOCKED {
    return std::any_of(own_.begin(), own_.end(),
                       [&](const auto& entry) { return test(*entry.second); });
  }

  template <class Visit>
  void for_each(Visit visit) RGPU_LOCKED {
    for (const auto& [address, mirror] : own_) visit(*mirror);
  }

  // Each returns once all changes found so far, by any thread, have left. `caller` is for
  // --profile.
  void send(Lock& lock, Mirror::Reader up_to, const char* caller = "a host function") RGPU_LOCKED {
    send(lock, up_to, caller, false);
  }
  void send(Lock& lock, Mirror& mirror, Bytes part, const char* caller) RGPU_LOCKED;
  void flush(Lock& lock) RGPU_LOCKED;

  // Exchanges the changes of mapped memory, for a thread or a kernel that may be waiting for one.
  void poll(Lock& lock) RGPU_LOCKED;
  std::size_t polled_bytes() const RGPU_LOCKED;

  // Streams wait for the word at this address, or write it.
  void add_flag(Lock& lock, std::uint64_t address) RGPU_LOCKED;

  // Takes effect at once. The worker hears of it with the next changes, or at flush().
  void set_dormant(Mirror& mirror, bool is_dormant) RGPU_LOCKED;

  // The number of Changes frames so far.
  std::uint64_t frames() const RGPU_LOCKED { return frames_; }

  void receive(Reader body) RGPU_LOCKED;

 private:
  friend struct Mirror;
  class Sender;
  using ByAddress = std::map<std::uint64_t, Mirror*>;

  void remove(Mirror& mirror) RGPU_LOCKED;
  const Mirror* around(const Change& change) const RGPU_LOCKED;
  void send(Lock& lock, Mirror::Reader up_to, const char* caller, bool polled) RGPU_LOCKED;

  Connection& connection_;
  std::unique_ptr<PageTracker> tracker_ RGPU_GUARDED;
  SyncedCopy synced_ RGPU_GUARDED;
  ByAddress own_ RGPU_GUARDED;
  ByAddress dormant_ RGPU_GUARDED;
  std::list<Mirror*> borrowed_ RGPU_GUARDED;
  std::vector<Change> signs_ RGPU_GUARDED;  // that have not left
  std::uint64_t frames_ RGPU_GUARDED = 0;
  bool has_sender_ RGPU_GUARDED = false;
};

}  // namespace rgpu::client
