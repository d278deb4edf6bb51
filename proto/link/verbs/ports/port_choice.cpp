#include <arpa/inet.h>

#include <algorithm>
#include <tuple>

#include "proto/base/text.hpp"
#include "proto/link/stream.hpp"
#include "proto/link/verbs/ports/ports.hpp"

namespace rgpu::verbs {
namespace {

template <class T>
bool has(const std::vector<T>& list, const T& value) {
  return std::find(list.begin(), list.end(), value) != list.end();
}

const char* fabric_name(std::uint8_t fabrics) {
  return (fabrics & kRoceV2) != 0 ? "RoCE v2" : (fabrics & kRoceV1) != 0 ? "RoCE v1" : "InfiniBand";
}

// Larger is better. A RoCE GID is an address; an InfiniBand port has those of its interfaces.
auto merit(const Port& port, const GidEntry& entry, const PortRequest& wanted) {
  const bool infiniband = entry.fabric == kInfiniBand;
  const auto routed = std::find_if(
      wanted.addresses.begin(), wanted.addresses.end(),
      [&](const Gid& own) { return infiniband ? has(port.addresses, own) : entry.gid == own; });
  const bool like_peer = !wanted.peer || (is_ipv4(*wanted.peer) == is_ipv4(entry.gid) &&
                                          is_link_local(*wanted.peer) == is_link_local(entry.gid));
  return std::tuple(like_peer, wanted.addresses.end() - routed, infiniband,
                    !is_link_local(entry.gid), entry.fabric == kRoceV2, is_ipv4(entry.gid));
}

std::string names_of(const std::vector<Port>& ports) {
  std::string names;
  for (const Port& port : ports) {
    names += text(names.empty() ? "" : ", ", port.name());
    if (!port.interfaces.empty()) names += text(" (", port.interfaces.front(), ")");
  }
  return names;
}

// Keeps the ports that pass. If none would be left, throws the words made from their names.
template <class Test, class Complaint>
void narrow(std::vector<Port>& ports, Test passes, Complaint complaint) {
  if (std::none_of(ports.begin(), ports.end(), passes)) throw LinkError(complaint(names_of(ports)));
  std::erase_if(ports, [&](const Port& port) { return !passes(port); });
}

}  // namespace

bool is_ipv4(const Gid& gid) {
  constexpr std::array<std::uint8_t, 12> kMapped{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  return std::equal(kMapped.begin(), kMapped.end(), gid.begin());
}

bool is_link_local(const Gid& gid) { return gid[0] == 0xfe && (gid[1] & 0xc0) == 0x80; }

std::string gid_text(const Gid& gid) {
  std::array<char, INET6_ADDRSTRLEN> letters{};
  const bool four = is_ipv4(gid);
  return inet_ntop(four ? AF_INET : AF_INET6, &gid[four ? 12 : 0], letters.data(), letters.size());
}

std::string Port::name() const { return text(device, ":", number); }

std::uint8_t Choice::fabrics() const {
  std::uint8_t all = 0;
  for (const GidEntry& entry : port.gids) all |= entry.gid == gid.gid ? entry.fabric : 0;
  return all;
}

GidEntry Choice::gid_on(std::uint8_t fabric) const {
  for (const GidEntry& entry : port.gids) {
    if (entry.gid == gid.gid && entry.fabric == fabric) return entry;
  }
  throw ProtocolError("the peer chose a fabric that was not offered");
}

std::string Choice::str() const {
  const std::string address = gid.fabric == kInfiniBand
                                  ? text("LID ", port.lid)
                                  : text("GID ", gid.index, " is ", gid_text(gid.gid));
  return text(port.name(), " (", fabric_name(gid.fabric), ", ", address, ")");
}

std::vector<Port> ports_called(std::vector<Port> ports, const std::string& name) {
  narrow(
      ports,
      [&](const Port& port) {
        return name.empty() || name == port.device || name == port.name() ||
               has(port.interfaces, name);
      },
      [&](const std::string& names) {
        return text("no RDMA port is called '", name, "'. Give --rdma-device one of: ", names);
      });
  return ports;
}

Choice choose_port(const std::vector<Port>& all, const PortRequest& wanted) {
  std::vector<Port> ports = ports_called(all, wanted.port);
  narrow(
      ports, [](const Port& port) { return port.active; },
      [](const std::string& names) {
        return text("the RDMA port is down: ", names, ". Bring its interface up, and check its ",
                    "cable or, on InfiniBand, the subnet manager");
      });
  narrow(
      ports, [](const Port& port) { return !port.gids.empty(); },
      [](const std::string& names) {
        return text("the RDMA port has no GID in this network namespace: ", names, ". Give its ",
                    "interface an IP address here, or run the container with the host's network");
      });
  auto usable = [&](const GidEntry& entry) { return (entry.fabric & wanted.fabrics) != 0; };
  narrow(
      ports,
      [&](const Port& port) { return std::any_of(port.gids.begin(), port.gids.end(), usable); },
      [&](const std::string& names) {
        return text("the peer uses ", fabric_name(wanted.fabrics), ", which is not spoken by ",
                    names, ". Choose ports of one fabric with --rdma-device");
      });

  std::optional<Choice> best;
  for (const Port& port : ports) {
    for (const GidEntry& entry : port.gids) {
      if (usable(entry) &&
          (!best || merit(port, entry, wanted) > merit(best->port, best->gid, wanted))) {
        best = {port, entry};
      }
    }
  }
  return best.value();
}

}  // namespace rgpu::verbs
