// One call into the driver: it holds the lock, and finds what the call's arguments name.
#pragma once

#include <type_traits>

#include "server/simulator/device/driver.hpp"

namespace rgpu::cpu {

struct ThreadState {
  std::vector<std::shared_ptr<Context>> context_stack;
  std::vector<std::shared_ptr<Stream>> per_thread_streams;
};

// Set on stream threads, where the only program code that runs is a host function.
extern thread_local bool is_stream_thread;
// Set by cuInit, and cleared in the child of a fork, which has none of the stream threads.
extern std::atomic<bool> is_initialised;

class Call {
 public:
  Call() : driver(cpu::driver()), lock_(driver.mutex) {}

  static ThreadState& thread();

  const std::shared_ptr<Context>& primary_context(CUdevice device) const;
  // The named context, or the current one for null. It may have faulted.
  std::shared_ptr<Context> live_context(CUcontext handle = nullptr) const;
  // As live_context(), but fails with the context's fault.
  std::shared_ptr<Context> context(CUcontext handle = nullptr) const;

  std::shared_ptr<Stream> live_stream(CUstream handle);
  std::shared_ptr<Stream> stream(CUstream handle);
  static std::shared_ptr<Stream> new_stream(const std::shared_ptr<Context>& context,
                                            unsigned flags);

  // These release the lock while they wait, so what was looked up before may be gone after.
  Marker submit(const std::shared_ptr<Stream>& stream, Task task);
  void make_room(const std::shared_ptr<Stream>& stream);  // the first half of submit()
  void wait(const Markers& markers);
  void synchronize(Context& context);

  template <class Work>
  auto unlocked(Work work) {
    lock_.unlock();
    const std::unique_ptr<decltype(lock_), void (*)(decltype(lock_)*)> relock(
        &lock_, [](auto* lock) { lock->lock(); });
    return work();
  }

  Driver& driver;

 private:
  std::unique_lock<std::mutex> lock_;
};

inline void require_no_fault(const Context& context) {
  const CUresult error = context.error;
  require(error == CUDA_SUCCESS, error);
}

// The second half of Call::submit(). It keeps the lock, even if the queue is full.
Marker enqueue(const std::shared_ptr<Stream>& stream, Task task);
// As enqueue(), on a stream of its own that follows all the unfinished work of `context`.
Marker enqueue_after_all(const std::shared_ptr<Context>& context, Task task);
// Enqueues the record of an event.
void record(Event& event, const std::shared_ptr<Stream>& stream);
// The thread takes no signals, and may not call CUDA.
void start_stream_thread(std::function<void()> body);

bool reached(const Markers& markers);
// The unfinished work that a task would follow if it were submitted to `stream` now.
Markers work_ahead_of(const std::shared_ptr<Stream>& stream);
Markers work_of(const Context& context);

// For a catch block: the result that stands for the exception in flight.
CUresult result_of_exception() noexcept;

// Enters a failed call in the log, and returns its result. The lock must not be held.
CUresult logged(CUresult result) noexcept;

// Runs the body of an exported function, which takes a Call and may return a result.
template <class Body>
CUresult api(Body body) noexcept {
  if (!is_initialised) return CUDA_ERROR_NOT_INITIALIZED;
  if (is_stream_thread) return CUDA_ERROR_NOT_PERMITTED;
  try {
    Call call;
    if constexpr (std::is_void_v<decltype(body(call))>) {
      body(call);
      return CUDA_SUCCESS;
    } else {
      return body(call);
    }
  } catch (...) {
    return logged(result_of_exception());
  }
}

}  // namespace rgpu::cpu
