#include "shim/runtime/entry.hpp"

#include <array>
#include <cstdio>
#include <new>
#include <stdexcept>

#include "proto/base/say.hpp"
#include "shim/runtime/contexts.hpp"

namespace rgpu::runtime {
namespace {

constinit thread_local Thread current_thread;

[[gnu::always_inline]] inline cudaError_t attempt(Thread& thread, Needs needs,
                                                  Result (*run)(const void*), const void* body) {
  try {
    if (thread.has < needs) {
      start_driver();
      if (needs == Needs::kContext) ensure_context();
      thread.has = needs;
    }
    return run(body).code;
  } catch (const Failure& failure) {
    return failure.code;
  } catch (const std::bad_alloc&) {
    return cudaErrorMemoryAllocation;
  } catch (const std::exception& error) {
    say_once(error.what());
    return cudaErrorUnknown;
  }
}

}  // namespace

Thread& this_thread() { return current_thread; }

void fail(Result error) { throw Failure{error.code}; }

// Only a thread's first call asks for the current context. If the program has since popped or
// reset it through the driver, the driver rejects the call, which is then made again with a
// context.
cudaError_t enter(Needs needs, Result (*run)(const void*), const void* body) {
  Thread& thread = current_thread;
  cudaError_t error = attempt(thread, needs, run, body);
  if (error == cudaSuccess) return error;
  if (needs == Needs::kContext && blames_context(error)) {
    thread.has = Needs::kDriver;
    error = attempt(thread, needs, run, body);
  }
  return record(error);
}

// Unfinished work is an answer, not an error.
cudaError_t record(cudaError_t error) {
  if (error != cudaSuccess && error != cudaErrorNotReady) current_thread.last_error = error;
  return error;
}

cudaError_t refuse(const char* call, const char* reason) {
  std::array<char, 256> line{};
  std::snprintf(line.data(), line.size(), "%s is not supported: %s", call, reason);
  say_once(line.data());
  return record(cudaErrorNotSupported);
}

}  // namespace rgpu::runtime

// A kernel's fault is cleared here too. It sticks in the context, whose calls all give it again.
cudaError_t cudaGetLastError() {
  cudaError_t& last = rgpu::runtime::current_thread.last_error;
  const cudaError_t error = last;
  last = cudaSuccess;
  return error;
}

cudaError_t cudaPeekAtLastError() { return rgpu::runtime::current_thread.last_error; }

const char* cudaGetErrorName(cudaError_t error) { return rgpu::runtime::error_words(error).name; }

const char* cudaGetErrorString(cudaError_t error) { return rgpu::runtime::error_words(error).text; }
