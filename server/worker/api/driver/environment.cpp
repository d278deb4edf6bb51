// The client's settings for the driver, which reads them from the environment at cuInit.

#include <cstdlib>

#include "generated/mirrors/worker_calls.hpp"
#include "proto/base/number.hpp"
#include "proto/wire/variables.hpp"
#include "server/worker/memory/address_window.hpp"
#include "server/worker/variables.hpp"

namespace rgpu::worker {
namespace {

constexpr const char* kVisibleDevices = "CUDA_VISIBLE_DEVICES";

// The client chooses among the devices that the server's own list leaves. As in the driver, the
// first entry that names none ends the list.
std::string choose_among(std::string_view wanted, std::string_view own) {
  const auto offered = split(own, ',');
  std::string chosen;
  for (const std::string_view entry : split(wanted, ',')) {
    const auto number = leading_number(entry);
    std::size_t index = number.value_or(0);
    while (!number && index < offered.size() &&
           (entry.empty() || !offered[index].starts_with(entry)))
      ++index;
    if (index >= offered.size()) break;
    chosen += text(chosen.empty() ? "" : ",", offered[index]);
  }
  return chosen;
}

}  // namespace

CUresult by_hand::rgpuConfigure(Request& request, const char* visible_devices, rgpuBytes variables,
                                cuuint64_t low_start) {
  if (visible_devices != nullptr) {
    const char* own = getenv(kVisibleDevices);
    setenv(kVisibleDevices,
           own != nullptr ? choose_among(visible_devices, own).c_str() : visible_devices, 1);
  }
  take_variables(as_text(bytes_at(variables.data, variables.size)));
  request.worker().has_blocking_launches = is_switched_on(kLaunchBlockingVariable);
  block_low_addresses(low_start);
  request.worker().output.capture();
  return CUDA_SUCCESS;
}

}  // namespace rgpu::worker
