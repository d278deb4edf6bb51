// A lease, and the control connection that holds it for as long as it is open.
#pragma once

#include "client/cli/pool/discovery.hpp"
#include "client/cli/run/exit_watcher.hpp"

namespace rgpu::cli {

struct LinkOffer {
  bool has_rdma = false;
  control::Links links;
};

struct Control {
  static Control from(std::unique_ptr<Line> line, const control::Lease& granted);

  std::unique_ptr<Line> line;
  std::string id;
  client::Lease lease;
  LinkOffer offer;
  std::vector<std::string> device_names;
};

// Holds a lease through restarts of its server and breaks of the connection, and says on stderr why
// the server has ended it. It adds its exit watcher to the lease.
class Keeper {
 public:
  Keeper(
      control::Loop& loop, Control& control, control::Callback on_end = [] {});
  Keeper(const Keeper&) = delete;
  ~Keeper();

  // If the connection has broken, tries once more, for a second at most, so that the server can be
  // told of the end and need not keep the lease for its grace period.
  void prepare_to_leave(const control::Callback& then);

 private:
  void take_trouble(const Trouble& trouble);
  void resume();
  void note_end(const Key& mark);

  Line& line_;
  const client::Lease& lease_;
  control::Callback on_end_;
  control::Timer pause_;
  std::optional<ExitWatcher> exit_watcher_;  // if the lease has a grace period
  bool is_held_ = true;
  bool has_ended_ = false;
  control::Notice ended_;  // the last few, which are told again after a break
};

// USER@HOST.
std::string own_name();

}  // namespace rgpu::cli
