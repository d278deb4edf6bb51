#include "proto/link/verbs/ports/ports.hpp"

#include <ifaddrs.h>
#include <netinet/in.h>

#include <algorithm>

#include "proto/api/release.hpp"
#include "proto/base/system_file.hpp"
#include "proto/base/text.hpp"
#include "proto/link/ends.hpp"
#include "proto/link/verbs/device.hpp"

namespace rgpu::verbs {
namespace {

constexpr std::string_view kDevices = "/sys/class/infiniband/";

std::optional<Gid> as_gid(const sockaddr* address) {
  Gid gid{};
  if (address != nullptr && address->sa_family == AF_INET) {
    gid[10] = gid[11] = 0xff;
    std::memcpy(&gid[12], &reinterpret_cast<const sockaddr_in*>(address)->sin_addr, 4);
  } else if (address != nullptr && address->sa_family == AF_INET6) {
    std::memcpy(gid.data(), &reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr, gid.size());
  } else {
    return std::nullopt;
  }
  return gid;
}

void add_interface(Port& port, const std::string& name) {
  std::vector<std::string>& known = port.interfaces;
  if (!name.empty() && std::find(known.begin(), known.end(), name) == known.end()) {
    known.push_back(name);
  }
}

// The table has holes, and a container sees only its own entries. Types are read from sysfs, which
// every release of rdma-core leaves to us alike.
void read_gids(ibv_context* context, const ibv_port_attr& attributes, Port& port) {
  const bool ethernet = attributes.link_layer == IBV_LINK_LAYER_ETHERNET;
  const std::string folder = text(kDevices, port.device, "/ports/", port.number, "/gid_attrs/");
  for (int index = 0; index < (ethernet ? attributes.gid_tbl_len : 1); ++index) {
    ibv_gid found{};
    if (Library::get().query_gid(context, port.number, index, &found) != 0) continue;
    GidEntry entry{index, std::bit_cast<Gid>(found), kInfiniBand};
    if (entry.gid == Gid{}) continue;
    if (ethernet) {
      entry.fabric = first_line(text(folder, "types/", index)) == "RoCE v2" ? kRoceV2 : kRoceV1;
      add_interface(port, first_line(text(folder, "ndevs/", index)));
    }
    port.gids.push_back(entry);
  }
}

// An interface that is down, or runs IP over InfiniBand, is named by no GID.
void read_interfaces(Port& port) {
  add_interface(port, first_line(text(kDevices, port.device, "/parent")));
  for (const std::string& name : names_in(text(kDevices, port.device, "/device/net"))) {
    if (first_line(text("/sys/class/net/", name, "/dev_port")) == text(port.number - 1)) {
      add_interface(port, name);
    }
  }
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return;
  for (const ifaddrs* next = first; next != nullptr; next = next->ifa_next) {
    const std::optional<Gid> address = as_gid(next->ifa_addr);
    if (address &&
        std::count(port.interfaces.begin(), port.interfaces.end(), next->ifa_name) != 0) {
      port.addresses.push_back(*address);
    }
  }
  freeifaddrs(first);
}

void add_ports(ibv_device* device, std::vector<Port>& ports) {
  const Context context = open_context(device);
  ibv_device_attr limits{};
  Library::get().query_device(context.get(), &limits);
  for (int number = 1; number <= limits.phys_port_cnt; ++number) {
    ibv_port_attr attributes{};
    if (Library::get().query_port(context.get(), number,
                                  reinterpret_cast<_compat_ibv_port_attr*>(&attributes)) != 0) {
      continue;
    }
    Port& port = ports.emplace_back(Port{device->name, static_cast<std::uint8_t>(number),
                                         attributes.state == IBV_PORT_ACTIVE, attributes.lid,
                                         static_cast<std::uint8_t>(attributes.active_mtu)});
    read_gids(context.get(), attributes, port);
    read_interfaces(port);
  }
}

std::string why_unusable(const std::string& device) {
  if (names_in("/dev/infiniband").empty()) {
    return text("the RDMA device ", device, " has no node in /dev/infiniband. Load ib_uverbs, and ",
                "start a container with --device /dev/infiniband");
  }
  return lack_of_provider(device);
}

}  // namespace

std::string lack_of_provider(const std::string& device) {
  return text(
      "libibverbs has no provider for the RDMA device ", device, ". ",
      Library::is_private()
          ? "Install its maker's, and set RGPU_VERBS_LIBRARY=libibverbs.so.1 to use that in "
            "place of rgpu's own"
          : "Install rdma-core's (ibverbs-providers), or use rgpu's client bundle, which has "
            "them; Mellanox OFED's libibverbs has none for PVRDMA");
}

std::vector<Port> find_ports() {
  const std::vector<std::string> in_kernel = names_in(text(kDevices));
  if (in_kernel.empty()) {
    throw Absent(
        "there is no RDMA device. Add one (a PVRDMA adapter in a vSphere guest) and load its "
        "driver, or use --transport tcp");
  }
  std::vector<Port> ports;
  std::string trouble;
  for (const DeviceList list; ibv_device * device : list.devices()) {
    try {
      if (device->transport_type == IBV_TRANSPORT_IB) {
        add_ports(device, ports);
      } else {
        trouble = text(device->name, " is neither RoCE nor InfiniBand. Use --transport tcp");
      }
    } catch (const LinkError& error) {
      trouble = error.what();
    }
  }
  if (ports.empty()) throw LinkError(trouble.empty() ? why_unusable(in_kernel.front()) : trouble);
  return ports;
}

std::optional<Gid> local_address(int socket) {
  sockaddr_storage own{};
  socklen_t size = sizeof own;
  auto* address = reinterpret_cast<sockaddr*>(&own);
  return getsockname(socket, address, &size) == 0 ? as_gid(address) : std::nullopt;
}

// Connecting a datagram socket consults the routing table, and sends nothing.
std::optional<Gid> route_to(const Gid& peer) {
  sockaddr_in four{.sin_family = AF_INET, .sin_port = 1, .sin_addr = {}, .sin_zero = {}};
  sockaddr_in6 six{};
  six.sin6_family = AF_INET6;
  six.sin6_port = 1;
  std::memcpy(&four.sin_addr, &peer[12], sizeof four.sin_addr);
  std::memcpy(&six.sin6_addr, peer.data(), peer.size());
  const bool ipv4 = is_ipv4(peer);
  const Fd probe(socket(ipv4 ? AF_INET : AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const int failed = ipv4 ? connect(probe.get(), reinterpret_cast<sockaddr*>(&four), sizeof four)
                          : connect(probe.get(), reinterpret_cast<sockaddr*>(&six), sizeof six);
  return failed == 0 ? local_address(probe.get()) : std::nullopt;
}

}  // namespace rgpu::verbs
