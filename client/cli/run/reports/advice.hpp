// What --profile says below its first line: where the time went, and what to do about it.
#pragma once

#include <vector>

#include "client/cli/run/reports/start_up.hpp"

namespace rgpu::cli {

// At most 14 lines, and none if nothing has waited. The command began at `began_ns`.
std::vector<std::string> advice_for(const Tally& all, const StartUp& start_up,
                                    std::uint64_t began_ns);

}  // namespace rgpu::cli
