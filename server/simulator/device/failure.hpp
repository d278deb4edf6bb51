// How a call gives up. api() turns the exception into the call's result.
#pragma once

#include "proto/api/driver/driver_api.hpp"

namespace rgpu::cpu {

struct Failure {
  CUresult code;
};

inline void require(bool condition, CUresult code = CUDA_ERROR_INVALID_VALUE) {
  if (!condition) throw Failure{code};
}

template <class T>
T& out(T* pointer) {
  require(pointer != nullptr);
  return *pointer;
}

}  // namespace rgpu::cpu
