// The file of --stats.
#pragma once

#include "client/cli/run/reports/report_file.hpp"
#include "client/connection/transport.hpp"
#include "client/stats/counters.hpp"

namespace rgpu::cli {

class StatsFile {
 public:
  explicit StatsFile(std::string path) : file_("--stats", std::move(path)), counters_("--stats") {}

  std::string counters_path() const { return counters_.path(); }

  // `chosen` is reported if no process has connected.
  void write(client::Transport chosen);

 private:
  ReportFile file_;
  Shared<client::Counters> counters_;
};

}  // namespace rgpu::cli
