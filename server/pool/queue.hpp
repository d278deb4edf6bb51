// Who gets memory next. Tenants take turns, and each one's requests go in the order that they came.
// A request that does not fit claims the devices on which it lacks least, and nothing behind it
// gets any of those: so a large one waits only for leases that were there when its turn came.
#pragma once

#include <set>

#include "server/pool/ledger.hpp"
#include "server/pool/request.hpp"

namespace rgpu::pool {

class Queue {
 public:
  using Ticket = std::uint64_t;

  struct Waiter {
    Request wanted;

    // One of these two comes, after the waiter has left the queue.
    std::function<void(const Request&, const std::vector<Share>&)> on_turn;
    std::function<void(const Request&)> on_obstacle;

    std::function<void(const control::Place&)> on_place;
  };

  struct Prospect {
    std::vector<Share> shares;  // empty unless it could be granted now
    std::uint64_t bytes_left = 0;
    std::string reason;  // unless so
  };

  explicit Queue(Pool& pool) : pool_(pool), telling_(pool.loop) {}

  // For a request without an obstacle, behind all that wait.
  Prospect consider(const Request& wanted);

  Ticket add(Waiter waiter);
  void remove(Ticket ticket);

  // Gives turns for as long as memory allows.
  void serve();

  // The tenant goes to the back.
  void note_turn(const std::string& tenant) { last_turn_[tenant] = ++turns_; }

  // While this is set no memory is reserved, because it is not known how much is in use.
  bool is_paused = false;

  std::size_t size() const { return entries_.size(); }
  std::size_t size_of(const std::string& tenant) const;

 private:
  struct Entry {
    Waiter waiter;
    Clock::time_point since = Clock::now();
    std::string reason{};
    std::uint32_t told = 0;
  };

  // What those in front have kept for themselves.
  struct Claims {
    std::set<std::uint32_t> devices;
    std::set<std::string> tenants;  // that wait for their quota
  };

  std::vector<Ticket> in_order() const;
  Prospect fit(const Request& wanted, const Ledger& ledger, Claims& claims) const;
  bool serve_one();
  void drop_hopeless();
  void tell_places();

  Pool& pool_;
  std::map<Ticket, Entry> entries_;
  std::map<std::string, std::uint64_t> last_turn_;
  std::vector<bool> offered_;  // when the entries were last matched
  Ticket tickets_ = 0;
  std::uint64_t turns_ = 0;
  control::Timer telling_;
};

}  // namespace rgpu::pool
