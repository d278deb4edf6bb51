// What the command lines of rgpu and rgpud share.
#pragma once

#include <CLI/CLI.hpp>

#include "proto/base/redaction.hpp"
#include "proto/base/text.hpp"
#include "proto/control/cli/manual.hpp"
#include "proto/control/cli/words.hpp"

namespace rgpu::control {

inline CLI::Option* add_flag_with_value(CLI::App& command, const std::string& names,
                                        const char* type, const std::string& description,
                                        const std::function<void(const std::string&)>& take) {
  return command.add_option_function<std::string>(names, take, description)->type_name(type);
}

inline void add_json_flag(CLI::App& command) {
  command.add_flag("--json")->description("Print one JSON object");
}

// Empty if it was not given.
inline std::string value_of(const CLI::App& command, const char* name) {
  const auto& values = command.get_option(name)->results();
  return values.empty() ? "" : values.back();
}

inline CommandHelp described(const CLI::App& command) {
  CommandHelp help{{command.get_name()},
                   command.get_description(),
                   command.get_footer(),
                   command.get_fallthrough()};
  std::ranges::copy(command.get_aliases(), std::back_inserter(help.names));
  for (const CLI::Option* option : command.get_options()) {
    if (option->get_group().empty()) continue;
    CommandHelp::Flag flag{{},
                           option->get_expected_min() != 0 ? option->get_type_name() : "",
                           option->get_description()};
    for (const std::string& name : option->get_snames()) flag.names.push_back("-" + name);
    for (const std::string& name : option->get_lnames()) flag.names.push_back("--" + name);
    help.flags.push_back(flag);
  }
  for (const CLI::App* inner : command.get_subcommands({}))
    help.commands.push_back(described(*inner));
  return help;
}

// A token that is typed in place of a file, a server or an id would be shown, sent or stored as
// one. Throws std::invalid_argument.
inline void refuse_tokens(std::span<char*> arguments, std::string_view remedy) {
  const auto found = std::ranges::find_if(arguments, has_token);
  if (found == arguments.end()) return;
  throw std::invalid_argument(text("argument ", found - arguments.begin(),
                                   " has a token, which others can see on a command line. ",
                                   remedy));
}

// Exits if the build asks for the manual page, or a shell for completions.
inline void answer_tools(const CLI::App& program, int manual_section, std::span<char*> arguments) {
  const std::string_view first = arguments.size() > 1 ? arguments[1] : "";
  if (first != "--manual" && first != "--complete") return;
  const CommandHelp help = described(program);
  print(first == "--manual" ? manual_page(help, manual_section)
                            : completions(help, arguments.subspan(2)));
  std::exit(0);
}

}  // namespace rgpu::control
