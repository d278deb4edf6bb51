// The worker's copies of client memory that the device addresses, and managed memory, of which the
// client has the copy. What the device has changed leaves before each reply or host call from which
// the program could learn that work is done, and when the client polls. Only the calls that say so
// use the driver.
#pragma once

#include <condition_variable>
#include <list>
#include <map>
#include <optional>
#include <vector>

#include "proto/base/fd.hpp"
#include "proto/wire/handle_kind.hpp"
#include "proto/wire/mirrors/changes.hpp"
#include "server/worker/driver.hpp"
#include "server/worker/link/link.hpp"
#include "server/worker/share/share.hpp"

namespace rgpu::worker {

// Bytes of the client's, by their addresses there.
using Extent = Change;

class Mirrors {
 public:
  struct Entry {
    Extent extent;
    std::byte* memory = nullptr;
    HandleId context = 0;
    HandleId owner = 0;
    Mapping mapping{};       // empty for managed memory
    bool is_shared = false;  // the client has the same pages
    bool is_ending = false;  // the driver may be freeing it
    Charge pinned{};
    bool is_dormant = false;    // it is not compared, and the device is not to reach it
    bool is_registered = true;  // with the driver, if it has a mapping
  };

  explicit Mirrors(Link& link) : link_(link) {}

  // Zeroed pages for the extent, at its own address if that is free. Empty if there is no room.
  Mapping map(Extent extent);
  void add(Entry entry);
  std::optional<Entry> take(std::uint64_t address);

  // For a graph's copies of pageable memory: where the extent is here, for good. Two that overlap
  // have the same bytes. Null if there is no room.
  std::byte* window_on(Extent extent);
  // The client's address of memory that lies in such a window.
  std::optional<std::uint64_t> client_address(std::uint64_t address, std::uint64_t size) const;

  // Changes to pageable memory are looked for only while a graph that copies it runs.
  using Watch = std::list<std::vector<Entry>>::iterator;
  Watch watch(const std::vector<Extent>& extents);
  void unwatch(Watch watch);

  // Runs a driver call that may free managed memory, which nothing reads or writes meanwhile. If
  // `call` returns true, the entries that match are gone. With an address, only the entry that
  // begins there can match.
  using Matches = std::function<bool(const Entry&)>;
  void while_ending(const Matches& matches, const std::function<bool()>& call,
                    std::optional<std::uint64_t> only = {});

  // For the thread that reads the side channel.
  void receive(Reader body);

  void await_frames(std::uint64_t count);

  // Returns once the registration of each mirror that has gone dormant or woken has followed, by
  // this thread's `change` or another's. Stops at a failure, and returns that.
  struct Registration {
    std::span<std::byte> memory;
    HandleId context;
    bool is_wanted;
  };
  CUresult update_registrations(const std::function<CUresult(const Registration&)>& change);

  // `ahead` sends what else a flag among the changes may announce. When `polled`, nothing is sent
  // unless mapped memory has changed.
  void send_changes(Audience audience, bool polled, const std::function<void()>& ahead);

  // What new managed memory starts with, such as a variable's initial value.
  void send_contents(std::uint64_t address, Audience audience);

  void note_poll();
  bool await_poll();  // false after stop_polls()
  void stop_polls();

 private:
  SyncedCopy::Send sender_to(Audience audience);

  // These need mutex_.
  int file();
  void erase_bytes(const Entry& entry);
  void apply(Reader body);
  void compare(const Entry& entry, Buffer& body, const SyncedCopy::Send& send);

  Link& link_;
  std::atomic<bool> is_used_ = false;
  std::mutex registering_;  // held while a registration changes, and taken first
  std::mutex sending_;      // held from finding changes to sending them, and taken before mutex_
  mutable std::mutex mutex_;
  std::condition_variable polled_;
  bool is_polled_ = false;
  bool polls_stopped_ = false;
  std::condition_variable applied_;
  std::uint64_t frames_ = 0;
  Buffer held_;                          // changes to entries that are ending
  std::vector<std::uint64_t> switched_;  // entries whose registration may have to change

  SyncedCopy synced_;
  Fd file_;  // the client's bytes, at their addresses
  std::map<std::uint64_t, Entry> entries_;
  std::map<std::pair<std::uint64_t, std::uint64_t>, Mapping> windows_;  // by start and end
  std::map<std::uint64_t, std::byte*> window_units_;                    // by the client's address
  std::list<std::vector<Entry>> watched_;
};

}  // namespace rgpu::worker
