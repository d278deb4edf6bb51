// The settings behind cuCoredump*. Neither the shim nor the CPU device ever writes a core dump, so
// they keep every setting but those that would turn dumps on.
#pragma once

#include <unistd.h>

#include <array>
#include <cstring>
#include <map>
#include <string>

#include "proto/api/driver/driver_api.hpp"
#include "proto/base/text.hpp"

namespace rgpu {

class CoreDumpSettings {
 public:
  // In place of a context's id.
  static constexpr std::uint64_t kGlobal = 0;

  CUresult get(std::uint64_t context, CUcoredumpSettings which, void* value,
               std::size_t* size) const {
    if (size == nullptr || capacity(which) == 0) return CUDA_ERROR_INVALID_VALUE;
    if (value == nullptr) return give_capacity(which, size);
    const std::string bytes = current(context, which);
    if (*size < bytes.size()) return CUDA_ERROR_INVALID_VALUE;
    *size = bytes.copy(static_cast<char*>(value), bytes.size());
    return CUDA_SUCCESS;
  }

  // Returns CUDA_ERROR_NOT_SUPPORTED for a setting that turns dumps on.
  CUresult set(std::uint64_t context, CUcoredumpSettings which, const void* value,
               std::size_t* size) {
    if (size == nullptr || capacity(which) == 0) return CUDA_ERROR_INVALID_VALUE;
    if (value == nullptr) return give_capacity(which, size);
    if (context != kGlobal &&
        (which == CU_COREDUMP_ENABLE_USER_TRIGGER || which == CU_COREDUMP_PIPE)) {
      return CUDA_ERROR_INVALID_VALUE;
    }
    const char* start = static_cast<const char*>(value);
    const bool is_text = capacity(which) == kTextBytes;
    if (!is_text && *size < capacity(which)) return CUDA_ERROR_INVALID_VALUE;
    const std::string bytes = is_text ? std::string(start, strnlen(start, *size)) + '\0'
                                      : std::string(start, capacity(which));
    if (bytes.size() > kTextBytes) return CUDA_ERROR_INVALID_VALUE;
    if ((which == CU_COREDUMP_ENABLE_ON_EXCEPTION || which == CU_COREDUMP_ENABLE_USER_TRIGGER) &&
        bytes[0] != 0) {
      return CUDA_ERROR_NOT_SUPPORTED;
    }
    values_[{context, which}] = bytes;
    return CUDA_SUCCESS;
  }

 private:
  static constexpr std::size_t kTextBytes = 1024;

  static std::size_t capacity(CUcoredumpSettings which) {
    if (which == CU_COREDUMP_FILE || which == CU_COREDUMP_PIPE) return kTextBytes;
    if (which == CU_COREDUMP_GENERATION_FLAGS) return sizeof(int);
    return which > 0 && which < CU_COREDUMP_FILE ? sizeof(bool) : 0;
  }

  static CUresult give_capacity(CUcoredumpSettings which, std::size_t* size) {
    *size = capacity(which);
    return CUDA_SUCCESS;
  }

  std::string current(std::uint64_t context, CUcoredumpSettings which) const {
    for (const std::uint64_t scope : {context, kGlobal}) {
      if (const auto found = values_.find({scope, which}); found != values_.end()) {
        return found->second;
      }
    }
    if (capacity(which) != kTextBytes) {
      std::string bytes(capacity(which), which == CU_COREDUMP_TRIGGER_HOST ? 1 : 0);
      return bytes;
    }
    std::array<char, 256> host{};
    gethostname(host.data(), host.size() - 1);
    return text(which == CU_COREDUMP_FILE ? "core" : "corepipe", ".cuda.", host.data(), ".",
                getpid()) +
           '\0';
  }

  std::map<std::pair<std::uint64_t, CUcoredumpSettings>, std::string> values_;
};

}  // namespace rgpu
