#include "client/cli/container/engine.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <stdexcept>

#include "proto/base/text.hpp"
#include "proto/control/cli/words.hpp"

namespace rgpu::cli {
namespace {

using Words = std::vector<std::string>;

constexpr std::array kNames{"docker", "podman", "apptainer"};

void add(Words& words, const Words& more) { words.insert(words.end(), more.begin(), more.end()); }

std::string enclosed(std::string_view words, char quote, std::string_view inner_quote) {
  std::string out(1, quote);
  for (const char letter : words)
    out += letter == quote ? inner_quote : std::string_view(&letter, 1);
  return out + quote;
}

// All three read the value of --mount as a line of CSV.
std::string mount_value(const Launch::Mount& mount) {
  auto field = [](const std::string& words) {
    return words.find_first_of(",\"\n") == words.npos ? words : enclosed(words, '"', "\"\"");
  };
  return text("type=bind,", field("source=" + mount.source), ",",
              field("destination=" + mount.target), mount.is_writable ? "" : ",readonly");
}

// Without a daemon, a user's container cannot have more than the user, and fails if it asks.
std::string locked_memory(Engine engine) {
  rlimit own{};
  getrlimit(RLIMIT_MEMLOCK, &own);
  const bool is_bound =
      engine == Engine::kPodman && geteuid() != 0 && own.rlim_max != RLIM_INFINITY;
  return is_bound ? text("memlock=", own.rlim_max, ":", own.rlim_max) : "memlock=-1:-1";
}

Words flags_of_docker(Engine engine, const Launch& launch) {
  Words words{"run", "--rm", "--interactive"};
  if (launch.has_terminal) words.emplace_back("--tty");
  // A second network would be an error, and not a replacement.
  const bool names_network =
      std::ranges::any_of(launch.engine_arguments, [](std::string_view word) {
        word = word.substr(0, word.find('='));
        return word == "--network" || word == "--net";
      });
  if (!names_network) add(words, {"--network", "host"});
  add(words, {"--ulimit", locked_memory(engine)});
  // SELinux would keep the container from the mounts and devices, short of labelling them anew.
  if (engine == Engine::kPodman) add(words, {"--security-opt", "label=disable"});
  for (const std::string& device : launch.devices) add(words, {"--device", device});
  if (launch.skips_entrypoint) add(words, {"--entrypoint", launch.command.front()});
  return words;
}

}  // namespace

const char* name_of(Engine engine) { return kNames.at(static_cast<std::size_t>(engine)); }

Engine parse_engine(std::string_view name) {
  const auto* found = std::find(kNames.begin(), kNames.end(), name);
  if (found != kNames.end()) return static_cast<Engine>(found - kNames.begin());
  throw std::invalid_argument(
      text("--engine cannot be '", name, "'. Give docker, podman or apptainer"));
}

// Apptainer's containers have the host's network, devices and limits anyway. Without --no-eval, the
// script that it makes of an entrypoint would give the arguments to a shell.
std::vector<std::string> command_line(Engine engine, const Launch& launch) {
  const bool is_apptainer = engine == Engine::kApptainer;
  Words words{name_of(engine)};
  add(words, is_apptainer ? Words{launch.skips_entrypoint ? "exec" : "run", "--no-eval"}
                          : flags_of_docker(engine, launch));
  for (const Launch::Mount& mount : launch.mounts) add(words, {"--mount", mount_value(mount)});
  for (const std::string& variable : launch.variables) add(words, {"--env", variable});
  add(words, launch.engine_arguments);
  words.push_back(launch.image);
  const int given = launch.skips_entrypoint && !is_apptainer ? 1 : 0;
  add(words, {launch.command.begin() + given, launch.command.end()});
  return words;
}

std::string quoted(const std::vector<std::string>& words) {
  auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("@%+=:,./-_").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  Words shown;
  for (const std::string& word : words) {
    const bool needs_none = !word.empty() && std::ranges::all_of(word, is_plain);
    shown.push_back(needs_none ? word : enclosed(word, '\'', "'\\''"));
  }
  return control::joined(shown, " ");
}

}  // namespace rgpu::cli
