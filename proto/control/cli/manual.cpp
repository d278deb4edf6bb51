#include "proto/control/cli/manual.hpp"

#include <algorithm>
#include <utility>

#include "proto/base/text.hpp"
#include "proto/control/cli/words.hpp"

namespace rgpu::control {
namespace {

std::string escaped(std::string_view words) {
  std::string out = words.starts_with('.') || words.starts_with('\'') ? "\\&" : "";
  for (const char letter : words) {
    out += letter == '-'    ? "\\-"
           : letter == '\\' ? "\\e"
           : letter == '`'  ? "\\(aq"
                            : std::string(1, letter);
  }
  return out;
}

std::string describe_flags(const CommandHelp& command) {
  std::string page;
  for (const CommandHelp::Flag& flag : command.flags) {
    if (flag.names.empty()) continue;
    page += text(".TP\n\\fB", escaped(joined(flag.names, ", ")), "\\fR",
                 flag.value.empty() ? "" : text(" \\fI", escaped(flag.value), "\\fR"), "\n",
                 escaped(flag.description), "\n");
  }
  return page;
}

std::string describe_commands(const CommandHelp& parent, const std::string& path) {
  std::string page;
  for (const CommandHelp& command : parent.commands) {
    std::string words = text(path, " ", command.names.front());
    if (!command.commands.empty()) {
      page += describe_commands(command, words);
      continue;
    }
    for (const CommandHelp::Flag& flag : command.flags) {
      if (flag.names.empty()) words += " " + flag.value;
    }
    page += text(".SS ", escaped(words), "\n", escaped(command.description), ".\n");
    if (!command.footer.empty()) page += escaped(command.footer) + "\n";
    for (const std::string& alias : std::span(command.names).subspan(1))
      page += text("It is also called \\fB", escaped(alias), "\\fR.\n");
    page += describe_flags(command);
  }
  return page;
}

}  // namespace

std::string manual_page(const CommandHelp& program, int section) {
  const std::string& name = program.names.front();
  std::string title = name;
  for (char& letter : title) letter = static_cast<char>(std::toupper(letter));
  return text(".TH ", title, " ", section, " \"\" \"rgpu " RGPU_RELEASE "\"\n.SH NAME\n", name,
              " \\- ", escaped(program.description), "\n.SH SYNOPSIS\n\\fB", name,
              "\\fR [\\fICOMMAND\\fR] [\\fIOPTIONS\\fR]\n.SH OPTIONS\n", describe_flags(program),
              ".SH COMMANDS\n", describe_commands(program, name));
}

std::string completions(const CommandHelp& program, std::span<char*> words) {
  const CommandHelp* command = &program;
  std::vector<CommandHelp::Flag> flags = program.flags;
  const std::string_view last = words.empty() ? "" : words.back();
  bool wants_value = false;
  for (const std::string_view word :
       words.first(words.size() - std::min<std::size_t>(words.size(), 1))) {
    if (word == "--") return {};
    if (std::exchange(wants_value, false)) continue;
    auto is_called = [word](const auto& item) { return std::ranges::count(item.names, word) != 0; };
    const auto flag = std::ranges::find_if(flags, is_called);
    wants_value = flag != flags.end() && !flag->value.empty();
    const auto next = std::ranges::find_if(command->commands, is_called);
    if (next == command->commands.end()) continue;
    command = &*next;
    if (!command->takes_parents_flags) flags.clear();
    flags.insert(flags.end(), command->flags.begin(), command->flags.end());
  }
  std::vector<std::string> found;
  auto add_names = [&](const auto& items) {
    for (const auto& item : items) {
      std::ranges::copy_if(item.names, std::back_inserter(found),
                           [last](const std::string& name) { return name.starts_with(last); });
    }
  };
  if (!wants_value) last.starts_with('-') ? add_names(flags) : add_names(command->commands);
  std::ranges::sort(found);
  found.erase(std::unique(found.begin(), found.end()), found.end());
  return found.empty() ? "" : joined(found, "\n") + "\n";
}

}  // namespace rgpu::control
