// Gets a lease from the pool. It asks every server what it could do, and takes the best offer. If
// there is none, it waits in the queue of each server that could ever meet the request, and takes
// the first lease that comes.
#pragma once

#include <map>

#include "client/cli/lease/control.hpp"
#include "client/cli/options.hpp"
#include "client/cli/pool/discovery.hpp"

namespace rgpu::cli {

class Placement {
 public:
  // Callbacks come from the loop. The last two may destroy this, and only one of them comes.
  struct Callbacks {
    std::function<void(const std::string&)> on_news;
    std::function<void(Control)> on_lease;
    std::function<void(const std::string&)> on_failure;
  };

  // Throws std::invalid_argument.
  Placement(control::Loop& loop, const Options& options, const std::vector<Address>& servers,
            Callbacks callbacks);

  // Runs the loop, and tells the news on stderr. Throws std::runtime_error.
  static Control take_lease(control::Loop& loop, const Options& options,
                            const std::vector<Address>& servers);

 private:
  enum class Standing { kAwaited, kNow, kLater, kQueued, kNever, kAway };

  control::Request request(control::LeaseRequest::Manner manner) const;
  Standing standing_of(const Contact& contact) const;
  std::string obstacle_of(const Contact& contact) const;
  std::vector<Contact*> with(Standing standing);
  void ask(Contact& contact, control::LeaseRequest::Manner manner);
  void advance();
  void wait();
  void tell_place();
  void try_those_away();
  void fail(const std::string& words);
  std::string what_the_pool_has();

  const Options& options_;
  Callbacks callbacks_;
  Discovery discovery_;
  Contact* trying_ = nullptr;
  bool has_waited_ = false;
  bool is_finished_ = false;
  std::uint32_t told_ = 0;
  std::optional<control::Clock::time_point> all_away_since_;
  control::Timer retry_;
  control::Timer timeout_;
};

}  // namespace rgpu::cli
