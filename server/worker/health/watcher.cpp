#include "server/worker/health/watcher.hpp"

#include <optional>

#include "proto/link/tcp/socket.hpp"
#include "server/common/readings.hpp"
#include "server/worker/api/nvml/library.hpp"

namespace rgpu::worker {
namespace {

// From NVIDIA's catalogue of Xid errors, those after which a GPU needs a reset: a double-bit ECC
// error, a halted microcontroller, a failed remapping of rows, NVLink, a fall off the bus, an
// uncontained ECC error, two of the GSP, and an ECC error that escaped. A program can cause others.
constexpr std::uint64_t kFatalXids[] = {48, 62, 64, 74, 79, 95, 119, 120, 140};

class Watcher {
 public:
  explicit Watcher(const std::string& driver_path) : library_(driver_path) {
    if (library_.call("nvmlEventSetCreate", &events_) != nvml::kSuccess) return;
    for (void* device : library_.devices()) {
      library_.call("nvmlDeviceRegisterEvents", device, nvml::kXidEvent, events_);
    }
  }

  void read(Readings& readings, std::vector<Holding>& holdings) {
    library_.call("nvmlSystemGetDriverVersion", readings.driver_version.data(),
                  static_cast<unsigned>(readings.driver_version.size() - 1));
    const auto& devices = library_.devices();
    for (std::uint32_t index = 0; index < devices.size() && index < kMaxServedDevices; ++index) {
      read_device(devices[index], readings.devices[index]);
      add_holdings("nvmlDeviceGetComputeRunningProcesses_v3", index, holdings);
      add_holdings("nvmlDeviceGetMPSComputeRunningProcesses_v3", index, holdings);
    }
    nvml::Event event;
    while (events_ != nullptr &&
           library_.call("nvmlEventSetWait_v2", events_, &event, 0U) == nvml::kSuccess) {
      const std::size_t index = std::ranges::find(devices, event.device) - devices.begin();
      if (event.type == nvml::kXidEvent && std::ranges::count(kFatalXids, event.data) != 0 &&
          index < std::min<std::size_t>(devices.size(), kMaxServedDevices)) {
        readings.devices[index].fatal_xid = static_cast<std::uint32_t>(event.data);
      }
    }
  }

 private:
  void read_device(void* device, Reading& reading) const {
    constexpr unsigned kDieSensor = 0;
    constexpr unsigned kUncorrected = 1;
    constexpr unsigned kVolatile = 0;
    std::array<unsigned, 2> rates{Reading::kUnknown, 0};
    reading.is_lost =
        library_.call("nvmlDeviceGetUtilizationRates", device, rates.data()) == nvml::kGpuIsLost
            ? 1
            : 0;
    reading.utilisation_percent = rates[0];
    library_.call("nvmlDeviceGetMinorNumber", device, &reading.minor);
    library_.call("nvmlDeviceGetTemperature", device, kDieSensor, &reading.celsius);
    library_.call("nvmlDeviceGetPowerUsage", device, &reading.milliwatts);
    library_.call("nvmlDeviceGetTotalEccErrors", device, kUncorrected, kVolatile,
                  &reading.uncorrected_errors);
  }

  void add_holdings(const char* list, std::uint32_t index, std::vector<Holding>& holdings) {
    auto count = static_cast<unsigned>(processes_.size());
    if (library_.call(list, library_.devices()[index], &count, processes_.data()) !=
        nvml::kSuccess) {
      return;
    }
    for (const nvml::Process& process :
         std::span(processes_).first(std::min<std::size_t>(count, processes_.size()))) {
      if (process.memory != UINT64_MAX) holdings.push_back({index, process.pid, process.memory});
    }
  }

  NvmlLibrary library_;
  void* events_ = nullptr;
  std::vector<nvml::Process> processes_{4096};
};

}  // namespace

void watch_devices(const Fd& daemon, const std::string& driver_path) try {
  std::optional<Watcher> watcher;
  std::string failure;
  try {
    watcher.emplace(driver_path);
  } catch (const std::runtime_error& error) {
    failure = error.what();
  }
  for (char request = 0; read(daemon.get(), &request, 1) == 1;) {
    Readings readings;
    std::vector<Holding> holdings;
    failure.copy(readings.failure.data(), readings.failure.size() - 1);
    if (watcher) watcher->read(readings, holdings);
    readings.holdings = holdings.size();
    tcp::send_all(daemon, {bytes_of(readings), std::as_bytes(std::span(holdings))});
    if (!watcher) return;
  }
} catch (const LinkError&) {
  // rgpud has gone.
}

}  // namespace rgpu::worker
