// rgpu-worker: runs one client process's calls on a driver. rgpud starts it, in one of three ways.
//
//   rgpu-worker probe DRIVER        prints the driver's version, then each device's name; or, with
//                                   a non-zero status, why there is no device
//   rgpu-worker serve DRIVER LEVEL TRANSPORT RDMA_PORT LEASE CLIENT_PID
//                                   serves a link from descriptor 3, and with TCP the side channel
//                                   on 4, and logs at that level; the last two are for monitors
//   rgpu-worker monitor DRIVER LEVEL LEASE
//                                   answers a process's NVML on descriptor 3

#include <pthread.h>

#include <cstdio>

#include "proto/errors.hpp"
#include "proto/install_tree.hpp"
#include "server/log.hpp"
#include "server/worker/monitor/monitor.hpp"
#include "server/worker/scheduler.hpp"

namespace rgpu::worker {
namespace {

void require(CUresult result, const char* call) {
  if (result != CUDA_SUCCESS)
    throw std::runtime_error(text(call, " returned ", error_name(result)));
}

int probe(const char* path) {
  std::string report;
  int status = 0;
  try {
    const Driver driver(path);
    int version = 0;
    int count = 0;
    require(driver.cuInit(0), "cuInit");
    require(driver.cuDriverGetVersion(&version), "cuDriverGetVersion");
    require(driver.cuDeviceGetCount(&count), "cuDeviceGetCount");
    if (count <= 0) throw std::runtime_error("the driver has no devices");
    report = text(version, "\n");
    for (int ordinal = 0; ordinal < count; ++ordinal) {
      std::array<char, 256> name{};
      require(driver.cuDeviceGetName(name.data(), name.size() - 1, ordinal), "cuDeviceGetName");
      report += text(name.data(), "\n");
    }
  } catch (const std::exception& error) {
    report = error.what();
    status = kExitNoDevice;
  }
  std::fputs(report.c_str(), stdout);
  std::fflush(stdout);
  return status;
}

// Never calls CUDA, so the client is answered however long a kernel runs, and the worker ends as
// soon as the client does.
[[noreturn]] void read_side_channel(Worker& worker, Scheduler& scheduler) {
  Channel& channel = worker.link.side();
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
      case FrameType::kHostDone:
        worker.host_calls.finish(body.get<std::uint64_t>());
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

void serve_link(const char* path, const char* transport, const char* rdma_port) {
  give_threads_full_stacks();
  std::setvbuf(stdout, nullptr, _IOLBF, 0);  // for kernels' printf: a worker exits without a flush
  Worker worker(accept_or_exit(transport, rdma_port));
  Link& link = worker.link;
  Scheduler scheduler(worker);
  link.guard([&] {
    link.start_thread("rgpu-side", [&] { read_side_channel(worker, scheduler); });
    link.start_thread("rgpu-courier", [&] { worker.downloads.run_courier(); });
    worker.driver = std::make_unique<const Driver>(path);
    scheduler.run();
  });
}

}  // namespace
}  // namespace rgpu::worker

// NOLINTNEXTLINE(bugprone-exception-escape): rgpud logs a worker that aborts
int main(int argc, char** argv) {
  const std::string_view mode = argc > 1 ? argv[1] : "";
  if (mode == "probe" && argc == 3) _exit(rgpu::worker::probe(argv[2]));
  if (mode == "monitor" && argc == 5) {
    rgpu::log::start(rgpu::text("worker ", getpid()), argv[3]);
    rgpu::worker::serve_monitor(rgpu::Fd(3), argv[2], argv[4]);
    _exit(0);
  }
  if (mode == "serve" && argc == 8) {
    rgpu::log::start(rgpu::text("worker ", getpid()), argv[3]);
    rgpu::worker::serve_link(argv[2], argv[4], argv[5]);
  }
  std::fputs("rgpu-worker is a part of rgpud; start that instead\n", stderr);
  return 2;
}
