#include "client/call/shortcut_kinds.hpp"

#include <strings.h>

#include <algorithm>
#include <array>

#include "proto/base/settings.hpp"
#include "proto/wire/variables.hpp"

namespace rgpu::client {
namespace {

constexpr const char* kNoShortcutVariable = "RGPU_NO_SHORTCUT";

constexpr std::array<std::string_view, ShortcutSet().size()> kKindNames{
    "launch", "copy",  "library", "tensorrt", "free",    "query", "shape", "prefetch",
    "idle",   "event", "upload",  "pool",     "capture", "pages", "other"};

std::size_t kind_named(std::string_view word) {
  const auto* found = std::ranges::find_if(kKindNames, [&](std::string_view name) {
    return name.size() == word.size() && strncasecmp(name.data(), word.data(), word.size()) == 0;
  });
  if (found != kKindNames.end()) return found - kKindNames.begin();
  std::string names;
  for (const std::string_view name : kKindNames) names += text(names.empty() ? "" : ", ", name);
  throw std::invalid_argument(text(kNoShortcutVariable, " has '", word,
                                   "', which is no kind of shortcut. Give one or more of ", names,
                                   ", with commas between them"));
}

}  // namespace

ShortcutSet shortcuts_turned_off() {
  constexpr std::string_view kSpaces = " \t\r\n";
  std::string words(setting(kNoShortcutVariable));
  for (const char space : kSpaces) std::ranges::replace(words, space, ',');
  ShortcutSet off;
  for (const std::string_view word : split(words, ',')) {
    if (!word.empty()) off.set(kind_named(word));
  }
  if (is_switched_on("RGPU_SYNC") || is_switched_on(kLaunchBlockingVariable)) off.set();
  return off;
}

}  // namespace rgpu::client
