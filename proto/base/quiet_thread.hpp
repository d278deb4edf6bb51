// Threads that take no signal. One starts with its creator's mask.
#pragma once

#include <csignal>
#include <memory>
#include <thread>

namespace rgpu {

template <class Body>
std::thread quiet_thread(Body body) {
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  const std::unique_ptr<sigset_t, void (*)(sigset_t*)> restore(
      &previous, [](sigset_t* mask) { pthread_sigmask(SIG_SETMASK, mask, nullptr); });
  return std::thread(std::move(body));
}

}  // namespace rgpu
