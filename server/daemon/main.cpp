// rgpud: the server.

#include <sys/resource.h>

#include <csignal>
#include <cstdio>

#include "proto/install_tree.hpp"
#include "proto/process.hpp"
#include "server/daemon/server.hpp"
#include "server/log.hpp"

namespace {

void prepare_process() {
  rgpu::leave_shim_environment();
  std::signal(SIGCHLD, SIG_DFL);
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

}  // namespace

int main(int argc, char** argv) {
  using namespace rgpu::daemon;
  Options options;
  try {
    options = Options::parse(argc, argv);
    prepare_process();
    rgpu::log::start("rgpud", options.log_level);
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
