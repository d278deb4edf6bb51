// rgpud: the server.

#include <sys/resource.h>

#include <csignal>
#include <cstdio>

#include "proto/base/install_tree.hpp"
#include "proto/base/process.hpp"
#include "proto/base/redaction.hpp"
#include "proto/link/verbs/ports/options.hpp"
#include "proto/link/verbs/ports/ports.hpp"
#include "server/common/log.hpp"
#include "server/common/settings.hpp"
#include "server/daemon/server.hpp"

namespace {

void prepare_process() {
  rgpu::fill_closed_streams();
  rgpu::leave_shim_environment();
  // Every tenant's workers would inherit them.
  unsetenv(rgpu::kTokenVariable);
  unsetenv(rgpu::kTokenFileVariable);
  std::signal(SIGCHLD, SIG_DFL);
  // Root needs no such limit, but its workers do once they are their tenants'.
  const rlimit unlimited{RLIM_INFINITY, RLIM_INFINITY};
  setrlimit(RLIMIT_MEMLOCK, &unlimited);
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
  rgpu::verbs::Options::from_environment(options.backend.rdma_port);
  rgpu::allows_gpu_direct();
  rgpu::allows_host_code();
  if (options.backend.rdma_port.empty() || options.is_private) return;
  const auto named =
      rgpu::verbs::ports_called(rgpu::verbs::find_ports(), options.backend.rdma_port);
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
    prepare_process();
    if (options.task) return options.task(options);
    rgpu::log::start("rgpud", options.backend.log_level);
    check_rdma(options);
    Server(options).run();
    return 0;
  } catch (const rgpu::pool::NoDevice& error) {
    if (!options.is_private || !options.backend.driver.empty() ||
        options.backend.cpu_devices != 0) {
      std::fprintf(stderr, "rgpud: %s\n", error.what());
    }
    return rgpu::kExitNoDevice;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "rgpud: %s\n", rgpu::without_tokens(error.what()).c_str());
    return 1;
  }
}
