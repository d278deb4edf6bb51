#include "server/pool/workers/backend.hpp"

#include <sys/personality.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <sstream>

#include "proto/base/install_tree.hpp"
#include "proto/base/process.hpp"
#include "proto/base/settings.hpp"
#include "proto/base/uuid.hpp"
#include "proto/link/unix_socket.hpp"
#include "server/common/log.hpp"
#include "server/common/places.hpp"
#include "server/common/usage_board.hpp"
#include "server/pool/workers/process_group.hpp"

namespace rgpu::pool {
namespace {

constexpr const char* kNvidiaDriver = "libcuda.so.1";
constexpr const char* kVisibleDevices = "CUDA_VISIBLE_DEVICES";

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

std::string choose_driver(const BackendOptions& options) {
  if (options.cpu_devices != 0) return installed(kCpuDevicePart);
  return options.driver.empty() ? kNvidiaDriver
                                : std::filesystem::absolute(options.driver).string();
}

// In the state folder it outlasts rgpud, as workers do. They open it again through their own
// descriptors, whatever their users.
Fd open_cpu_usage(const state::Folder* folder) {
  if (folder == nullptr) return Fd::out_of_the_way(memfd_create("rgpu-cpu-usage", MFD_CLOEXEC));
  Fd file = Fd::out_of_the_way(
      open((folder->path() / "run/cpu-usage").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  fchmod(file.get(), 0666);
  return file;
}

std::string label_of(const Device& device) {
  const auto own = split(setting(kVisibleDevices), ',');
  const std::string_view entry = device.index < own.size() ? own[device.index] : "";
  if (device.uuid != Uuid{} && !entry.starts_with("MIG-"))
    return (device.is_mig() ? "MIG-" : "GPU-") + uuid_digits(device.uuid.data());
  return entry.empty() ? text(device.index) : std::string(entry);
}

void use_cpu_usage() {
  setenv(cpu::kUsageVariable, text("/proc/self/fd/", kUsageDescriptor).c_str(), 1);
}

// For a worker, before its exec.
void add_search_folder() {
  const int folder = open("/proc", O_PATH | O_DIRECTORY);
  if (folder != kSearchDescriptor && dup2(folder, kSearchDescriptor) >= 0) close(folder);
  const std::string_view rest = setting("LD_LIBRARY_PATH");
  setenv("LD_LIBRARY_PATH", text(search_folder(), rest.empty() ? "" : ":", rest).c_str(), 1);
}

}  // namespace

Backend::Backend(BackendOptions options, const state::Folder* folder)
    : options_(std::move(options)),
      worker_(installed(kWorkerPart)),
      driver_(choose_driver(options_)),
      cpu_usage_(open_cpu_usage(folder)) {
  unsetenv(cpu::kUsageVariable);
  if (options_.cpu_devices != 0) {
    setenv("RGPU_CPU_DEVICES", text(options_.cpu_devices).c_str(), 1);
    unsetenv(kVisibleDevices);  // in rgpud's environment it is about the machine's GPUs
  }
  probe();
}

void Backend::probe() {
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
  lines >> cuda_version_;
  Device device;
  for (std::string uuid;
       lines >> device.bytes >> device.architecture >> uuid >> device.is_exclusive &&
       std::getline(lines.ignore(), device.name);
       ++device.index) {
    device.uuid = value_in<Uuid>(from_hex(uuid).value_or(""));
    device.label = label_of(device);
    devices_.push_back(device);
  }
  if (devices_.size() > kMaxServedDevices) {
    throw std::runtime_error(text("the driver has ", devices_.size(),
                                  " devices, and one rgpud serves at most ", kMaxServedDevices,
                                  ". Divide them with ", kVisibleDevices));
  }
}

pid_t Backend::start_worker(const WorkerPlan& plan, OnExit on_exit) {
  const bool is_monitor = plan.transport == "monitor";
  const std::string lease = "lease-" + plan.lease;
  Helper helper{{worker_, "monitor", driver_, options_.log_level, lease},
                {-1, STDERR_FILENO, STDERR_FILENO},
                plan.is_durable ? 0 : kOrphanSignal,
                [&] {
                  use_cpu_usage();
                  if (!plan.devices.empty()) setenv(kVisibleDevices, plan.devices.c_str(), 1);
                  if (plan.before_exec) plan.before_exec();
                  if (is_monitor) return;
                  add_search_folder();
                  map_away_from_clients();
                }};
  if (!is_monitor) {
    helper.arguments = {worker_,        "serve",
                        driver_,        options_.log_level,
                        plan.transport, options_.rdma_port,
                        lease,          text(plan.client_pid)};
  }
  std::ranges::copy(plan.descriptors, std::back_inserter(helper.descriptors));
  helper.descriptors.push_back(cpu_usage_.get());
  return children_.emplace(start_helper(helper), std::move(on_exit)).first->first;
}

pid_t Backend::start_self_test(const Device& device, std::uint32_t user, const Fd& output,
                               OnExit on_exit) {
  const pid_t child = start_helper({{worker_, "self-test", driver_, text(user)},
                                    {-1, output.get(), STDERR_FILENO},
                                    SIGKILL,
                                    [&] {
                                      setenv(kVisibleDevices, device.label.c_str(), 1);
                                      map_away_from_clients();
                                    }});
  children_.emplace(child, std::move(on_exit));
  return child;
}

std::pair<int, std::string> Backend::test_library(std::string_view family,
                                                  const LibraryRelease& release,
                                                  std::uint32_t user) const {
  Pipe output;
  Helper helper{{worker_, "start-library", driver_, text(user), std::string(family),
                 version_text(release.version())},
                std::vector(kSearchDescriptor, -1),
                SIGKILL,
                [&] {
                  const std::string first =
                      text(release.folder.string(), ":", setting(kLibraryPathVariable));
                  setenv(kLibraryPathVariable, first.c_str(), 1);
                  add_search_folder();
                }};
  helper.descriptors[STDOUT_FILENO] = output.write_end.get();
  helper.descriptors[STDERR_FILENO] = STDERR_FILENO;
  const pid_t child = start_helper(helper);
  output.write_end = Fd();
  std::string report = read_text(output.read_end);
  int status = 0;
  waitpid(child, &status, 0);
  return {status, std::move(report)};
}

// It ends with its socket. It is left to init, so that rgpud's children are its workers.
Fd Backend::start_watcher() const {
  auto [ours, theirs] = unix_socket::pair();
  Helper helper{{worker_, "watch", driver_}, std::vector(kUsageDescriptor + 1, -1), 0, [] {
                  use_cpu_usage();
                  if (fork() != 0) _exit(0);
                }};
  helper.descriptors[kLinkDescriptor] = theirs.get();
  helper.descriptors[kUsageDescriptor] = cpu_usage_.get();
  const pid_t middle = start_helper(helper);
  while (waitpid(middle, nullptr, 0) < 0 && errno == EINTR) {
  }
  return std::move(ours);
}

// A child keeps its number until it is reaped, so its group is ended first.
void Backend::reap() {
  for (siginfo_t ended{};
       waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && ended.si_pid != 0;
       ended = {}) {
    const auto entry = children_.extract(ended.si_pid);
    if (entry) end_group(ended.si_pid);
    int status = 0;
    waitpid(ended.si_pid, &status, 0);
    if (entry) entry.mapped()(status);
  }
}

}  // namespace rgpu::pool
