// How a call that is not served fails.
#pragma once

#include <string_view>

namespace rgpu {

// Names the call and the reason on stderr, once, and returns CUDA_ERROR_NOT_SUPPORTED. The type is
// int because refusals are defined without cuda.h, whose signatures they ignore.
int refuse(std::string_view call, std::string_view reason) noexcept;

// For an export that is refused whole. Until cuInit has succeeded the result is
// CUDA_ERROR_NOT_INITIALIZED, as from NVIDIA's driver.
int refuse_export(std::string_view call, std::string_view reason) noexcept;

// True, unless the library defines it.
bool has_started() noexcept;

}  // namespace rgpu
