// rgpud: the server.

#include <sys/resource.h>

#include <csignal>
#include <cstdio>

#include "proto/install_tree.hpp"
#include "proto/link/verbs/options.hpp"
#include "proto/link/verbs/ports.hpp"
#include "proto/process.hpp"
#include "server/daemon/server.hpp"
#include "server/log.hpp"
#include "server/settings.hpp"

namespace {

void prepare_process() {
  rgpu::leave_shim_environment();
  std::signal(SIGCHLD, SIG_DFL);
  for (const auto resource : {RLIMIT_NOFILE, RLIMIT_MEMLOCK}) {
    rlimit limit{};
    if (getrlimit(resource, &limit) != 0) continue;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(resource, &limit);
  }
}

// A port that is down may come up; one that is not there is a mistake. A private server leaves that
// to its client, which has the same port to find.
void check_rdma(const rgpu::daemon::Options& options) {
  rgpu::verbs::Options::from_environment(options.rdma_port);
  rgpu::allows_gpu_direct();
  rgpu::allows_host_code();
  if (options.rdma_port.empty() || options.is_private) return;
  const auto named = rgpu::verbs::ports_called(rgpu::verbs::find_ports(), options.rdma_port);
  try {
    rgpu::verbs::choose_port(named, {});
  } catch (const std::runtime_error& error) {
    rgpu::log::warn(error.what());
  }
}

}  // namespace

int main(int argc, char** argv) {
  using namespace rgpu::daemon;
  Options options;
  try {
    options = Options::parse(argc, argv);
    if (options.task) {
      options.task();
      return 0;
    }
    prepare_process();
    rgpu::log::start("rgpud", options.log_level);
    check_rdma(options);
    Server(options).run();
    return 0;
  } catch (const NoDevice& error) {
    if (!options.is_private || !options.driver.empty() || options.cpu_devices != 0) {
      std::fprintf(stderr, "rgpud: %s\n", error.what());
    }
    return rgpu::kExitNoDevice;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "rgpud: %s\n", error.what());
    return 1;
  }
}
