// rgpu: takes a lease, runs a command with the shim, and gives the lease back.

#include <csignal>
#include <fstream>
#include <iostream>

#include "client/cli/child.hpp"
#include "client/cli/control.hpp"
#include "client/cli/environment.hpp"
#include "client/cli/link_choice.hpp"
#include "client/cli/local_server.hpp"
#include "client/cli/stats_file.hpp"
#include "proto/process.hpp"
#include "proto/say.hpp"
#include "proto/text.hpp"

namespace rgpu::cli {
namespace {

void announce(const LocalServer& server, const std::vector<std::string>& devices) {
  std::string names;
  for (const std::string& name : devices) names += text(names.empty() ? "" : ", ", name);
  say(text(server.found_no_gpu() ? "no GPU found; " : "", "using a private server on: ", names));
}

int print(const std::string& report) {
  if (!(std::cout << std::ifstream(report).rdbuf() << std::flush)) {
    throw std::runtime_error(text("cannot copy ", report, " to stdout: ", errno_text(errno)));
  }
  return 0;
}

int run(const Options& options, std::span<char*> own_arguments) {
  if (!options.report.empty()) return print(options.report);
  const bool ignore_children = std::signal(SIGCHLD, SIG_DFL) == SIG_IGN;
  std::optional<ShimEnvironment> environment;
  if (!options.net_perf) environment.emplace(!options.no_audit);
  leave_shim_environment();

  std::optional<LocalServer> local;
  Control control =
      Control::take_lease(options.server ? *options.server : local.emplace(options).address());
  if (local) announce(*local, control.device_names);
  if (options.net_perf && !control.offer.exists) {
    throw std::runtime_error("the server's release cannot serve net-perf. Upgrade rgpud");
  }
  control.lease.transports = options.transports;
  control.lease.rdma_port = options.rdma_port;
  choose_link(control);
  std::optional<StatsFile> stats;
  if (!options.stats.empty()) control.lease.counters = stats.emplace(options.stats).counters_path();

  setenv(kLeaseVariable, control.lease.str().c_str(), 1);
  if (environment) environment->enter();
  const int status = run_child(options.command, own_arguments, ignore_children);
  if (stats) stats->write(control.lease.transports.front());
  return status;
}

}  // namespace
}  // namespace rgpu::cli

int main(int argc, char** argv) {
  using namespace rgpu::cli;
  try {
    exit_like(run(Options::parse(argc, argv), {argv, argv + argc}));
  } catch (const std::exception& error) {
    rgpu::say(error.what());
    _exit(kExitFailure);  // a thread may still be waiting for a server
  }
}
