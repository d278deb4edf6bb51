#include "proto/control/cli/words.hpp"

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <stdexcept>

#include "proto/base/number.hpp"
#include "proto/base/redaction.hpp"
#include "proto/base/text.hpp"

namespace rgpu::control {
namespace {

constexpr std::pair<char, std::uint64_t> kUnits[] = {
    {'w', 7 * 86400}, {'d', 86400}, {'h', 3600}, {'m', 60}, {'s', 1}};
constexpr std::uint64_t kLongest = std::uint64_t{100} * 366 * 86400;

}  // namespace

std::string lower_case(std::string_view words) {
  std::string lower(words);
  for (char& letter : lower)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

std::string joined(const std::vector<std::string>& parts, std::string_view separator) {
  std::string all;
  for (const std::string& part : parts) all += text(&part == parts.data() ? "" : separator, part);
  return all;
}

std::optional<bool> truth_in(std::string_view word) {
  const std::string lower = lower_case(word);
  if (lower == "true" || lower == "yes" || lower == "on" || lower == "1") return true;
  if (lower == "false" || lower == "no" || lower == "off" || lower == "0") return false;
  return std::nullopt;
}

std::uint64_t parse_count(std::string_view flag, std::string_view digits, std::uint64_t least,
                          std::uint64_t most) {
  const auto number = whole_number(digits);
  if (number && *number >= least && *number <= most) return *number;
  throw std::invalid_argument(
      text(flag, " takes a whole number from ", least, " to ", most, ", not '", digits, "'"));
}

std::chrono::seconds parse_duration(std::string_view flag, std::string_view words) {
  std::uint64_t total = 0;
  std::string_view rest = words;
  do {
    const std::size_t end = std::min(rest.find_first_not_of("0123456789"), rest.size());
    const char letter = end < rest.size() ? rest[end] : 's';
    const auto* unit = std::ranges::find(kUnits, letter, &std::pair<char, std::uint64_t>::first);
    const auto number = whole_number(rest.substr(0, end));
    if (!number || unit == std::end(kUnits) || *number > (kLongest - total) / unit->second) {
      throw std::invalid_argument(text(flag, " takes a time such as 90s, 15m, 12h or 30d, of at ",
                                       "most 100 years, not '", words, "'"));
    }
    total += *number * unit->second;
    rest.remove_prefix(std::min(end + 1, rest.size()));
  } while (!rest.empty());
  return std::chrono::seconds(total);
}

std::string duration_text(std::uint64_t seconds) {
  for (const auto* unit = std::begin(kUnits) + 1; unit->second > 1; ++unit) {
    if (seconds < unit->second) continue;
    const std::uint64_t rest = seconds % unit->second / unit[1].second;
    return text(seconds / unit->second) + unit->first + text(rest < 10 ? "0" : "", rest) +
           unit[1].first;
  }
  return text(seconds, "s");
}

std::string time_text(std::int64_t seconds_since_1970) {
  std::tm parts{};
  std::array<char, 40> letters{};
  gmtime_r(&seconds_since_1970, &parts);
  std::strftime(letters.data(), letters.size(), "%Y-%m-%dT%H:%M:%SZ", &parts);
  return letters.data();
}

std::int64_t seconds_since_1970() {
  return std::chrono::system_clock::to_time_t(std::chrono::system_clock::now());
}

std::string cuda_version_text(int version) {
  return text(version / 1000, ".", version % 1000 / 10);
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return text(count, " ", noun, count == 1 ? "" : "s");
}

std::string aligned(const Table& table) {
  std::vector<std::size_t> widths;
  for (const auto& row : table) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string lines;
  for (const auto& row : table) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      line += row[i] + std::string(widths[i] - row[i].size() + 2, ' ');
    }
    lines += text(line.substr(0, line.find_last_not_of(' ') + 1), "\n");
  }
  return lines;
}

void print(const std::string& words) { print_secret(without_tokens(words)); }

void print_secret(const std::string& words) {
  if (std::fputs(words.c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
    throw std::runtime_error("cannot write to stdout: " + errno_text(errno));
  }
}

}  // namespace rgpu::control
