// The way into the runtime: starts the driver, gives the thread a context, records the last error,
// and lets no exception out.
#pragma once

#include <cstddef>

#include "proto/api/runtime/runtime_internal.h"

namespace rgpu::runtime {

// CUDART_VERSION of the library that this code is linked into.
extern const int kVersion;

struct ErrorWords {
  const char* name;
  const char* text;
};
ErrorWords error_words(int code);

// The code of either API. Every error that both have has the same number in both.
struct Result {
  Result(cudaError_t error) : code(error) {}
  Result(CUresult result) : code(static_cast<cudaError_t>(result)) {}
  cudaError_t code;
};

struct Failure {
  cudaError_t code;
};

// Ends the call with this error, by throwing a Failure.
[[noreturn]] void fail(Result error);

inline void check(Result result) {
  if (result.code != cudaSuccess) fail(result);
}

inline void require(bool condition, cudaError_t otherwise = cudaErrorInvalidValue) {
  if (!condition) fail(otherwise);
}

// What a pointer that must not be null points at.
template <class T>
T& given(T* pointer) {
  require(pointer != nullptr);
  return *pointer;
}

// The address of a temporary, for the call in whose arguments it is made.
template <class T>
const T* at(const T& value) {
  return &value;
}

inline CUdeviceptr address_of(const void* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}
inline void* pointer_to(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

// Where a call's work is ordered: on a stream, or synchronously on one of the default streams.
struct Order {
  Order(CUstream on) : stream(on) {}
  static Order legacy() { return {nullptr, false}; }
  static Order per_thread() { return {CU_STREAM_PER_THREAD, false}; }

  // For a stream argument, in which null means the default stream.
  CUstream resolve(CUstream argument) const { return argument != nullptr ? argument : stream; }

  // Calls the form of a driver function that fits.
  template <class... Parameters, class... Arguments>
  CUresult issue(CUresult (*legacy_form)(Parameters...), CUresult (*per_thread_form)(Parameters...),
                 auto asynchronous_form, Arguments... arguments) const {
    if (asynchronous) return asynchronous_form(arguments..., stream);
    return (stream != nullptr ? per_thread_form : legacy_form)(arguments...);
  }

  CUstream stream;
  bool asynchronous = true;

 private:
  Order(CUstream on, bool returns_at_once) : stream(on), asynchronous(returns_at_once) {}
};

enum class Needs : char { kNothing, kDriver, kContext };

// Has no destructor, so it serves exit handlers and the destructors of other thread-local objects.
struct Thread {
  Needs has = Needs::kNothing;
  cudaError_t last_error = cudaSuccess;
  int device = 0;  // whose primary context it gets when it has no context
};
Thread& this_thread();

cudaError_t enter(Needs needs, Result (*run)(const void*), const void* body);

template <class Body>
cudaError_t enter(Needs needs, const Body& body) {
  return enter(
      needs, [](const void* own) -> Result { return (*static_cast<const Body*>(own))(); }, &body);
}

// Makes this the thread's last error.
cudaError_t record(cudaError_t error);

// Names the call and the reason on stderr, once, and gives cudaErrorNotSupported.
cudaError_t refuse(const char* call, const char* reason);

}  // namespace rgpu::runtime
