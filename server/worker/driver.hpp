// The driver library that the worker runs calls on: NVIDIA's, the CPU device or any other.
#pragma once

#include <string>

#include "generated/driver_functions.hpp"
#include "proto/api/driver/tables/driver.h"

namespace rgpu::worker {

// Has every function of cuda.h. One that the library lacks returns CUDA_ERROR_NOT_SUPPORTED.
struct Driver {
  // With no function yet.
  Driver() = default;

  // Throws std::runtime_error if the library cannot be loaded.
  explicit Driver(const std::string& path);

  // NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a member's name
#define RGPU_DECLARE(name) decltype(&::name) name = nullptr;
  RGPU_DRIVER_FUNCTIONS(RGPU_DECLARE)
#undef RGPU_DECLARE
};

}  // namespace rgpu::worker
