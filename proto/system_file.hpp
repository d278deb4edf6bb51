// The one-line files of /proc and /sys.
#pragma once

#include <array>
#include <string>

#include "proto/fd.hpp"

namespace rgpu {

// Empty if the file cannot be read.
inline std::string first_line(const std::string& path) {
  std::array<char, 256> letters{};
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file || read(file.get(), letters.data(), letters.size() - 1) <= 0) return {};
  const std::string all = letters.data();
  return all.substr(0, all.find('\n'));
}

// The same for all containers of a host, and for no other host.
inline std::string boot_id() { return first_line("/proc/sys/kernel/random/boot_id"); }

}  // namespace rgpu
