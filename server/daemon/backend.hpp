// The driver that is served, and the processes that load it. rgpud itself never does, so a crash
// or a sticky error in the driver costs one client process.
#pragma once

#include <sys/types.h>

#include <stdexcept>
#include <string>
#include <vector>

#include "proto/fd.hpp"
#include "proto/wire.hpp"
#include "server/daemon/options.hpp"

namespace rgpu::daemon {

class NoDevice : public std::runtime_error {
  using runtime_error::runtime_error;
};

class Backend {
 public:
  // Asks the driver for its devices. Throws NoDevice, with the remedy.
  explicit Backend(const Options& options);

  int driver_version() const { return driver_version_; }
  const std::vector<std::string>& device_names() const { return device_names_; }

  // `purpose` is that of the first socket. TCP's side channel is the second.
  pid_t start_worker(Purpose purpose, const std::vector<int>& sockets, std::uint64_t lease,
                     std::uint32_t client_pid) const;

 private:
  std::string worker_;
  std::string driver_;
  std::string log_level_;
  std::string rdma_port_;
  Fd cpu_usage_;
  int driver_version_ = 0;
  std::vector<std::string> device_names_;
};

}  // namespace rgpu::daemon
