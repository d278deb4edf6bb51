#include "client/connection/transport.hpp"

#include <algorithm>
#include <stdexcept>

#include "proto/base/text.hpp"

namespace rgpu::client {
namespace {

constexpr std::array<const char*, 3> kNames{"shm", "rdma", "tcp"};

}  // namespace

const char* name_of(Transport transport) { return kNames.at(static_cast<std::size_t>(transport)); }

std::vector<Transport> parse_transports(std::string_view words) {
  if (words == "auto") return {Transport::kShm, Transport::kRdma, Transport::kTcp};
  std::vector<Transport> transports;
  for (const std::string_view name : split(words, ',')) {
    const auto* found = std::find(kNames.begin(), kNames.end(), name);
    const auto transport = static_cast<Transport>(found - kNames.begin());
    if (found == kNames.end() || std::count(transports.begin(), transports.end(), transport) != 0) {
      throw std::invalid_argument(text("--transport cannot be '", words, "'. Give auto, or any of ",
                                       "shm, rdma and tcp in the order to try, such as rdma,tcp"));
    }
    transports.push_back(transport);
  }
  return transports;
}

std::string names_of(const std::vector<Transport>& transports) {
  std::string names;
  for (const Transport transport : transports) {
    names += text(names.empty() ? "" : ",", name_of(transport));
  }
  return names;
}

}  // namespace rgpu::client
