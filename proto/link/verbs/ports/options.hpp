// What the user has asked of the verbs link, at one end.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace rgpu::verbs {

struct Options {
  std::string port;  // --rdma-device: DEVICE, DEVICE:PORT or a network interface; empty for any
  bool two_sided = false;
  std::uint8_t traffic_class = 0;

  // Is told, once, when the locked-memory limit has made the link slower.
  std::function<void(const std::string&)> warn;

  // Reads RGPU_RDMA_MODE and RGPU_RDMA_TRAFFIC_CLASS. Throws std::invalid_argument.
  static Options from_environment(std::string port);
};

}  // namespace rgpu::verbs
