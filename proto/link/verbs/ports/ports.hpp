// This machine's RDMA ports, and the choice among them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "proto/link/verbs/layout.hpp"

namespace rgpu::verbs {

struct GidEntry {
  int index = 0;
  Gid gid{};
  std::uint8_t fabric = 0;
};

struct Port {
  std::string device;
  std::uint8_t number = 0;
  bool active = false;
  std::uint16_t lid = 0;
  std::uint8_t mtu = 0;
  std::vector<GidEntry> gids{};           // those of this network namespace
  std::vector<std::string> interfaces{};  // Ethernet, or IP over InfiniBand
  std::vector<Gid> addresses{};           // of those interfaces; IPv4 is mapped, as in a GID

  std::string name() const;
};

// Throws Absent if the kernel has no RDMA device, and LinkError if none can be used.
std::vector<Port> find_ports();

// That cause, with its remedy.
std::string lack_of_provider(const std::string& device);

struct PortRequest {
  std::string port;              // as Options::port
  std::vector<Gid> addresses{};  // this end's own that route to the peer, the best first
  std::uint8_t fabrics = kInfiniBand | kRoceV1 | kRoceV2;
  std::optional<Gid> peer{};
};

struct Choice {
  Port port;
  GidEntry gid;

  // Those on which the port has this GID.
  std::uint8_t fabrics() const;
  GidEntry gid_on(std::uint8_t fabric) const;
  std::string str() const;
};

// Both throw LinkError, with the remedy. An empty name is that of every port.
std::vector<Port> ports_called(std::vector<Port> ports, const std::string& name);
Choice choose_port(const std::vector<Port>& ports, const PortRequest& wanted);

// The local address of a connected socket, and the one that the kernel would use to reach a GID.
std::optional<Gid> local_address(int socket);
std::optional<Gid> route_to(const Gid& peer);

bool is_ipv4(const Gid& gid);
bool is_link_local(const Gid& gid);
std::string gid_text(const Gid& gid);

}  // namespace rgpu::verbs
