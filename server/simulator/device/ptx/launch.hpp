// Runs a kernel on the calling thread.
#pragma once

#include <functional>
#include <memory>

#include "proto/api/driver/driver_api.hpp"
#include "server/simulator/device/ptx/program.hpp"

namespace rgpu::cpu::ptx {

struct Texture;

struct Launch {
  std::shared_ptr<const Program> program;
  const Function* kernel = nullptr;
  Dim3 grid{};
  Dim3 block{};
  std::uint32_t dynamic_shared_bytes = 0;
  std::vector<std::byte> parameters;
  bool is_cooperative = false;  // all blocks are alive at once

  // The memory around a global address, or null.
  std::function<std::shared_ptr<const Storage>(std::uint64_t address)> find_memory;
  // The texture or surface behind a handle, or null.
  std::function<std::shared_ptr<const Texture>(std::uint64_t handle)> find_texture;
  std::function<bool()> is_cancelled;
  // The context's heap: 0 when it is full, and false for an address that it did not give.
  std::function<std::uint64_t(std::uint64_t size)> allocate;
  std::function<bool(std::uint64_t address)> release;
};

struct Fault {
  CUresult code;
  std::string message;
};

// Throws Fault.
void run(const Launch& launch);

// What %globaltimer reads: nanoseconds since 1970, never going back.
std::uint64_t global_time();

}  // namespace rgpu::cpu::ptx
