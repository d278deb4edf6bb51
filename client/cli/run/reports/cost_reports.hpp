// The advice of --profile, the table of --profile-table, and the timeline of --trace.
#pragma once

#include <optional>

#include "client/cli/options.hpp"
#include "client/cli/run/reports/report_file.hpp"
#include "client/stats/costs.hpp"

namespace rgpu::cli {

class CostReports {
 public:
  static bool are_wanted(const Options& options) {
    return options.profiles || options.lists_waits || !options.trace.empty();
  }

  explicit CostReports(const Options& options);

  std::string costs_path() const { return costs_.path(); }
  void write();

 private:
  void print_profile() const;
  void write_trace(ReportFile& file) const;

  bool advises_;
  bool lists_;
  std::optional<ReportFile> trace_;
  Shared<client::Costs> costs_;
  std::uint64_t began_ns_;
};

}  // namespace rgpu::cli
