// A second stack on the same thread. A call of the library runs on one, so that it can stand still
// in a callback while its lane serves what the program does there, with the same per-thread state.
#pragma once

#include <ucontext.h>

#include <functional>

#include "proto/base/mapping.hpp"

namespace rgpu::worker {

class Fiber {
 public:
  // Throws std::bad_alloc. The body must not throw.
  explicit Fiber(std::function<void()> body);
  Fiber(const Fiber&) = delete;
  ~Fiber();

  // Runs the body until it pauses or ends. True if it has ended.
  bool resume();

  // From inside the body.
  void pause();

 private:
  // Where a sanitizer is told to look.
  struct Side {
    ucontext_t context{};
    const void* bottom = nullptr;
    std::size_t size = 0;
    void* race_state = nullptr;
  };

  static void start();
  void swap(Side& from, Side& to);

  std::function<void()> body_;
  Mapping stack_;
  Side inside_;
  Side outside_;
  bool has_ended_ = false;
};

}  // namespace rgpu::worker
