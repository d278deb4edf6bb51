// Manual pages and shell completion, both made from what --help says.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace rgpu::control {

struct CommandHelp {
  struct Flag {
    std::vector<std::string> names;  // none for an argument
    std::string value;               // empty if it takes none
    std::string description;
  };

  std::vector<std::string> names;  // its own, and then aliases
  std::string description;
  std::string footer;
  bool takes_parents_flags = false;
  std::vector<Flag> flags{};
  std::vector<CommandHelp> commands{};
};

// In roff. The build adds the last sections, from deploy/manual.
std::string manual_page(const CommandHelp& program, int section);

// A line for each word that could be the last of these; none where a file's name would do.
std::string completions(const CommandHelp& program, std::span<char*> words);

}  // namespace rgpu::control
