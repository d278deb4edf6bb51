#include "server/worker/api/tensorrt/fiber.hpp"

#include <new>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

namespace rgpu::worker {
namespace {

constexpr std::size_t kStackBytes = 16 << 20;
constexpr std::size_t kGuardBytes = 1 << 20;

thread_local Mapping spare_stack;
thread_local Fiber* starting;

}  // namespace

Fiber::Fiber(std::function<void()> body) : body_(std::move(body)), stack_(std::move(spare_stack)) {
  if (!stack_) {
    stack_ = Mapping::anonymous(kGuardBytes + kStackBytes);
    if (!stack_) throw std::bad_alloc();
    mprotect(stack_.data(), kGuardBytes, PROT_NONE);
  }
  inside_.bottom = stack_.data() + kGuardBytes;
  inside_.size = kStackBytes;
  getcontext(&inside_.context);
  inside_.context.uc_stack = {stack_.data() + kGuardBytes, 0, kStackBytes};
  makecontext(&inside_.context, start, 0);
  // AddressSanitizer would wipe what it knows of this stack at each switch.
  inside_.context.uc_stack = {};
#ifdef __SANITIZE_THREAD__
  inside_.race_state = __tsan_create_fiber(0);
#endif
}

Fiber::~Fiber() {
#ifdef __SANITIZE_THREAD__
  __tsan_destroy_fiber(inside_.race_state);
#endif
#ifdef __SANITIZE_ADDRESS__
  __asan_unpoison_memory_region(inside_.bottom, inside_.size);
#endif
  spare_stack = std::move(stack_);
}

void Fiber::start() {
  Fiber& self = *starting;
#ifdef __SANITIZE_ADDRESS__
  __sanitizer_finish_switch_fiber(nullptr, &self.outside_.bottom, &self.outside_.size);
#endif
  self.body_();
  self.has_ended_ = true;
  self.pause();
}

bool Fiber::resume() {
  starting = this;
  swap(outside_, inside_);
  return has_ended_;
}

void Fiber::pause() { swap(inside_, outside_); }

void Fiber::swap(Side& from, Side& to) {
#ifdef __SANITIZE_ADDRESS__
  void* frames = nullptr;
  __sanitizer_start_switch_fiber(has_ended_ ? nullptr : &frames, to.bottom, to.size);
#endif
#ifdef __SANITIZE_THREAD__
  from.race_state = __tsan_get_current_fiber();
  __tsan_switch_to_fiber(to.race_state, 0);
#endif
  swapcontext(&from.context, &to.context);
#ifdef __SANITIZE_ADDRESS__
  __sanitizer_finish_switch_fiber(frames, nullptr, nullptr);
#endif
}

}  // namespace rgpu::worker
