#include "proto/control/link_speed.hpp"

#include <ifaddrs.h>
#include <netinet/in.h>

#include <cstring>
#include <filesystem>

#include "proto/base/number.hpp"
#include "proto/base/system_file.hpp"
#include "proto/base/text.hpp"
#include "proto/control/cli/words.hpp"

namespace rgpu::control {
namespace {

// An IPv4 address is mapped, as a socket that takes both kinds has it.
std::optional<in6_addr> host_of(const sockaddr* address) {
  if (address == nullptr) return std::nullopt;
  if (address->sa_family == AF_INET6)
    return reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr;
  if (address->sa_family != AF_INET) return std::nullopt;
  in6_addr mapped{};
  mapped.s6_addr32[2] = htonl(0xffff);
  mapped.s6_addr32[3] = reinterpret_cast<const sockaddr_in*>(address)->sin_addr.s_addr;
  return mapped;
}

}  // namespace

std::uint32_t link_megabits(int socket) {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  getsockname(socket, reinterpret_cast<sockaddr*>(&storage), &size);
  const auto own = host_of(reinterpret_cast<sockaddr*>(&storage));
  ifaddrs* first = nullptr;
  if (!own || getifaddrs(&first) != 0) return 0;
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> all(first, freeifaddrs);
  for (const ifaddrs* next = first; next != nullptr; next = next->ifa_next) {
    const auto host = host_of(next->ifa_addr);
    if (!host || std::memcmp(&*host, &*own, sizeof *own) != 0) continue;
    return whole_number(first_line(text("/sys/class/net/", next->ifa_name, "/speed"))).value_or(0);
  }
  return 0;
}

bool has_rdma() {
  namespace fs = std::filesystem;
  std::error_code none;
  for (const auto& device : fs::directory_iterator("/sys/class/infiniband", none)) {
    for (const auto& port : fs::directory_iterator(device.path() / "ports", none)) {
      if (first_line(port.path() / "state").ends_with(" ACTIVE")) return true;
    }
  }
  return false;
}

}  // namespace rgpu::control
