// Stream order: what a task follows, and the threads that run tasks.
#include <pthread.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "server/simulator/device/graphs/capture.hpp"
#include "server/simulator/device/memory/shared_events.hpp"

namespace rgpu::cpu {
namespace {

// Ending when idle means that nothing has to stop a thread, not even for a per-thread stream.
constexpr std::chrono::seconds kIdleLife{1};

void perform(const Task& task, Context& context) {
  if (!task.work || (context.error != CUDA_SUCCESS && !task.runs_after_fault)) return;
  try {
    task.work();
  } catch (...) {
    CUresult none = CUDA_SUCCESS;
    context.error.compare_exchange_strong(none, result_of_exception());
  }
}

bool is_reached(const Marker& marker) {
  return !marker.stream || marker.stream->finished >= marker.position;
}

// On one stream at a time, so that a task's end wakes no thread that waits for other streams.
void await(std::unique_lock<std::mutex>& lock, const Markers& markers) {
  for (const Marker& marker : markers) {
    while (!is_reached(marker)) marker.stream->task_finished.wait(lock);
  }
}

void serve(const std::shared_ptr<Stream>& stream) {
  std::unique_lock lock(driver().mutex);
  while (stream->work_arrived.wait_for(lock, kIdleLife, [&] { return !stream->tasks.empty(); })) {
    Task task = std::move(stream->tasks.front());
    stream->tasks.pop_front();
    await(lock, task.after);
    lock.unlock();
    perform(task, *stream->context);
    task.work = nullptr;  // may unmap memory, which need not hold up other threads
    lock.lock();
    task.held.reset();
    if (++stream->finished == stream->submitted) stream->context->busy_streams.erase(stream);
    stream->task_finished.notify_all();
  }
  stream->has_thread = false;
}

// A thread starts with its creator's signal mask, so there is no moment when it takes signals.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous_);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_{};
};

}  // namespace

bool reached(const Markers& markers) { return std::ranges::all_of(markers, is_reached); }

Markers work_of(const Context& context) {
  Markers markers;
  for (const auto& stream : context.busy_streams) markers.push_back({stream, stream->submitted});
  return markers;
}

Markers work_ahead_of(const std::shared_ptr<Stream>& stream) {
  const Context& context = *stream->context;
  Markers markers;
  auto follow = [&markers](const std::shared_ptr<Stream>& other) {
    if (other->finished != other->submitted) markers.push_back({other, other->submitted});
  };
  if (stream == context.legacy_stream) {
    for (const auto& other : context.busy_streams) {
      if (other->flags != CU_STREAM_NON_BLOCKING) follow(other);
    }
  } else {
    follow(stream);
  }
  return markers;
}

void start_stream_thread(std::function<void()> body) {
  const SignalsBlocked blocked;
  std::thread([body = std::move(body)] {
    is_stream_thread = true;
    pthread_setname_np(pthread_self(), "rgpu-stream");
    body();
  }).detach();
}

Marker enqueue(const std::shared_ptr<Stream>& stream, Task task) {
  Context& context = *stream->context;
  std::erase_if(context.awaited, is_reached);
  task.after.insert(task.after.end(), context.awaited.begin(), context.awaited.end());
  const auto& legacy = context.legacy_stream;
  if (stream == legacy) {
    for (Marker& marker : work_ahead_of(legacy)) {
      if (marker.stream != legacy) task.after.push_back(std::move(marker));
    }
  } else if (stream->flags != CU_STREAM_NON_BLOCKING && legacy->finished != legacy->submitted) {
    task.after.push_back({legacy, legacy->submitted});
  }
  if (!stream->has_thread) {
    start_stream_thread([stream] { serve(stream); });
    stream->has_thread = true;
  }
  stream->tasks.push_back(std::move(task));
  Marker place{stream, ++stream->submitted};
  context.busy_streams.insert(stream);
  stream->work_arrived.notify_one();
  return place;
}

Marker enqueue_after_all(const std::shared_ptr<Context>& context, Task task) {
  task.after = work_of(*context);
  return enqueue(Call::new_stream(context, CU_STREAM_NON_BLOCKING), std::move(task));
}

void record(Event& event, const std::shared_ptr<Stream>& stream) {
  const auto time = std::make_shared<std::chrono::steady_clock::time_point>();
  event.marker = enqueue(stream, {[time] { *time = std::chrono::steady_clock::now(); }});
  event.time = time;
  publish_record(event, stream);
  event.capture.reset();
}

void Call::make_room(const std::shared_ptr<Stream>& stream) {
  require_outside_capture(stream);
  stream->task_finished.wait(lock_,
                             [&] { return stream->submitted - stream->finished < kQueueDepth; });
  require(stream->context_id == stream->context->id, CUDA_ERROR_CONTEXT_IS_DESTROYED);
}

Marker Call::submit(const std::shared_ptr<Stream>& stream, Task task) {
  make_room(stream);
  return enqueue(stream, std::move(task));
}

void Call::wait(const Markers& markers) { await(lock_, markers); }

void Call::synchronize(Context& context) {
  const std::uint64_t id = context.id;
  wait(work_of(context));
  require(context.id == id, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  require_no_fault(context);
}

}  // namespace rgpu::cpu
