// What the exported functions share.
#pragma once

#include "server/simulator/blas/product.hpp"

// After proto/api/driver/driver_api.hpp, which must be the first to include cuda.h.
#include <cublasLt.h>

// A cuBLASLt handle is one of these too.
struct cublasContext {
  CUstream stream = nullptr;
  cublasPointerMode_t pointer_mode = CUBLAS_POINTER_MODE_HOST;
  cublasMath_t math_mode = CUBLAS_DEFAULT_MATH;
  cublasAtomicsMode_t atomics_mode = CUBLAS_ATOMICS_NOT_ALLOWED;
  int processors = 0;
  CUdeviceptr result = 0;  // room for a number on its way to the host
};

namespace rgpu::blas {

inline void require(bool condition, cublasStatus_t status = CUBLAS_STATUS_INVALID_VALUE) {
  if (!condition) throw status;
}

template <class T>
T& given(T* pointer) {
  require(pointer != nullptr);
  return *pointer;
}

// Runs the body of an exported function.
template <class Body>
cublasStatus_t api(Body body) noexcept try {
  body();
  return CUBLAS_STATUS_SUCCESS;
} catch (cublasStatus_t status) {
  return status;
} catch (const std::exception&) {
  return CUBLAS_STATUS_ALLOC_FAILED;
}

template <class Body>
cublasStatus_t api(const void* handle, Body body) noexcept {
  return handle != nullptr ? api(body) : CUBLAS_STATUS_NOT_INITIALIZED;
}

// These throw a status.
Matrix operated(Matrix matrix, int operation);
Scalar scalar_at(const void* pointer, cudaDataType type, bool is_on_device);
void check(const Product& product);
void submit(const Product& product, CUstream stream);

}  // namespace rgpu::blas
