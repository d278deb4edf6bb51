// Work that the client must do when a stream reaches it: take downloaded bytes, give the bytes of
// a late upload, run a host function, or keep a region registered. Each is known to the worker by a
// ticket.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "client/connection/connection.hpp"
#include "client/connection/threads.hpp"
#include "client/memory/mirrors.hpp"
#include "client/memory/rows.hpp"

namespace rgpu::client {

using Ticket = std::uint64_t;

// The size of the pieces that uploads travel in.
inline constexpr std::size_t kUploadPiece = kMaxBulk;

class HostWork {
 public:
  // Gets the stream's status, or nothing if the link was lost before the stream got there.
  using Function = std::function<void(std::optional<int>)>;

  HostWork(Connection& connection, TaskPool& pool, Mirrors& mirrors)
      : connection_(connection), pool_(pool), mirrors_(mirrors) {}

  Ticket expect_download(const Rows& destination, std::uint64_t context) RGPU_LOCKED;
  Ticket expect_late_upload(const Rows& source, std::uint64_t context) RGPU_LOCKED;
  Ticket expect_span(std::shared_ptr<Region> region, Bytes memory, std::uint64_t context,
                     bool download) RGPU_LOCKED;
  Ticket expect_function(Function function) RGPU_LOCKED;

  // A function that the worker may call any number of times, until it is cancelled. It is no part
  // of any stream's unfinished work.
  Ticket keep_function(Function function) RGPU_LOCKED;

  // For something else that can hold a stream, to give it a place among the functions.
  Ticket new_ticket() RGPU_LOCKED { return ++last_; }
  Ticket last_ticket() const RGPU_LOCKED { return last_; }

  // Once this returns, the ticket's memory is not touched again.
  void cancel(Lock& lock, Ticket ticket) RGPU_LOCKED;

  bool idle() const RGPU_LOCKED {
    return transfers_.empty() && spans_.empty() && functions_.empty();
  }
  bool has_function_up_to(Ticket ticket) const RGPU_LOCKED;
  bool will_write(Bytes range) const RGPU_LOCKED;

  // As will_write, but only if the bytes come in frames.
  bool will_deliver(Bytes range) const RGPU_LOCKED;
  bool will_deliver_any() const RGPU_LOCKED;

  // Whether some download's bytes come past the frames, so that no frame is in order with them.
  bool awaits_direct_download() const RGPU_LOCKED;

  struct Use {
    Ticket ticket;
    std::uint64_t context;
  };
  // Some unfinished transfer to or from this range.
  std::optional<Use> find_use(Bytes range) const RGPU_LOCKED;

  // The bytes without gaps: in their place, or else gathered into `room` without the lock.
  Bytes packed(Lock& lock, const Rows& rows, Buffer& room) RGPU_LOCKED;

  // For the thread that reads the command channel.
  void receive_delivery(Lock& lock, const Piece& piece, std::size_t size) RGPU_LOCKED;
  void start(Lock& lock, const HostCall& call) RGPU_LOCKED;

  // Tells the functions that will never be reached.
  void link_lost(Lock& lock) RGPU_LOCKED;

  // Whether this thread is inside a host function.
  static bool in_function();

 private:
  struct Transfer {
    Rows memory;
    std::uint64_t context = 0;
    bool download = false;
    bool busy = false;  // a thread is using the memory, without the lock
    std::size_t received = 0;
    std::shared_ptr<Region> region{};  // if the worker moves the bytes itself
  };

  void run_function(Lock& lock, Ticket ticket, std::optional<int> status) RGPU_LOCKED;
  void send_late_bytes(Lock& lock, Ticket ticket) RGPU_LOCKED;

  Connection& connection_;
  TaskPool& pool_;
  Mirrors& mirrors_;
  Ticket last_ RGPU_GUARDED = 0;
  std::map<Ticket, Transfer> transfers_ RGPU_GUARDED;
  std::map<Ticket, Transfer>
      spans_ RGPU_GUARDED;  // uploads from a region, which no search for a writer needs
  std::map<Ticket, Function>
      functions_ RGPU_GUARDED;  // a function that is running is there, but empty
  std::map<Ticket, Function> kept_ RGPU_GUARDED;
  Buffer arrived_;  // bytes that cannot be read straight into their place
};

}  // namespace rgpu::client
