// cuBLASLt's descriptors. Each fits the opaque struct that a caller may own.
#pragma once

#include "server/simulator/blas/handle.hpp"

namespace rgpu::blas {

struct Layout {
  std::uint64_t rows = 0;
  std::uint64_t columns = 0;
  std::int64_t leading = 0;
  cudaDataType type = CUDA_R_32F;
  std::int32_t order = CUBLASLT_ORDER_COL;
  std::int64_t batch_step = 0;
  std::int32_t batch = 1;
  std::uint32_t batch_mode = CUBLASLT_BATCH_MODE_STRIDED;
};

struct Operation {
  std::int32_t compute = 0;
  cudaDataType scale = CUDA_R_32F;
  std::int32_t pointer_mode = CUBLASLT_POINTER_MODE_HOST;
  std::int32_t op_a = CUBLAS_OP_N;
  std::int32_t op_b = CUBLAS_OP_N;
  std::uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  std::uint64_t bias = 0;
  std::int64_t bias_step = 0;
  std::int32_t bias_type = -1;  // that of the result
  std::int32_t processors = 0;
};

// There is one algorithm, so none of these matters.
struct Preference {
  std::uint64_t workspace = 0;
  std::uint32_t search_mode = 0;
  std::uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
  std::uint32_t a_alignment = 256, b_alignment = 256, c_alignment = 256, d_alignment = 256;
};

template <class T>
T& described(void* descriptor) {
  return given(static_cast<T*>(descriptor));
}

}  // namespace rgpu::blas
