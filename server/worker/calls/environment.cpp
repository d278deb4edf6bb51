// The client's settings for the driver, which reads them from the environment at cuInit.

#include <charconv>
#include <cstdlib>

#include "generated/mirrors/worker_calls.hpp"
#include "proto/text.hpp"

namespace rgpu::worker {
namespace {

constexpr const char* kVisibleDevices = "CUDA_VISIBLE_DEVICES";

// The client chooses among the devices that the server's own list leaves. As in the driver, the
// first entry that names none ends the list.
std::string choose_among(std::string_view wanted, std::string_view own) {
  const auto offered = split(own, ',');
  std::string chosen;
  for (const std::string_view entry : split(wanted, ',')) {
    std::size_t index = 0;
    if (std::from_chars(entry.data(), entry.data() + entry.size(), index).ec != std::errc()) {
      while (index < offered.size() && (entry.empty() || !offered[index].starts_with(entry)))
        ++index;
    }
    if (index >= offered.size()) break;
    chosen += text(chosen.empty() ? "" : ",", offered[index]);
  }
  return chosen;
}

}  // namespace

CUresult by_hand::rgpuConfigure(Request& request, const char* visible_devices,
                                const char* module_loading) {
  if (visible_devices != nullptr) {
    const char* own = getenv(kVisibleDevices);
    setenv(kVisibleDevices,
           own != nullptr ? choose_among(visible_devices, own).c_str() : visible_devices, 1);
  }
  if (module_loading != nullptr) setenv("CUDA_MODULE_LOADING", module_loading, 1);
  request.worker().output.capture();
  return CUDA_SUCCESS;
}

}  // namespace rgpu::worker
