// Finds the PTX in a module image.
#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "proto/driver_api.hpp"

namespace rgpu::cpu {

struct LoadError {
  CUresult code;
  std::string message;
};

// Takes text, a cubin or a fatbin, and reads nothing outside it. Throws LoadError.
std::string extract_ptx(std::span<const std::byte> image);

}  // namespace rgpu::cpu
