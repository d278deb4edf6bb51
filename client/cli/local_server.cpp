#include "client/cli/local_server.hpp"

#include <sys/wait.h>

#include <csignal>

#include "proto/install_tree.hpp"
#include "proto/process.hpp"

namespace rgpu::cli {

LocalServer::LocalServer(const Options& options) {
  std::vector<std::string> flags = options.server_flags;
  std::optional<int> ended = start(flags);
  found_no_gpu_ =
      ended && WIFEXITED(*ended) && WEXITSTATUS(*ended) == kExitNoDevice && !options.names_device;
  if (found_no_gpu_) {
    flags.insert(flags.end(), {"--device", "cpu"});
    ended = start(flags);
  }
  if (ended)
    throw std::runtime_error("the private server did not start: it " + describe_exit(*ended));
}

LocalServer::~LocalServer() {
  kill(process_, SIGTERM);
  waitpid(process_, nullptr, 0);
}

std::optional<int> LocalServer::start(std::vector<std::string> flags) {
  constexpr std::string_view kReady = "listening on ";
  flags.insert(flags.begin(), {installed(kDaemonPart), "--private"});
  Pipe output;
  process_ =
      start_helper({std::move(flags), {-1, output.write_end.get(), STDERR_FILENO}, SIGTERM, {}});
  output.write_end = Fd();

  const std::string line = read_text(output.read_end, '\n');
  if (line.starts_with(kReady) && line.ends_with('\n')) {
    address_ = Address::parse(line.substr(kReady.size(), line.size() - kReady.size() - 1));
    return std::nullopt;
  }
  if (!line.empty()) kill(process_, SIGKILL);
  int status = 0;
  waitpid(process_, &status, 0);
  return status;
}

}  // namespace rgpu::cli
