#include "proto/base/available_memory.hpp"

#include <optional>

#include "proto/base/number.hpp"
#include "proto/base/system_file.hpp"
#include "proto/base/text.hpp"

namespace rgpu {
namespace {

// The number that follows the label at the start of a line.
std::optional<std::size_t> figure_in(std::string_view lines, std::string_view label) {
  for (const std::string_view line : split(lines, '\n')) {
    if (!line.starts_with(label)) continue;
    if (const auto value = leading_number(trimmed(line.substr(label.size())))) return value;
  }
  return std::nullopt;
}

}  // namespace

std::size_t available_memory() {
  const std::string machine = all_lines("/proc/meminfo");
  const auto kib = figure_in(machine, "MemAvailable:");
  std::size_t bytes =
      kib ? (*kib + figure_in(machine, "SwapFree:").value_or(0)) << 10 : PTRDIFF_MAX;

  // In a container the first is its own group; a service's is the second.
  const std::string group = first_line("/proc/self/cgroup");
  for (const std::string& name : {std::string(), group.substr(group.rfind(':') + 1)}) {
    const std::string folder = text("/sys/fs/cgroup", name);
    const auto limit = figure_in(first_line(folder + "/memory.max"), "");
    if (!limit) continue;
    // The rest of what the group holds is mostly cache, which the kernel takes back.
    const std::string use = all_lines(folder + "/memory.stat");
    const std::size_t held =
        figure_in(use, "anon ").value_or(0) + figure_in(use, "shmem ").value_or(0);
    bytes = std::min(bytes, *limit - std::min(*limit, held));
  }
  return bytes;
}

}  // namespace rgpu
