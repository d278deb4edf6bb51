// rgpu: the client's commands.

#include <fstream>
#include <iostream>

#include "client/cli/container/container.hpp"
#include "client/cli/doctor/doctor.hpp"
#include "client/cli/lease/kept_leases.hpp"
#include "client/cli/pool/reports.hpp"
#include "client/cli/run/child.hpp"
#include "client/cli/run/run.hpp"
#include "proto/base/install_tree.hpp"
#include "proto/base/say.hpp"

namespace rgpu::cli {
namespace {

void print_file(const std::string& report) {
  if (!(std::cout << std::ifstream(report).rdbuf() << std::flush)) {
    throw std::runtime_error(text("cannot copy ", report, " to stdout: ", errno_text(errno)));
  }
}

// Returns the exit status.
int act(const Options& options, std::span<char*> own_arguments) {
  fill_closed_streams();
  const Fd hidden_token = options.hide_token();
  control::Loop loop;
  switch (options.action) {
    case Action::kCoverage:
      print_file(installed(options.as_json ? kCoverageJsonPart : kCoveragePart));
      return 0;
    case Action::kRequest:
      request_lease(loop, options);
      return 0;
    case Action::kRelease:
      release_lease(loop, options);
      return 0;
    case Action::kList:
    case Action::kSmi:
    case Action::kHealth:
      return report(loop, options, options.servers());
    case Action::kDoctor:
      return doctor::examine(loop, options);
    case Action::kContainer:
      exit_like(run_container(options, own_arguments));
    default:
      follow_entrypoint(options);
      exit_like(run_command(loop, options, own_arguments));
  }
}

}  // namespace
}  // namespace rgpu::cli

// No exit handler runs, since a thread may still be waiting for the name service.
int main(int argc, char** argv) {
  using namespace rgpu::cli;
  try {
    _exit(act(Options::parse(argc, argv), {argv, argv + argc}));
  } catch (const std::exception& error) {
    rgpu::say(error.what());
    _exit(kExitFailure);
  }
}
