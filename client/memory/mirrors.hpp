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
  std::shared_ptr<Mirror> add(std::span<std::byte> memory);

  // Pageable memory that a running graph copies. These may overlap.
  std::shared_ptr<Mirror> borrow(std::span<std::byte> memory);
  bool borrows(Bytes memory) const;

  bool empty() const { return own_.empty() && borrowed_.empty(); }

  template <class Test>
  bool any(Test test) const {
    return std::any_of(own_.begin(), own_.end(),
                       [&](const auto& entry) { return test(*entry.second); });
  }

  // Each returns once all changes found so far, by any thread, have left.
  void send(Lock& lock, Mirror::Reader up_to) { send(lock, up_to, false); }
  void send(Lock& lock, const Mirror& mirror, Bytes part);

  // Exchanges the changes of mapped memory, for a thread or a kernel that may be waiting for one.
  void poll(Lock& lock);
  std::size_t polled_bytes() const;

  // Streams wait for the word at this address, or write it.
  void add_flag(Lock& lock, std::uint64_t address);

  // The number of Changes frames so far.
  std::uint64_t frames() const { return frames_; }

  void receive(Reader body);

 private:
  friend struct Mirror;

  void remove(Mirror& mirror);
  const Mirror* around(const Change& change) const;
  void compare(const Mirror& mirror, Bytes part, Buffer& body);
  void keep_unsent(Buffer& body);
  void send(Lock& lock, Mirror::Reader up_to, bool polled);
  void drain(Lock& lock, Buffer& last);

  Connection& connection_;
  SyncedCopy synced_;
  std::map<std::uint64_t, Mirror*> own_;
  std::list<Mirror*> borrowed_;
  std::deque<Buffer> unsent_;
  std::uint64_t frames_ = 0;
  std::uint64_t sent_ = 0;
  bool sending_ = false;
};

}  // namespace rgpu::client
