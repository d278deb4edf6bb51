#include "server/worker/serve.hpp"

#include "server/worker/dispatch/scheduler.hpp"
#include "server/worker/link/resume_listener.hpp"

namespace rgpu::worker {
namespace {

void answer_polls(Worker& worker) {
  while (worker.mirrors.await_poll()) worker.settle(Audience::kNobody, true);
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

}  // namespace

void serve_link(Worker& worker, const std::string& rdma_port,
                const std::function<std::unique_ptr<const Driver>()>& load_driver) {
  Link& link = worker.link;
  Scheduler scheduler(worker);
  ResumeListener resume_listener(worker, rdma_port);
  link.guard([&] {
    if (link.resumption() != nullptr) resume_listener.open();
    link.start_thread("rgpu-side", [&] {
      link.guard([&] { read_side_channel(worker, scheduler, resume_listener); });
      scheduler.stop();
      worker.downloads.stop_sender();
      worker.mirrors.stop_polls();
    });
    link.start_thread("rgpu-download", [&] { worker.downloads.run_sender(); });
    worker.driver = load_driver();
    scheduler.run();
  });
  link.await_threads();
}

}  // namespace rgpu::worker
