// Finds the PTX in a module image.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "proto/api/driver/driver_api.hpp"

namespace rgpu::cpu {

struct LoadError {
  CUresult code;
  std::string message;
};

// Takes text, a cubin or a fatbin, and reads nothing outside it. Throws LoadError.
std::string extract_ptx(std::span<const std::byte> image);

// The PTX of each fatbin in an object file of the host, or in all the members of an archive.
std::vector<std::string> extract_from_object(std::span<const std::byte> object);
std::vector<std::string> extract_from_archive(std::span<const std::byte> archive);

}  // namespace rgpu::cpu
