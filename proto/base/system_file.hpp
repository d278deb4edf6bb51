// The files of /proc and /sys.
#pragma once

#include <array>
#include <string>

#include "proto/base/fd.hpp"
#include "proto/base/number.hpp"
#include "proto/base/text.hpp"

namespace rgpu {

// Each is empty if the file cannot be read.
inline std::string all_lines(const std::string& path) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string all;
  std::array<char, 4096> letters{};
  for (ssize_t count = 0; (count = read(file.get(), letters.data(), letters.size())) > 0;)
    all.append(letters.data(), count);
  return all;
}

inline std::string first_line(const std::string& path) {
  const std::string all = all_lines(path);
  return all.substr(0, all.find_first_of(std::string_view("\n\0", 2)));
}

// The same for all containers of a host, and for no other host.
inline std::string boot_id() { return first_line("/proc/sys/kernel/random/boot_id"); }

// Only this process can change such pages, or take them away.
inline bool is_in_private_anonymous_mapping(std::uint64_t start, std::uint64_t end) {
  const std::string mappings = all_lines("/proc/self/maps");
  for (const std::string_view line : split(mappings, '\n')) {
    const std::vector<std::string_view> fields = split(line, ' ');
    if (fields.size() < 5) continue;
    const std::uint64_t first = leading_number(line, 16).value_or(0);
    const std::uint64_t last = leading_number(line.substr(line.find('-') + 1), 16).value_or(0);
    if (first <= start && end <= last) return fields[1].ends_with('p') && fields[4] == "0";
  }
  return false;
}

}  // namespace rgpu
