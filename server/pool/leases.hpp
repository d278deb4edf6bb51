// The life of leases. One lasts while something holds it, and a kept one for some time after that.
#pragma once

#include "server/pool/request.hpp"

namespace rgpu::pool {

class Leases {
 public:
  // Restores those of the state folder. An idle limit of 0 is none.
  Leases(Pool& pool, std::chrono::seconds idle_limit);

  // It must get a hold at once.
  Lease& grant(const Request& wanted, const std::vector<Share>& shares, const std::string& peer);
  Hold& add_hold(Lease& lease, std::uint64_t token, const control::Consent& consent);
  void keep(Lease& lease, std::chrono::seconds time);

  // Kills the hold's workers. There may be no such hold.
  void drop_hold(const Key& key);

  // Its connection has broken. It is dropped unless its client is back within this time.
  void suspend_hold(const Key& key, std::chrono::seconds time);

  // Kills the worker of a process that has ended. There may be none.
  void end_process(const Key& hold, const Key& mark);

  // The reason goes to the log and to each client that holds it.
  void end(Lease& lease, const std::string& reason);

  // Null unless there is one, and it has not ended.
  Lease* with_key(const Key& key) const;
  Lease* with_id(const std::string& id) const;

  // By its id or its number. Throws std::invalid_argument.
  Lease& called(const std::string& name) const;

  std::uint64_t granted() const { return granted_; }

  // From now on, the clients of restored holds have a short time to come back.
  void await_clients();

  // Ends what is idle, abandoned, or has been over its share for too long.
  void tick();

  // Removes those that have ended, once their workers have gone.
  void collect();

 private:
  void release_hold(Lease& lease, const Key& key);
  void drop_abandoned_holds();
  void end_if_idle(Lease& lease);
  void end_those_over();

  Pool& pool_;
  std::chrono::seconds idle_limit_;
  std::map<Key, Lease*> by_key_;
  std::uint64_t granted_ = 0;
  Clock::time_point clients_due_ = Clock::time_point::max();
};

}  // namespace rgpu::pool
