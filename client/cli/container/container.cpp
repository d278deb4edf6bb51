#include "client/cli/container/container.hpp"

#include <sys/resource.h>

#include <csignal>

#include "client/cli/container/host.hpp"
#include "client/cli/container/recipes.hpp"
#include "client/cli/container/token_copy.hpp"
#include "client/cli/run/child.hpp"
#include "client/cli/run/local_server.hpp"
#include "client/cli/run/reports/report_file.hpp"
#include "proto/base/install_tree.hpp"
#include "proto/base/own_tree.hpp"
#include "proto/base/process.hpp"
#include "proto/base/say.hpp"
#include "proto/base/settings.hpp"
#include "proto/control/cli/words.hpp"

namespace rgpu::cli {
namespace {

namespace fs = std::filesystem;

// RGPU_VERBS_LIBRARY is left out, as a path of the host.
constexpr std::array kSettings{"RGPU_SYNC",
                               "RGPU_NO_SHORTCUT",
                               "RGPU_FLUSH_US",
                               "RGPU_EXEMPT_RUNTIMES",
                               "RGPU_TENSORRT_RELEASE",
                               "RGPU_RDMA_MODE",
                               "RGPU_RDMA_TRAFFIC_CLASS"};

constexpr const char* kShell = "command -v bash >/dev/null && exec bash; exec sh";

// A socket's folder is mounted, since a server that restarts makes a new socket.
void add_servers(Launch& launch, const std::vector<Address>& servers) {
  std::vector<std::string> list;
  for (Address server : servers) {
    if (server.path.starts_with('/')) {
      const fs::path socket = server.path;
      if (access(socket.c_str(), F_OK) != 0 && servers.size() > 1) continue;
      if (access(socket.c_str(), F_OK) != 0) {
        throw std::runtime_error(text("cannot reach a server at ", server.str(), ": ",
                                      errno_text(errno), ". Check that rgpud is listening there"));
      }
      const std::string folder = text("/run/rgpu-server-", list.size());
      launch.mounts.push_back({socket.parent_path(), folder});
      server.path = folder / socket.filename();
    }
    list.push_back(server.str());
  }
  if (list.empty()) return;
  launch.variables.push_back("RGPU_SERVERS=" + control::joined(list, ","));
  // Apptainer sets no variable in a folder that it has not built itself.
  if (is_folder(launch.image))
    launch.command.insert(launch.command.end(), {"--server_list", control::joined(list, ",")});
}

// Docker's daemon opens them as root. The others run as the user.
void add_devices(Launch& launch, const Options& options, Engine engine) {
  using client::Transport;
  for (const std::string& node : rdma_nodes()) {
    const std::string obstacle = engine == Engine::kDocker ? "" : why_closed(node);
    if (obstacle.empty()) {
      launch.devices.push_back(node);
    } else if (options.action == Action::kContainer &&
               std::ranges::count(options.transports, Transport::kRdma) != 0) {
      say(obstacle);
    }
  }
}

// A printed command may be run after this process has gone, so it cannot have a copy.
std::string file_for_printed_command(const Options& options) {
  if (std::string file = options.token_source().lasting_file(); !file.empty()) return file;
  std::string file = text(setting("HOME"), "/.config/rgpu/token");
  say(text("that command mounts the token from ", file, ". Save it there, or give --token-file"));
  return file;
}

// Whoever may inspect a container can read its environment. The variable is for the entrypoint and
// for `docker exec`, and the flag for the images in which Apptainer sets none.
void add_token(Launch& launch, const Options& options) {
  constexpr const char* kInside = "/run/rgpu-token";
  unsetenv(kTokenFileVariable);
  const std::optional<Token> token = options.token();
  if (!token) return;
  if (!options.only_prints) launch.token = std::make_shared<TokenCopy>(*token);
  launch.mounts.push_back(
      {launch.token ? launch.token->path().string() : file_for_printed_command(options), kInside});
  launch.variables.push_back(text(kTokenFileVariable, "=", kInside));
  launch.command.insert(launch.command.end(), {"--token-file", kInside});
}

void add_report(Launch& launch, const Options& options, const char* flag, const std::string& path) {
  if (path.empty()) return;
  std::string inside = path;
  if (!ReportFile::is_stream(path)) {
    if (!options.only_prints) ReportFile(flag, path);  // makes it, or says why not
    inside = text("/run/rgpu", flag + 1, ".json");
    launch.mounts.push_back({fs::absolute(path), inside, true});
  }
  launch.command.insert(launch.command.end(), {flag, inside});
}

Launch plan_run(const Options& options, Engine engine, const std::vector<Address>& servers) {
  Launch launch = plan_launch(options, engine, "run", servers);
  launch.has_terminal = isatty(STDIN_FILENO) != 0 && isatty(STDOUT_FILENO) != 0;
  add_report(launch, options, "--stats", options.stats);
  add_report(launch, options, "--trace", options.trace);
  launch.command.insert(launch.command.end(), {"--contained", "--"});
  const std::vector<std::string> shell{"/bin/sh", "-c", kShell};
  std::ranges::copy(options.command.empty() ? shell : options.command,
                    std::back_inserter(launch.command));
  return launch;
}

// Apptainer's container inherits it.
void raise_locked_memory() {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  if (setrlimit(RLIMIT_MEMLOCK, &limit) == 0) return;
  getrlimit(RLIMIT_MEMLOCK, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_MEMLOCK, &limit);
}

}  // namespace

Launch plan_launch(const Options& options, Engine engine, const char* subcommand,
                   const std::vector<Address>& servers) {
  Launch launch;
  launch.image = options.image;
  launch.command = {text(kMountPoint, "/", kEnterPart), text(kMountPoint, "/bin/rgpu"), subcommand};
  launch.skips_entrypoint = engine == Engine::kApptainer && is_folder(launch.image) &&
                            access((launch.image + "/.singularity.d/runscript").c_str(), F_OK) != 0;
  launch.mounts = {{own_tree(), kMountPoint}};
  add_devices(launch, options, engine);
  add_servers(launch, servers);
  for (const char* name : kSettings) {
    if (!setting(name).empty()) launch.variables.push_back(text(name, "=", setting(name)));
  }
  unsetenv("RGPU_VERBS_LIBRARY");
  add_token(launch, options);
  raise_locked_memory();
  launch.engine_arguments = options.engine_arguments;
  std::ranges::copy(options.passed_flags, std::back_inserter(launch.command));
  return launch;
}

int run_container(const Options& options, std::span<char*> own_arguments) {
  if (options.recipe != Recipe::kNone) {
    control::print(options.recipe == Recipe::kCdi ? cdi_spec() : dockerfile(options.image));
    return 0;
  }
  const bool ignore_children = std::signal(SIGCHLD, SIG_DFL) == SIG_IGN;
  leave_shim_environment();
  const Engine engine = options.engine.value_or(usual_engine(options.image));
  if (options.only_prints) {
    if (options.is_local) say("--local would start a server, and give its address in RGPU_SERVERS");
    const auto servers = options.is_local ? std::vector<Address>() : options.servers();
    control::print(quoted(command_line(engine, plan_run(options, engine, servers))) + "\n");
    return 0;
  }
  find_engine(engine);
  warn_of_home(engine, options.image);
  check_image(engine, options.image);
  std::optional<LocalServer> local;
  if (options.is_local) local.emplace(options);
  if (local && local->found_no_gpu()) say("no GPU found; using a private server on the CPU device");
  const Launch launch =
      plan_run(options, engine, local ? std::vector{local->address()} : options.servers());
  return run_child(command_line(engine, launch), own_arguments, ignore_children, {[] {}, [] {}});
}

// Older NGC images give the warning without setting the variable.
void follow_entrypoint(const Options& options) {
  constexpr const char* kNoDriver = "NVIDIA_CPU_ONLY";
  const bool is_ngc = options.is_contained && !setting("NVIDIA_BUILD_ID").empty();
  if (setting(kNoDriver) == "1" || (is_ngc && access("/dev/nvidiactl", F_OK) != 0)) {
    say("the image's warning that the NVIDIA driver was not detected is expected: the driver and "
        "the GPUs are on the server");
    unsetenv(kNoDriver);
  }
  if (options.is_contained)
    setenv("PATH", text(setting("PATH"), ":", kMountPoint, "/bin").c_str(), 1);
}

}  // namespace rgpu::cli
