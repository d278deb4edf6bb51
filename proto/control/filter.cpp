#include "proto/control/filter.hpp"

#include <algorithm>
#include <stdexcept>

#include "proto/base/number.hpp"
#include "proto/base/text.hpp"
#include "proto/control/cli/words.hpp"

namespace rgpu::control {
namespace {

enum class Type { kWords, kNumbers, kTruth };

constexpr std::pair<std::string_view, Type> kKeys[] = {
    {kAddressKey, Type::kWords},
    {"server.hostname", Type::kWords},
    {"server.has-rdma", Type::kTruth},
    {"server.cuda-version", Type::kNumbers},
    {"server.driver-version", Type::kNumbers},
    {"device.id", Type::kNumbers},
    {"device.index", Type::kNumbers},
    {"device.name", Type::kWords},
    {"device.uuid", Type::kWords},
    {"device.phy-memory", Type::kNumbers},
};

std::optional<Type> type_of(std::string_view key) {
  if (key.starts_with(kLibraryKey) && key != kLibraryKey) return Type::kNumbers;
  for (const auto& [name, type] : kKeys) {
    if (name == key) return type;
  }
  return std::nullopt;
}

// Up to the first part that is not a number.
std::vector<std::uint64_t> numbers_in(std::string_view words) {
  std::vector<std::uint64_t> numbers;
  for (const std::string_view part : split(words, '.')) {
    const auto number = whole_number(part);
    if (!number) break;
    numbers.push_back(*number);
  }
  return numbers;
}

}  // namespace

Filter Filter::parse(std::string_view words) {
  auto mistake = [words](const auto&... cause) {
    return std::invalid_argument(text("the filter '", words, "' ", cause...));
  };
  constexpr std::string_view kSigns = "=!<>";
  const std::size_t start = std::min(words.find_first_of(kSigns), words.size());
  const std::size_t end = std::min(words.find_first_not_of(kSigns, start), words.size());
  Filter filter{std::string(trimmed(words.substr(0, start))),
                std::string(words.substr(start, end - start)),
                std::string(trimmed(words.substr(end)))};
  if (filter.comparison == "==") filter.comparison = "=";
  constexpr std::string_view kComparisons[] = {"=", "!=", "<", "<=", ">", ">="};
  if (std::ranges::count(kComparisons, filter.comparison) == 0 || filter.value.empty()) {
    throw mistake("is not a comparison. Write KEY=VALUE, or compare with != < <= > >= in quotes");
  }
  const auto type = type_of(filter.key);
  if (!type) {
    std::string keys;
    for (const auto& known : kKeys) keys += text(known.first, ", ");
    throw mistake("has an unknown key. Use one of ", keys, kLibraryKey, "NAME");
  }
  if (type != Type::kNumbers && filter.comparison != "=" && filter.comparison != "!=") {
    throw mistake("orders what has no order. Compare ", filter.key, " with = or !=");
  }
  if (type == Type::kNumbers &&
      numbers_in(filter.value).size() != split(filter.value, '.').size()) {
    throw mistake("needs a number, or a release such as 12.4");
  }
  if (type == Type::kTruth) {
    const auto truth = truth_in(filter.value);
    if (!truth) throw mistake("needs true or false");
    filter.value = *truth ? "true" : "false";
  }
  return filter;
}

bool Filter::passes(std::string_view actual) const {
  if (actual.empty()) return false;
  if (type_of(key) != Type::kNumbers)
    return (lower_case(actual) == lower_case(value)) == (comparison == "=");
  const auto wanted = numbers_in(value);
  auto had = numbers_in(actual);
  had.resize(wanted.size());
  if (had == wanted) return comparison != "!=" && comparison.ends_with('=');
  return comparison == "!=" || comparison.starts_with(had < wanted ? '<' : '>');
}

}  // namespace rgpu::control
