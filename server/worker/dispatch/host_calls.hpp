// Holds a stream while the client does something at that place in it.
#pragma once

#include <condition_variable>
#include <functional>
#include <unordered_map>
#include <vector>

#include "server/worker/driver.hpp"
#include "server/worker/link/link.hpp"

namespace rgpu::worker {

class HostCalls {
 public:
  // `settle` runs before the client is called.
  HostCalls(Link& link, std::function<void()> settle) : link_(link), settle_(std::move(settle)) {}

  // How a late upload gets its bytes.
  using Pieces = std::vector<std::span<std::byte>>;
  struct Filling {
    Pieces pieces{};                     // where the client's LateBytes go, kMaxBulk to each
    std::function<void()> afterwards{};  // runs once the client has answered
  };

  CUresult enqueue(const Driver& driver, CUstream stream, std::uint64_t ticket,
                   rgpuHostCallKind kind, Filling filling);

  // Runs a function that the client keeps, and returns when it has. Makes no CUDA call.
  void call_client(std::uint64_t ticket, int status = CUDA_SUCCESS);

  // For the thread that reads the side channel.
  std::span<std::byte> destination(const Piece& piece, std::size_t size);
  void finish(std::uint64_t ticket);

 private:
  struct Call {
    HostCalls* owner = nullptr;
    std::uint64_t ticket = 0;
    Filling filling;
    bool started = false;
    bool finished = false;
  };

  // Runs on a thread of the driver's, where CUDA may not be called.
  static void hold(void* call, int status);
  Call& started(std::uint64_t ticket);

  Link& link_;
  std::function<void()> settle_;
  std::mutex mutex_;
  std::condition_variable finished_;
  std::unordered_map<std::uint64_t, Call> calls_;
};

}  // namespace rgpu::worker
