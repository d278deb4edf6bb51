#include "server/daemon/backend.hpp"

#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <sstream>

#include "proto/install_tree.hpp"
#include "proto/process.hpp"
#include "server/cpu_device/usage_board.hpp"

namespace rgpu::daemon {
namespace {

constexpr const char* kNvidiaDriver = "libcuda.so.1";

// Device addresses are the worker's own, and must not be in use in the client. Ordinary processes
// map near the top of the address space; with the legacy layout a worker maps a third of the way
// up. Where a seccomp profile forbids that, an unlimited stack moves its mappings down as well.
void map_away_from_clients() {
#ifdef __SANITIZE_THREAD__
  // It runs in neither layout. This one maps in the top 16 GiB, where others have only a stack.
  personality(personality(0xffffffff) | ADDR_NO_RANDOMIZE);
#else
  if (personality(personality(0xffffffff) | ADDR_COMPAT_LAYOUT) < 0) {
    const rlimit unlimited{RLIM_INFINITY, RLIM_INFINITY};
    setrlimit(RLIMIT_STACK, &unlimited);
  }
#endif
}

std::string choose_driver(const Options& options) {
  if (options.cpu_devices != 0) return installed(kCpuDevicePart);
  return options.driver.empty() ? kNvidiaDriver
                                : std::filesystem::absolute(options.driver).string();
}

}  // namespace

Backend::Backend(const Options& options)
    : worker_(installed(kWorkerPart)),
      driver_(choose_driver(options)),
      log_level_(options.log_level),
      rdma_port_(options.rdma_port),
      cpu_usage_(Fd::out_of_the_way(memfd_create("rgpu-cpu-usage", MFD_CLOEXEC))) {
  // Whatever the driver, as --driver may name the CPU device too.
  setenv(cpu::kUsageVariable, text("/proc/", getpid(), "/fd/", cpu_usage_.get()).c_str(), 1);
  if (options.cpu_devices != 0) {
    setenv("RGPU_CPU_DEVICES", text(options.cpu_devices).c_str(), 1);
    unsetenv("CUDA_VISIBLE_DEVICES");  // in rgpud's environment it is about the machine's GPUs
  }

  Pipe output;
  const pid_t probe = start_helper(
      {{worker_, "probe", driver_}, {-1, output.write_end.get(), STDERR_FILENO}, SIGKILL, {}});
  output.write_end = Fd();
  const std::string report = read_text(output.read_end);
  int status = 0;
  waitpid(probe, &status, 0);
  if (status != 0) {
    const std::string cause =
        report.empty() ? "a process that loaded it " + describe_exit(status) : report;
    throw NoDevice(driver_ == kNvidiaDriver
                       ? text("this machine has no GPU that NVIDIA's driver can use (", cause,
                              "). Check nvidia-smi, or serve the CPU device with --device cpu")
                       : text("the driver ", driver_, " has no GPU to serve (", cause,
                              "). Check --driver, or serve the CPU device with --device cpu"));
  }
  std::istringstream lines(report);
  lines >> driver_version_ >> std::ws;
  for (std::string name; std::getline(lines, name);) device_names_.push_back(name);
}

pid_t Backend::start_worker(Purpose purpose, const std::vector<int>& sockets, std::uint64_t lease,
                            std::uint32_t client_pid) const {
  const char* transport = purpose == Purpose::kShm     ? "shm"
                          : purpose == Purpose::kVerbs ? "rdma"
                                                       : "tcp";
  std::vector<int> descriptors{-1, STDERR_FILENO, STDERR_FILENO};
  std::copy(sockets.begin(), sockets.end(), std::back_inserter(descriptors));
  const std::string lease_word = text("lease-", getpid(), "-", lease);
  if (purpose == Purpose::kMonitor) {
    return start_helper(
        {{worker_, "monitor", driver_, log_level_, lease_word}, descriptors, SIGKILL, {}});
  }
  return start_helper(
      {{worker_, "serve", driver_, log_level_, transport, rdma_port_, lease_word, text(client_pid)},
       descriptors,
       SIGKILL,
       map_away_from_clients});
}

}  // namespace rgpu::daemon
