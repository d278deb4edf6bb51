// Values as people write and read them in commands.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "proto/base/text.hpp"

namespace rgpu::control {

inline constexpr std::uint64_t kMib = 1 << 20;

// More than any machine has, and few enough that sums of bytes do not overflow.
inline constexpr std::uint64_t kMaxMib = std::uint64_t{1} << 32;

std::string lower_case(std::string_view words);
std::string joined(const std::vector<std::string>& parts, std::string_view separator);

std::optional<bool> truth_in(std::string_view word);

// These two throw std::invalid_argument, which names the flag.
std::uint64_t parse_count(std::string_view flag, std::string_view digits, std::uint64_t least,
                          std::uint64_t most);
// Takes 90, 90s, 15m, 12h, 30d, 2w, or several such as 1h30m.
std::chrono::seconds parse_duration(std::string_view flag, std::string_view words);

// "45s", "3m05s", "2h10m", "3d04h".
std::string duration_text(std::uint64_t seconds);

// RFC 3339, in UTC.
std::string time_text(std::int64_t seconds_since_1970);
std::int64_t seconds_since_1970();

// "13.0" for 13000.
std::string cuda_version_text(int version);

// "1 GPU", "2 GPUs".
std::string counted(std::uint64_t count, std::string_view noun);

// Columns, each as wide as its widest cell. The first row has the headings.
using Table = std::vector<std::vector<std::string>>;
std::string aligned(const Table& table);

// To stdout; the first leaves tokens out. They throw std::runtime_error.
void print(const std::string& words);
void print_secret(const std::string& words);

}  // namespace rgpu::control
