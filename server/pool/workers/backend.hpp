// The driver that is served, and the processes that load it. rgpud itself never does, so a crash
// or a sticky error in the driver costs one client process.
#pragma once

#include "server/pool/model.hpp"
#include "server/store/releases.hpp"

namespace rgpu::pool {

class NoDevice : public std::runtime_error {
  using runtime_error::runtime_error;
};

struct BackendOptions {
  int cpu_devices = 0;  // 0 unless the CPU device is served
  std::string driver;   // empty unless one is named
  std::string log_level;
  std::string rdma_port;
};

struct WorkerPlan {
  std::string transport;  // tcp, shm, rdma or monitor
  std::array<int, kUsageDescriptor - kLinkDescriptor> descriptors{};
  std::string lease;
  std::uint32_t client_pid = 0;
  std::string devices;  // for CUDA_VISIBLE_DEVICES; empty for all
  bool is_durable = false;
  control::Callback before_exec{};
};

class Backend {
 public:
  using OnExit = std::function<void(int wait_status)>;

  // Asks the driver for its devices. Throws NoDevice, with the remedy.
  Backend(BackendOptions options, const state::Folder* folder);

  int cuda_version() const { return cuda_version_; }
  const std::string& driver() const { return driver_; }
  const std::vector<Device>& devices() const { return devices_; }

  // These three throw std::system_error.
  pid_t start_worker(const WorkerPlan& plan, OnExit on_exit);
  pid_t start_self_test(const Device& device, std::uint32_t user, const Fd& output, OnExit on_exit);
  Fd start_watcher() const;

  // Starts the library in a process like a worker, and waits for that. The user is 0 for rgpud's
  // own. Returns the wait status and the report.
  std::pair<int, std::string> test_library(std::string_view family, const LibraryRelease& release,
                                           std::uint32_t user) const;

  // After SIGCHLD.
  void reap();

 private:
  void probe();

  BackendOptions options_;
  std::string worker_;
  std::string driver_;
  Fd cpu_usage_;
  int cuda_version_ = 0;
  std::vector<Device> devices_;
  std::map<pid_t, OnExit> children_;
};

}  // namespace rgpu::pool
