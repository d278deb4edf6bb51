#include "client/cli/run/reports/stats_file.hpp"

#include <bit>
#include <nlohmann/json.hpp>

#include "proto/base/text.hpp"
#include "proto/control/cli/status_views.hpp"

namespace rgpu::cli {

void StatsFile::write(client::Transport chosen) {
  const std::uint64_t used = counters_->transports & 7;
  const auto slowest =
      used == 0 ? chosen : static_cast<client::Transport>(std::bit_width(used) - 1);
  const std::string json =
      control::json_text({{"transport", name_of(slowest)},
                          {"calls", counters_->calls.load()},
                          {"round_trips", counters_->round_trips.load()},
                          {"bytes_sent", counters_->bytes_sent.load()},
                          {"bytes_received", counters_->bytes_received.load()},
                          {"bytes_copied_by_cpu", counters_->bytes_copied_by_cpu.load()},
                          {"bytes_compared", counters_->bytes_compared.load()}});
  file_.write(json, text("The figures are: ", trimmed(json)));
}

}  // namespace rgpu::cli
