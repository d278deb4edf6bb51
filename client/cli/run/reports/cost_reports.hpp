// The table of --profile, and the timeline of --trace.
#pragma once

#include <optional>

#include "client/cli/run/reports/report_file.hpp"
#include "client/stats/costs.hpp"

namespace rgpu::cli {

class CostReports {
 public:
  // `trace` may be empty.
  CostReports(bool profiles, const std::string& trace);

  std::string costs_path() const { return costs_.path(); }
  void write();

 private:
  void print_profile() const;
  void write_trace(ReportFile& file) const;

  bool profiles_;
  std::optional<ReportFile> trace_;
  Shared<client::Costs> costs_;
  client::Costs::Clock::time_point began_ = client::Costs::Clock::now();
};

}  // namespace rgpu::cli
