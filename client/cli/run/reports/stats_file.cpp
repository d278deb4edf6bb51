#include "client/cli/run/reports/stats_file.hpp"

#include <bit>

#include "proto/base/text.hpp"

namespace rgpu::cli {

void StatsFile::write(client::Transport chosen) {
  const std::uint64_t used = counters_->transports & 7;
  const auto slowest =
      used == 0 ? chosen : static_cast<client::Transport>(std::bit_width(used) - 1);
  const std::string json = text(
      R"({"transport": ")", name_of(slowest), R"(", "calls": )", counters_->calls.load(),
      R"(, "round_trips": )", counters_->round_trips.load(), R"(, "bytes_sent": )",
      counters_->bytes_sent.load(), R"(, "bytes_received": )", counters_->bytes_received.load(),
      R"(, "bytes_copied_by_cpu": )", counters_->bytes_copied_by_cpu.load(), "}");
  file_.write(json + "\n", "The figures are: " + json);
}

}  // namespace rgpu::cli
