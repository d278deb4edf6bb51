// rgpu-worker: the part of the server that loads a driver. rgpud starts it, in one of these ways.
//
//   rgpu-worker serve DRIVER LEVEL TRANSPORT RDMA_PORT LEASE CLIENT_PID
//                                   runs one client process's calls, and logs at that level; the
//                                   last two are for monitors
//   rgpu-worker monitor DRIVER LEVEL LEASE
//                                   answers one client process's NVML
//   rgpu-worker probe|watch DRIVER
//   rgpu-worker self-test DRIVER USER
//   rgpu-worker start-library DRIVER USER FAMILY RELEASE
//                                   see health/
//
// Its descriptors are in server/common/worker_config.hpp.

#include <pthread.h>

#include <cstdio>

#include "server/common/log.hpp"
#include "server/worker/api/nvml/monitor.hpp"
#include "server/worker/config.hpp"
#include "server/worker/health/library_test.hpp"
#include "server/worker/health/probe.hpp"
#include "server/worker/health/self_test.hpp"
#include "server/worker/health/watcher.hpp"
#include "server/worker/memory/address_window.hpp"
#include "server/worker/serve.hpp"
#include "server/worker/share/meter.hpp"

namespace rgpu::worker {
namespace {

// rgpud may have lifted the stack limit, which makes the C library's default small.
void give_threads_full_stacks() {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 8 << 20);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
}

// The client is told why a link cannot be made, and may go on with another.
Accepted accept_or_exit(const char* transport, const char* rdma_port) {
  try {
    std::vector<Fd> sockets;
    sockets.push_back(Fd::out_of_the_way(kLinkDescriptor));
    if (std::string_view(transport) == "tcp")
      sockets.push_back(Fd::out_of_the_way(kSideDescriptor));
    return accept_link(transport, std::move(sockets), rdma_port);
  } catch (const std::exception& error) {
    log::warn("no link by ", transport, ": ", error.what());
    _exit(0);
  }
}

void begin(const char* path, const char* log_level) try {
  // Its stderr will be the program's.
  FILE* log_file = fdopen(Fd::out_of_the_way(dup(STDERR_FILENO)).release(), "a");
  log::start(text("worker ", getpid()), log_level, log_file != nullptr ? log_file : stderr);
  if (getpgrp() == getpid()) std::signal(kOrphanSignal, [](int) { kill(0, SIGKILL); });
  give_threads_full_stacks();
  take_config(path);
  open_share(kTallyDescriptor);
} catch (const std::exception& error) {
  log::warn("cannot start: ", error.what());
  _exit(1);
}

void serve_client(const char* path, const char* transport, const char* rdma_port) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);  // for kernels' printf: a worker exits without a flush
  Worker worker(accept_or_exit(transport, rdma_port));
  worker.link.take_process();
  serve_link(worker, rdma_port, [path] { return metered(Driver(path)); });
}

}  // namespace
}  // namespace rgpu::worker

// NOLINTNEXTLINE(bugprone-exception-escape): rgpud logs a worker that aborts
int main(int argc, char** argv) {
  using namespace rgpu::worker;
  const std::string_view mode = argc > 1 ? argv[1] : "";
  if (mode == "probe" && argc == 3) _exit(probe(argv[2]));
  if (mode == "self-test" && argc == 4) _exit(self_test(argv[2], argv[3]));
  if (mode == "start-library" && argc == 6)
    _exit(start_library(argv[2], argv[3], argv[4], argv[5]));
  if (mode == "watch" && argc == 3) {
    watch_devices(rgpu::Fd(rgpu::kLinkDescriptor), argv[2]);
    _exit(0);
  }
  if (mode == "monitor" && argc == 5) {
    begin(argv[2], argv[3]);
    serve_monitor(rgpu::Fd(rgpu::kLinkDescriptor), argv[2], argv[4]);
    _exit(0);
  }
  if (mode == "serve" && argc == 8) {
    map_away_from_launchers();
    begin(argv[2], argv[3]);
    serve_client(argv[2], argv[4], argv[5]);
  }
  std::fputs("rgpu-worker is a part of rgpud; start that instead\n", stderr);
  return 2;
}
