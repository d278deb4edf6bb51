#include "proto/link/verbs/ports/options.hpp"

#include <stdexcept>

#include "proto/base/settings.hpp"

namespace rgpu::verbs {

Options Options::from_environment(std::string port) {
  const std::string_view mode = setting("RGPU_RDMA_MODE");
  if (!mode.empty() && mode != "auto" && mode != "send") {
    throw std::invalid_argument(
        text("RGPU_RDMA_MODE is '", mode, "'. Set it to auto or send, or unset it"));
  }
  return {std::move(port),
          mode == "send",
          static_cast<std::uint8_t>(number_setting("RGPU_RDMA_TRAFFIC_CLASS", UINT8_MAX, 0)),
          {}};
}

}  // namespace rgpu::verbs
