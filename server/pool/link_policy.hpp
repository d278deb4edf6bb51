// Which links a server offers, and which of them may carry a tenant's data unencrypted.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "proto/control/link_speed.hpp"

namespace rgpu::pool {

inline constexpr std::array kLinkNames{"shm", "rdma", "tcp"};

struct LinkPolicy {
  bool offers(std::string_view link) const { return std::ranges::count(withheld, link) == 0; }
  bool has_rdma() const { return offers("rdma") && control::has_rdma(); }

  std::vector<std::string> withheld{};  // by --links
  bool trusts_fabric = false;
  bool insecure_data = false;
};

}  // namespace rgpu::pool
