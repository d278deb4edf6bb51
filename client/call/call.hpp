// One call by the program, from entry to return. It holds the lock except while it waits, so a
// pointer to an object is good only until the next remote call.
#pragma once

#include "client/call/session.hpp"
#include "client/call/surfaces.hpp"
#include "client/call/terms.hpp"

namespace rgpu::client {

class Call {
 public:
  Call(Thread& thread, std::uint16_t origin, CUstream default_stream)
      : thread_(thread),
        lock_(thread.session->client.connection().mutex()),
        origin_(origin),
        default_stream_(default_stream),
        context_(thread.contexts.empty() ? 0 : thread.contexts.back()) {}
  Call(const Call&) = delete;
  ~Call() {
    if (holds_) session().holds.end_call(this);
  }

  Session& session() const RGPU_PROVES_LOCKED { return *thread_.session; }
  Thread& thread() const { return thread_; }
  Lock& lock() RGPU_PROVES_LOCKED { return lock_; }
  HostWork& host_work() const RGPU_PROVES_LOCKED { return session().client.host_work(); }
  Mirrors& mirrors() const RGPU_PROVES_LOCKED { return session().client.mirrors(); }
  std::uint16_t origin() const { return origin_; }

  // Adds to a figure of --stats.
  void count(std::atomic<std::uint64_t> Counters::*figure, std::uint64_t amount) const {
    client::count(session().client.connection().counters(), figure, amount);
  }

  // For a function without a stream argument: null, or the per-thread stream for a _ptds name.
  CUstream default_stream() const { return default_stream_; }

  Shortcuts& shortcuts() const RGPU_PROVES_LOCKED { return session().shortcuts; }

  // Whether a query may be answered from what the client knows.
  bool may_answer() const { return shortcuts().allow(Shortcut::kQuery); }
  bool is_lost() const { return session().client.connection().failed(); }

  // The call uses an object or memory of this context, which need not be the current one.
  void touch(HandleId context) {
    if (context != 0 && context != context_ && context != others_[0])
      others_ = {context, others_[0]};
  }
  UsedContexts used_contexts() const { return {context_, others_[0], others_[1]}; }

  // The context that remote calls run in: the thread's current one, unless act_in() changed it.
  HandleId context_id() const { return context_; }
  void act_in(HandleId context) { context_ = context; }

  // Null if there is none, or if it is destroyed or released.
  Context* context() const {
    Context* found = session().find<Context>(context_);
    return found != nullptr && found->active ? found : nullptr;
  }

  StreamView stream(CUstream handle) const;

  // The work that the call is about to add to the stream may wait for the host. Returns the hold's
  // ticket, or 0 if the stream is none, or its work goes into a graph.
  Ticket hold(const StreamView& stream, Holds::Cause cause);

  // All that was in the stream when the client's serial was `before` is done.
  void note_finished(CUstream stream, std::uint64_t before) const;

  // Success if the context or stream can be used; otherwise the driver's own error.
  CUresult check_context();
  CUresult check_stream(CUstream handle);

  // Takes a mutex that is held across remote calls, and so is never waited for under the lock.
  std::unique_lock<std::mutex> take_turn(std::mutex& mutex) RGPU_LOCKED {
    const Unlocked unlocked(lock_);
    return std::unique_lock(mutex);
  }

  // Whether the elements are aligned, and inside one device allocation of the context.
  bool covers(CUdeviceptr address, std::size_t count, std::size_t element = 1) const;
  // The same for an end of a copy, which may also lie in another context.
  bool can_copy(CUdeviceptr address, std::size_t size) const;
  bool covers_rows(CUdeviceptr address, std::size_t pitch, std::size_t width, std::size_t height,
                   std::size_t element) const;

  // Names the call on stderr, once, and returns CUDA_ERROR_NOT_SUPPORTED.
  CUresult refuse(std::string_view reason) const;

  // The call makes the device touch memory that the host uses too.
  void note_host_memory() { reached_host_memory_ = true; }
  bool reached_host_memory() const { return reached_host_memory_; }

 private:
  Thread& thread_;
  Lock lock_;
  std::uint16_t origin_;
  CUstream default_stream_;
  HandleId context_;
  std::array<HandleId, 2> others_{};
  bool holds_ = false;
  bool reached_host_memory_ = false;
};

// What every call that needs the server returns once the link is lost.
inline constexpr CUresult kLinkLost = CUDA_ERROR_DEVICE_UNAVAILABLE;

// Stores an answer through a pointer that the driver requires.
template <class T, class Value>
CUresult answer(T* out, Value value) {
  if (out == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *out = value;
  return CUDA_SUCCESS;
}

}  // namespace rgpu::client
