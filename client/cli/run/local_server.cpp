#include "client/cli/run/local_server.hpp"

#include <sys/wait.h>

#include <csignal>

#include "client/cli/capture.hpp"
#include "proto/base/install_tree.hpp"
#include "proto/base/process.hpp"

namespace rgpu::cli {
namespace {

constexpr const char* kVisibleDevices = "CUDA_VISIBLE_DEVICES";

// The client's package has no server, and the server's has a tree of its own.
std::string find_daemon() try { return installed(kDaemonPart); } catch (const std::runtime_error&) {
  if (std::string path = find_on_path("rgpud"); !path.empty()) return path;
  throw std::runtime_error(
      "--local needs rgpud, which is neither beside rgpu nor on PATH. Install "
      "rgpu-server, or give --server HOST:PORT");
}

}  // namespace

// The command applies CUDA_VISIBLE_DEVICES itself, so the server must offer every GPU. But if the
// variable hides them all, or there are none, it says nothing of the CPU device.
LocalServer::LocalServer(const Options& options) {
  std::vector<std::string> flags = options.server_flags;
  std::optional<int> ended = start(flags);
  found_no_gpu_ =
      ended && WIFEXITED(*ended) && WEXITSTATUS(*ended) == kExitNoDevice && !options.names_device;
  if (found_no_gpu_) {
    flags.insert(flags.end(), {"--device", "cpu"});
    unsetenv(kVisibleDevices);
    ended = start(flags);
  } else if (!ended && getenv(kVisibleDevices) != nullptr) {
    stop();
    ended = start(flags, [] { unsetenv(kVisibleDevices); });
  }
  if (ended)
    throw std::runtime_error("the private server did not start: it " + describe_exit(*ended));
}

LocalServer::~LocalServer() { stop(); }

void LocalServer::stop() const {
  kill(process_, SIGTERM);
  waitpid(process_, nullptr, 0);
}

std::optional<int> LocalServer::start(std::vector<std::string> flags,
                                      const std::function<void()>& before_exec) {
  constexpr std::string_view kReady = "listening on ";
  flags.insert(flags.begin(), {find_daemon(), "--private"});
  Pipe output;
  process_ = start_helper(
      {std::move(flags), {-1, output.write_end.get(), STDERR_FILENO}, SIGTERM, before_exec});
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
