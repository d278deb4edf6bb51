#include "server/simulator/device/kernels/jit_options.hpp"

#include <cstdint>
#include <cstring>

#include "proto/base/say.hpp"
#include "proto/base/text.hpp"
#include "server/simulator/device/failure.hpp"

namespace rgpu::cpu {

JitOptions::JitOptions(unsigned count, const CUjit_option* names, void** values) {
  require(count == 0 || (names != nullptr && values != nullptr));
  for (unsigned i = 0; i < count; ++i) {
    const auto name = static_cast<unsigned>(names[i]);
    const auto number = static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(values[i]));
    require(name < CU_JIT_NUM_OPTIONS);
    if (name == CU_JIT_INFO_LOG_BUFFER || name == CU_JIT_ERROR_LOG_BUFFER) {
      (name == CU_JIT_INFO_LOG_BUFFER ? info_ : errors_).buffer = static_cast<char*>(values[i]);
    } else if (name == CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES ||
               name == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES) {
      Log& log = name == CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES ? info_ : errors_;
      log.size = &values[i];
      log.capacity = number;
    } else if (name == CU_JIT_WALL_TIME) {
      wall_time_ = &values[i];
    } else if (name == CU_JIT_LOG_VERBOSE) {
      is_verbose_ = number != 0;
    }
  }
}

void JitOptions::Log::write(std::string_view words) const {
  std::size_t length = 0;
  if (buffer != nullptr && capacity != 0) {
    length = words.copy(buffer, capacity - 1);
    buffer[length] = '\0';
  }
  if (size != nullptr) *size = reinterpret_cast<void*>(length);
}

void JitOptions::report(std::string_view info, std::string_view error) const {
  info_.write(info);
  errors_.write(error);
  const float milliseconds =
      std::chrono::duration<float, std::milli>(std::chrono::steady_clock::now() - start_).count();
  if (wall_time_ != nullptr) std::memcpy(wall_time_, &milliseconds, sizeof milliseconds);
}

void JitOptions::report_success(std::string_view summary) const {
  report(is_verbose_ ? summary : "", "");
}

void JitOptions::report_failure(const LoadError& error) const {
  report("", error.message);
  if (error.code == CUDA_ERROR_NO_BINARY_FOR_GPU || errors_.buffer == nullptr) {
    say_once(text("the CPU device cannot load a module: ", error.message));
  }
  throw Failure{error.code};
}

}  // namespace rgpu::cpu
