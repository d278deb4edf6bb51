#include "server/simulator/device/call.hpp"

#include <pthread.h>

#include "proto/base/say.hpp"

namespace rgpu::cpu {

thread_local bool is_stream_thread = false;
std::atomic<bool> is_initialised = false;

Driver& driver() {
  static auto* const instance = new Driver;
  return *instance;
}

CUresult result_of_exception() noexcept {
  try {
    throw;
  } catch (const Failure& failure) {
    return failure.code;
  } catch (const std::bad_alloc&) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  } catch (const std::exception& error) {
    say(error.what());
  } catch (...) {
    say("a host function threw an exception");
  }
  return CUDA_ERROR_UNKNOWN;
}

// Not a thread_local, which would be destroyed before the exit handlers that still call CUDA.
ThreadState& Call::thread() {
  static const pthread_key_t key = [] {
    pthread_key_t created = 0;
    require(pthread_key_create(&created,
                               [](void* state) { delete static_cast<ThreadState*>(state); }) == 0,
            CUDA_ERROR_OPERATING_SYSTEM);
    return created;
  }();
  if (void* state = pthread_getspecific(key)) return *static_cast<ThreadState*>(state);
  auto state = std::make_unique<ThreadState>();
  require(pthread_setspecific(key, state.get()) == 0, CUDA_ERROR_OUT_OF_MEMORY);
  return *state.release();
}

const std::shared_ptr<Context>& Call::primary_context(CUdevice device) const {
  require(static_cast<std::size_t>(device) < driver.primary_contexts.size(),
          CUDA_ERROR_INVALID_DEVICE);
  return driver.primary_contexts[device];
}

std::shared_ptr<Context> Call::live_context(CUcontext handle) const {
  const auto& stack = thread().context_stack;
  require(handle != nullptr || !stack.empty(), CUDA_ERROR_INVALID_CONTEXT);
  auto found = handle != nullptr ? driver.contexts.at(handle) : stack.back();
  require(found->id != 0, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  return found;
}

std::shared_ptr<Context> Call::context(CUcontext handle) const {
  auto found = live_context(handle);
  require_no_fault(*found);
  return found;
}

std::shared_ptr<Stream> Call::live_stream(CUstream handle) {
  if (handle == nullptr || handle == CU_STREAM_LEGACY) return live_context()->legacy_stream;
  if (handle != CU_STREAM_PER_THREAD) return driver.streams.at(handle);
  const auto current = live_context();
  auto& streams = thread().per_thread_streams;
  std::erase_if(streams, [](const auto& old) { return old->context_id != old->context->id; });
  for (const auto& candidate : streams) {
    if (candidate->context == current) return candidate;
  }
  return streams.emplace_back(new_stream(current, CU_STREAM_DEFAULT));
}

std::shared_ptr<Stream> Call::stream(CUstream handle) {
  auto found = live_stream(handle);
  require_no_fault(*found->context);
  return found;
}

std::shared_ptr<Stream> Call::new_stream(const std::shared_ptr<Context>& context, unsigned flags) {
  auto created = std::make_shared<Stream>();
  created->context = context;
  created->context_id = context->id;
  created->id = ++cpu::driver().last_id;
  created->flags = flags;
  return created;
}

}  // namespace rgpu::cpu
