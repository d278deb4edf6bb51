// Variables that NVIDIA's driver and libraries read. The worker gets the program's values.
#pragma once

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string>

#include "proto/base/settings.hpp"
#include "proto/base/text.hpp"

namespace rgpu {

inline constexpr const char* kLaunchBlockingVariable = "CUDA_LAUNCH_BLOCKING";

// None of these names a file, or keeps the GPU from others.
inline constexpr std::array kForwardedVariables{kLaunchBlockingVariable,
                                                "CUDA_MODULE_LOADING",
                                                "CUDA_MODULE_DATA_LOADING",
                                                "CUDA_BINARY_LOADER_THREAD_COUNT",
                                                "CUDA_DEVICE_MAX_CONNECTIONS",
                                                "CUDA_DEVICE_MAX_COPY_CONNECTIONS",
                                                "CUDA_SCALE_LAUNCH_QUEUES",
                                                "CUDA_GRAPHS_USE_NODE_PRIORITY",
                                                "CUDA_MANAGED_FORCE_DEVICE_ALLOC",
                                                "CUDA_CACHE_DISABLE",
                                                "CUDA_FORCE_PTX_JIT",
                                                "CUDA_FORCE_JIT",
                                                "CUDA_DISABLE_PTX_JIT",
                                                "CUDA_DISABLE_JIT",
                                                "CUDA_FORCE_PRELOAD_LIBRARIES",
                                                "NVIDIA_TF32_OVERRIDE",
                                                "CUBLAS_WORKSPACE_CONFIG",
                                                "CUBLAS_EMULATION_STRATEGY",
                                                "CUBLAS_EMULATE_SINGLE_PRECISION",
                                                "CUBLAS_EMULATE_DOUBLE_PRECISION",
                                                "CUDNN_CONV_WSCAP_DBG",
                                                "CUBLAS_LOGINFO_DBG",
                                                "CUBLASLT_LOG_LEVEL",
                                                "CUBLASLT_LOG_MASK",
                                                "CUDNN_LOGLEVEL_DBG",
                                                "CUSOLVERDN_LOG_LEVEL",
                                                "CUSOLVERDN_LOG_MASK",
                                                "CUSPARSE_LOG_LEVEL",
                                                "CUSPARSE_LOG_MASK"};

// These are forwarded only if they name a standard stream, since a file would be the server's.
inline constexpr std::array kLogDestinations{"CUDA_LOG_FILE", "CUBLAS_LOGDEST_DBG",
                                             "CUDNN_LOGDEST_DBG"};

// `variable` is NAME=VALUE.
inline bool is_forwarded(std::string_view variable) {
  const auto has = [name = variable.substr(0, variable.find('='))](const auto& names) {
    return std::ranges::find(names, name) != names.end();
  };
  const std::string_view value = variable.substr(variable.find('=') + 1);
  return has(kForwardedVariables) ||
         (has(kLogDestinations) && (value == "stdout" || value == "stderr"));
}

// Those that this process has now, each as NAME=VALUE and a null.
inline std::string forwarded_variables() {
  std::string variables;
  const auto add = [&](const char* name) {
    const char* value = getenv(name);
    if (value != nullptr && is_forwarded(text(name, "=", value)))
      variables += text(name, "=", value) + '\0';
  };
  std::ranges::for_each(kForwardedVariables, add);
  std::ranges::for_each(kLogDestinations, add);
  return variables;
}

inline bool is_switched_on(const char* variable) {
  const std::string_view value = setting(variable);
  return !value.empty() && value != "0";
}

}  // namespace rgpu
