// Variables that change what a library computes. The server's copy gets the program's values.
#pragma once

#include <array>
#include <cstdlib>
#include <string>

#include "proto/text.hpp"

namespace rgpu {

inline constexpr std::array kLibraryVariables{"NVIDIA_TF32_OVERRIDE",
                                              "CUBLAS_WORKSPACE_CONFIG",
                                              "CUBLAS_EMULATION_STRATEGY",
                                              "CUBLAS_EMULATE_SINGLE_PRECISION",
                                              "CUBLAS_EMULATE_DOUBLE_PRECISION",
                                              "CUDNN_CONV_WSCAP_DBG"};

// Those that this process has now, each as NAME=VALUE and a null.
inline std::string library_variables() {
  std::string variables;
  for (const char* name : kLibraryVariables) {
    if (const char* value = getenv(name)) variables += text(name, "=", value) + '\0';
  }
  return variables;
}

}  // namespace rgpu
