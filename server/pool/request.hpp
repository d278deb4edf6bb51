// A request for a lease, and the devices that could ever meet it.
#pragma once

#include "generated/control.pb.h"
#include "proto/control/filter.hpp"
#include "server/pool/model.hpp"

namespace rgpu::pool {

struct Request {
  // Throws std::invalid_argument.
  Request(const control::LeaseRequest& request, Credentials credentials);

  // Works out the last two members.
  void match(const Pool& pool);

  Credentials who;
  std::string owner;
  std::uint32_t count = 0;  // 0: all the candidates, and nothing is reserved
  double fraction = 0;
  std::uint64_t mib = 0;
  std::vector<control::Filter> filters;

  std::vector<Share> candidates;  // each with what would be reserved on it
  std::string obstacle;           // unless there are enough
};

}  // namespace rgpu::pool
