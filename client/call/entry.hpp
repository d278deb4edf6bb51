// The way into the shim: finds the session and the thread, and lets no exception out.
#pragma once

#include <pthread.h>

#include <exception>

#include "client/call/call.hpp"

namespace rgpu::client {

// pthread_cancel must not unwind a thread that holds the lock, or has sent half a frame.
class Uncancellable {
 public:
  Uncancellable() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before_); }
  Uncancellable(const Uncancellable&) = delete;
  ~Uncancellable() { pthread_setcancelstate(before_, nullptr); }

 private:
  int before_ = 0;
};

// Opens this process's session, unless it has one. A failure to open it is kept.
CUresult initialize();

// Undoes initialize(), which may then open another. Other threads that called CUDA must have ended.
void close_session();

// Needs no session. Without a server there is no driver, and the version is 0.
CUresult find_driver_version(int& version);

// Counts the call for --stats. Null before cuInit has succeeded in this process.
Thread* calling_thread();

CUresult report(std::uint16_t origin, const std::exception& error) noexcept;

template <class Body>
CUresult guard(std::uint16_t origin, Body body) {
  try {
    return body();
  } catch (const std::exception& error) {
    return report(origin, error);
  }
}

template <class Body>
CUresult enter(std::uint16_t origin, CUstream default_stream, Body body) {
  return guard(origin, [&] {
    Thread* thread = calling_thread();
    if (thread == nullptr) return CUDA_ERROR_NOT_INITIALIZED;
    Call call(*thread, origin, default_stream);
    const CUresult result = body(call);
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY) shim::follow_log(call);
    return result;
  });
}

}  // namespace rgpu::client
