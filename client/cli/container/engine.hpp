// The command lines of Docker, Podman and Apptainer.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace rgpu::cli {

class TokenCopy;

enum class Engine { kDocker, kPodman, kApptainer };

const char* name_of(Engine engine);

// Throws std::invalid_argument.
Engine parse_engine(std::string_view name);

// What is asked of any engine. The container has the host's network.
struct Launch {
  struct Mount {
    std::string source;
    std::string target;
    bool is_writable = false;
  };

  std::vector<Mount> mounts;
  std::vector<std::string> devices;
  std::vector<std::string> variables;  // NAME=VALUE
  std::shared_ptr<TokenCopy> token;    // which one of the mounts needs
  bool has_terminal = false;
  bool skips_entrypoint = false;
  std::vector<std::string> engine_arguments;
  std::string image;
  std::vector<std::string> command;
};

// Its first word is the engine's name.
std::vector<std::string> command_line(Engine engine, const Launch& launch);

// As a shell would have to be given them.
std::string quoted(const std::vector<std::string>& words);

}  // namespace rgpu::cli
