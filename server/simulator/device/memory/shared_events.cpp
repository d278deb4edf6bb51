#include "server/simulator/device/memory/shared_events.hpp"

#include <csignal>
#include <thread>

#include "server/simulator/device/devices.hpp"
#include "server/simulator/device/memory/notifications.hpp"
#include "server/simulator/device/memory/sharing.hpp"

namespace rgpu::cpu {

struct SharedEvent {
  // Records are numbered across processes.
  struct Page {
    std::atomic<std::uint64_t> recorded;
    std::atomic<std::uint64_t> completed;
    std::atomic<pid_t> recorder;
  };

  std::shared_ptr<Page> page;
  std::optional<FileOffer> offer;
  std::shared_ptr<Stream> watcher;
  std::uint64_t watched = 0;  // the record that `marker` stands for
  Marker marker;
};

namespace {

std::shared_ptr<SharedEvent> event_in(const SharedFile& file) {
  auto shared = std::make_shared<SharedEvent>();
  shared->page = std::static_pointer_cast<SharedEvent::Page>(file.map());
  return shared;
}

void announce(const std::shared_ptr<SharedEvent::Page>& page, const std::shared_ptr<Stream>& stream,
              Markers after) {
  page->recorder = getpid();
  const std::uint64_t number = ++page->recorded;
  auto complete = [page, number] {
    std::uint64_t seen = page->completed;
    while (seen < number && !page->completed.compare_exchange_weak(seen, number)) {
    }
  };
  enqueue(stream, {.work = complete, .after = std::move(after), .runs_after_fault = true});
}

}  // namespace

// A record whose process has died counts as complete, or its waiters would wait for ever.
Marker latest_record(const Event& event) {
  const auto shared = event.shared;
  if (!shared) return event.marker;
  const std::uint64_t number = shared->page->recorded;
  if (shared->page->completed >= number) return {};
  if (shared->watched != number) {
    if (!shared->watcher) shared->watcher = private_stream();
    auto watch = [page = shared->page, number, recorder = shared->page->recorder.load()] {
      while (page->completed < number && kill(recorder, 0) == 0) {
        std::this_thread::sleep_for(std::chrono::microseconds(100));
      }
    };
    shared->marker = enqueue(shared->watcher, {watch});
    shared->watched = number;
  }
  return shared->marker;
}

void publish_record(const Event& event, const std::shared_ptr<Stream>& stream) {
  if (event.shared) announce(event.shared->page, stream, {});
}

}  // namespace rgpu::cpu

using namespace rgpu;
using namespace rgpu::cpu;

CUresult cuIpcGetEventHandle(CUipcEventHandle* handle, CUevent event_handle) {
  return api([&](Call& call) {
    const auto event = call.driver.events.at(event_handle);
    require(handle != nullptr);
    require((event->flags & CU_EVENT_INTERPROCESS) != 0, CUDA_ERROR_INVALID_HANDLE);
    if (!event->shared) {
      SharedFile file = SharedFile::create(
          {Label::kEvent, sizeof(SharedEvent::Page), 0, board_of(event->context->device)});
      const auto shared = event_in(file);
      shared->offer.emplace(std::move(file.file));
      event->shared = shared;
      if (!reached({event->marker})) announce(shared->page, private_stream(), {event->marker});
    }
    *handle = handle_for<CUipcEventHandle>(event->shared->offer->ticket());
  });
}

CUresult cuIpcOpenEventHandle(CUevent* event_handle, CUipcEventHandle handle) {
  return api([&](Call& call) {
    call.context();
    require(event_handle != nullptr);
    require(!is_own(ticket_in(handle)), CUDA_ERROR_INVALID_CONTEXT);
    const auto event = std::make_shared<Event>();
    event->shared = event_in(SharedFile::fetch(call, ticket_in(handle), Label::kEvent));
    event->context = home_of(call.context());
    event->flags = CU_EVENT_DISABLE_TIMING;
    *event_handle = call.driver.events.add(event);
  });
}
