// A lease, and the control connection that holds it for as long as it is open.
#pragma once

#include "client/cli/line.hpp"
#include "client/lease.hpp"

namespace rgpu::cli {

// control.proto's Links.
struct LinkOffer {
  bool exists = false;
  std::string boot_id;
  std::vector<std::string> sockets;
};

struct Control {
  static Control from(std::unique_ptr<Line> line, const control::Lease& granted);

  std::unique_ptr<Line> line;
  std::string id;  // empty from a server without a queue
  client::Lease lease;
  LinkOffer offer;
  std::vector<std::string> device_names;
};

// Holds a lease through restarts of its server, and says on stderr why the server has ended it.
class Keeper {
 public:
  Keeper(
      control::Loop& loop, Control& control, control::Callback on_end = [] {});
  Keeper(const Keeper&) = delete;
  ~Keeper() { line_.close(); }

 private:
  Line& line_;
  control::Timer pause_;
};

// USER@HOST.
std::string own_name();

}  // namespace rgpu::cli
