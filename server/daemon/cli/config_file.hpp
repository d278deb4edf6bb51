// The file of `rgpud --config`, format 1: a YAML map from options' names to their values. It is a
// header because CLI11 is slow to compile, and options.cpp has it already.
#pragma once

#include <CLI/CLI.hpp>
#include <filesystem>

#include "proto/base/text.hpp"
#include "proto/control/cli/words.hpp"
#include "proto/control/cli/yaml_file.hpp"
#include "proto/control/small_file.hpp"

namespace rgpu::daemon {

inline CLI::Option& option_for(CLI::App& app, const control::YamlNode& entry) {
  std::string name = entry.key;
  std::ranges::replace(name, '_', '-');
  CLI::Option* option = app.get_option_no_throw("--" + name);
  if (option == nullptr || option->get_group().empty() || name == "config" || name == "help") {
    throw entry.mistake(text(
        "'", entry.key, "' is not an option. Use the names in rgpud --help, without their dashes"));
  }
  return *option;
}

// A path is relative to the file.
inline std::string value_for(const CLI::Option& option, const control::YamlNode& value,
                             const std::filesystem::path& folder) {
  if (value.kind == control::YamlNode::kNothing)
    throw value.mistake(
        text(option.get_name().substr(2), " has no value. Give it one, or remove the line"));
  if (value.kind != control::YamlNode::kWords) {
    throw value.mistake(text(option.get_name().substr(2),
                             " takes one value. Put it in quotes if it starts with a bracket"));
  }
  if (option.get_expected_min() == 0) {
    const auto truth = control::truth_in(value.words);
    if (!truth)
      throw value.mistake(
          text(option.get_name().substr(2), " takes true or false, not '", value.words, "'"));
    return *truth ? "true" : "false";
  }
  const std::string type = option.get_type_name();
  const bool is_path = type == "DIR" || type == "FILE" || type == "PATH";
  return is_path && !value.words.empty() && !value.words.starts_with('@')
             ? (folder / value.words).string()
             : value.words;
}

// Sets the options that the command line has left out. Throws std::invalid_argument.
inline void apply_config_file(CLI::App& app, const std::string& path) {
  const auto file = control::YamlNode::parse(path, control::read_text_file(path));
  if (file.kind != control::YamlNode::kMap && file.kind != control::YamlNode::kNothing) {
    throw file.mistake(
        "it is not a map. Write a line such as 'listen: 0.0.0.0:56001' for each option");
  }
  if (const auto* version = file.find("version"); version != nullptr && version->words != "1") {
    throw version->mistake("this release reads only version 1. Upgrade rgpud");
  }
  const auto given =
      app.get_options([](const CLI::Option* option) { return option->count() != 0; });
  for (const control::YamlNode& entry : file.items) {
    if (entry.key == "version") continue;
    CLI::Option& option = option_for(app, entry);
    auto conflicts = [&](CLI::Option* other) {
      return other == &option || option.get_excludes().contains(other);
    };
    if (std::ranges::any_of(given, conflicts)) continue;
    for (const CLI::Option* other : option.get_excludes()) {
      if (other->count() != 0)
        throw entry.mistake(
            text(entry.key, " excludes ", other->get_name().substr(2), ". Keep one"));
    }
    const bool is_list = entry.kind == control::YamlNode::kList && option.get_expected_max() > 1;
    for (const control::YamlNode& value : is_list ? std::span(entry.items) : std::span(&entry, 1)) {
      option.add_result(value_for(option, value, std::filesystem::absolute(path).parent_path()));
    }
    try {
      if (option.count() != 0) option.run_callback();
    } catch (const std::exception& error) {
      throw entry.mistake(error.what());
    }
  }
}

}  // namespace rgpu::daemon
