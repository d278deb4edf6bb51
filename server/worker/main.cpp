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
#include "server/worker/dispatch/scheduler.hpp"
#include "server/worker/health/library_test.hpp"
#include "server/worker/health/probe.hpp"
#include "server/worker/health/self_test.hpp"
#include "server/worker/health/watcher.hpp"
#include "server/worker/link/resume_listener.hpp"
#include "server/worker/memory/address_window.hpp"
#include "server/worker/share/meter.hpp"

namespace rgpu::worker {
namespace {

[[noreturn]] void answer_polls(Worker& worker) {
  for (;;) {
    worker.mirrors.await_poll();
    worker.settle(Audience::kNobody, true);
  }
}

// Never calls CUDA, so the client is answered however long a kernel runs, and the worker ends as
// soon as the client does.
[[noreturn]] void read_side_channel(Worker& worker, Scheduler& scheduler,
                                    ResumeListener& resume_listener) {
  Channel& channel = worker.link.side();
  bool was_polled = false;
  for (Buffer buffer;;) {
    const FrameHeader header = channel.receive(buffer);
    Reader body(buffer.bytes());
    switch (header.type) {
      case FrameType::kPing:
        worker.link.send_side({FrameType::kPong});
        break;
      case FrameType::kOvertake:
        scheduler.overtake(body.get<std::uint64_t>());
        break;
      case FrameType::kLateBytes:
        channel.receive_bulk(worker.host_calls.destination(body.get<Piece>(), header.bulk_size));
        // A ping may be far behind these bytes on a slow link.
        worker.link.send_side({FrameType::kPong});
        break;
      case FrameType::kChanges:
        worker.mirrors.receive(body);
        if (buffer.size() > kMaxBody / 2) worker.link.send_side({FrameType::kPong});
        break;
      case FrameType::kPoll:
        if (!std::exchange(was_polled, true))
          worker.link.start_thread("rgpu-poll", [&worker] { answer_polls(worker); });
        worker.mirrors.note_poll();
        break;
      case FrameType::kHostDone:
        worker.host_calls.finish(body.get<std::uint64_t>());
        break;
      case FrameType::kReceived:
        worker.link.commands().acknowledge(body.get<std::uint64_t>());
        break;
      case FrameType::kWatched:
        resume_listener.note_watched();
        break;
      case FrameType::kSpanServed:
        if (!worker.transfers) throw ProtocolError("a span is served on a link that has none");
        worker.transfers->take_answer(header.bulk_size);
        break;
      default:
        throw ProtocolError(text("a frame of type ", header.type, " came on the side channel"));
    }
  }
}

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
    return accept_link(transport, rdma_port);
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
  open_share();
} catch (const std::exception& error) {
  log::warn("cannot start: ", error.what());
  _exit(1);
}

void serve_link(const char* path, const char* transport, const char* rdma_port) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);  // for kernels' printf: a worker exits without a flush
  Worker worker(accept_or_exit(transport, rdma_port));
  Link& link = worker.link;
  Scheduler scheduler(worker);
  ResumeListener resume_listener(worker, rdma_port);
  link.guard([&] {
    if (link.resumption() != nullptr) resume_listener.open();
    link.start_thread("rgpu-side", [&] { read_side_channel(worker, scheduler, resume_listener); });
    link.start_thread("rgpu-courier", [&] { worker.downloads.run_courier(); });
    worker.driver = metered(Driver(path));
    scheduler.run();
  });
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
    serve_link(argv[2], argv[4], argv[5]);
  }
  std::fputs("rgpu-worker is a part of rgpud; start that instead\n", stderr);
  return 2;
}
