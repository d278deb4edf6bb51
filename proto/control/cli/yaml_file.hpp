// Configuration files, whose mistakes are reported with their lines.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

namespace rgpu::control {

struct YamlNode {
  enum Kind { kNothing, kWords, kList, kMap };

  // `path` is for messages. Throws std::invalid_argument.
  static YamlNode parse(const std::string& path, const std::string& content);

  // "PATH, line 3: CAUSE".
  std::invalid_argument mistake(const std::string& cause) const;

  // Null unless this is a map with that key.
  const YamlNode* find(std::string_view name) const;

  Kind kind = kNothing;
  std::string where;
  std::string key;  // in a map
  std::string words;
  std::vector<YamlNode> items;
};

}  // namespace rgpu::control
