// The control connection, which holds the lease for as long as it is open.
#pragma once

#include <memory>
#include <vector>

#include "client/lease.hpp"
#include "proto/link/channel.hpp"

namespace rgpu::cli {

// control.proto's Links.
struct LinkOffer {
  bool exists = false;
  std::string boot_id;
  std::vector<std::string> sockets;
};

struct Control {
  // Gives up within 3 s, whatever the server or the name service does.
  static Control take_lease(const Address& server);

  std::unique_ptr<Channel> channel;
  client::Lease lease;
  LinkOffer offer;
  std::vector<std::string> device_names;
};

}  // namespace rgpu::cli
