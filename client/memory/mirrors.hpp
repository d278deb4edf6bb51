// Memory of this process that the worker keeps a copy of, for the device to address. Changes go to
// the worker on the side channel, so that they take effect at once, as a write to memory does.
#pragma once

#include <deque>
#include <list>
#include <map>

#include "client/connection/connection.hpp"
#include "proto/wire/mirrors/changes.hpp"

namespace rgpu::client {

class Mirrors;

// It is kept up to date for as long as this object lives, which must end under the lock.
struct Mirror {
  enum class Reader {
    kKernels,  // any work may read it
    kGraphs,   // only the copy nodes of graphs do, and copies that name it
    kShared,   // the worker has the same pages, so there is nothing to send
  };

  ~Mirror();

  Mirrors* set = nullptr;  // null once another mirror has its place
  std::span<std::byte> memory;
  std::uint64_t device = 0;  // its address for the device
  Reader reader{};
  bool is_programs = false;  // the program may have unmapped it
  bool is_borrowed = false;
  bool is_managed = false;  // its pages are closed when it ends
  bool is_exposed = false;  // the host's own memory, whose address kernels may have

  std::uint64_t address() const { return reinterpret_cast<std::uint64_t>(memory.data()); }
};

class Mirrors {
 public:
  explicit Mirrors(Connection& connection) : connection_(connection) {}

  // For memory of which the worker has no copy yet. It starts as kShared.
  std::shared_ptr<Mirror> add(std::span<std::byte> memory) RGPU_LOCKED;

  // Pageable memory that a running graph copies. These may overlap.
  std::shared_ptr<Mirror> borrow(std::span<std::byte> memory) RGPU_LOCKED;
  bool borrows(Bytes memory) const RGPU_LOCKED;

  bool empty() const RGPU_LOCKED { return own_.empty() && borrowed_.empty(); }

  template <class Test>
  bool any(Test test) const RGPU_LOCKED {
    return std::any_of(own_.begin(), own_.end(),
                       [&](const auto& entry) { return test(*entry.second); });
  }

  // Each returns once all changes found so far, by any thread, have left.
  void send(Lock& lock, Mirror::Reader up_to) RGPU_LOCKED { send(lock, up_to, false); }
  void send(Lock& lock, const Mirror& mirror, Bytes part) RGPU_LOCKED;

  // Exchanges the changes of mapped memory, for a thread or a kernel that may be waiting for one.
  void poll(Lock& lock) RGPU_LOCKED;
  std::size_t polled_bytes() const RGPU_LOCKED;

  // Streams wait for the word at this address, or write it.
  void add_flag(Lock& lock, std::uint64_t address) RGPU_LOCKED;

  // The number of Changes frames so far.
  std::uint64_t frames() const RGPU_LOCKED { return frames_; }

  void receive(Reader body) RGPU_LOCKED;

 private:
  friend struct Mirror;

  void remove(Mirror& mirror) RGPU_LOCKED;
  const Mirror* around(const Change& change) const RGPU_LOCKED;
  void compare(const Mirror& mirror, Bytes part, Buffer& body) RGPU_LOCKED;
  void keep_unsent(Buffer& body) RGPU_LOCKED;
  void send(Lock& lock, Mirror::Reader up_to, bool polled) RGPU_LOCKED;
  void drain(Lock& lock, Buffer& last) RGPU_LOCKED;

  Connection& connection_;
  SyncedCopy synced_ RGPU_GUARDED;
  std::map<std::uint64_t, Mirror*> own_ RGPU_GUARDED;
  std::list<Mirror*> borrowed_ RGPU_GUARDED;
  std::deque<Buffer> unsent_ RGPU_GUARDED;
  std::uint64_t frames_ RGPU_GUARDED = 0;
  std::uint64_t sent_ RGPU_GUARDED = 0;
  bool sending_ RGPU_GUARDED = false;
};

}  // namespace rgpu::client
