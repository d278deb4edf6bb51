// cuBLAS's products: of matrices, of a matrix and a vector, and of two vectors.

#include "proto/api/libraries/values.hpp"
#include "proto/wire/handle_kind.hpp"
#include "server/simulator/blas/handle.hpp"

using namespace rgpu;
using namespace rgpu::blas;

namespace {

// A matrix by columns, or a batch of them.
Matrix dense(const void* address, cudaDataType type, int leading, long long stride = 0) {
  return {address_of(address), type, 1, leading, stride};
}

Matrix listed(const void* addresses, cudaDataType type, int leading) {
  return {.address = address_of(addresses), .type = type, .column_step = leading, .is_list = true};
}

// With a negative increment it starts at its far end.
Matrix vector(const void* address, cudaDataType type, std::int64_t length, int increment) {
  const std::int64_t start = increment < 0 && length > 0 ? (1 - length) * increment : 0;
  return {address_of(address) + start * lib::size_of(type), type, increment};
}

// Before CUDA 11 the compute type was a data type.
cudaDataType scale_of(cublasComputeType_t compute, cudaDataType result) {
  const bool is_complex = lib::parts_of(result) == 2;
  switch (compute) {
    case CUBLAS_COMPUTE_16F:
    case CUBLAS_COMPUTE_16F_PEDANTIC:
      return CUDA_R_16F;
    case CUBLAS_COMPUTE_32I:
    case CUBLAS_COMPUTE_32I_PEDANTIC:
      return CUDA_R_32I;
    case CUBLAS_COMPUTE_64F:
    case CUBLAS_COMPUTE_64F_PEDANTIC:
    case CUBLAS_COMPUTE_64F_EMULATED_FIXEDPOINT:
      return is_complex ? CUDA_C_64F : CUDA_R_64F;
    default:
      if (compute < CUBLAS_COMPUTE_16F) return static_cast<cudaDataType>(compute);
      return is_complex ? CUDA_C_32F : CUDA_R_32F;
  }
}

void submit_scaled(cublasHandle_t handle, Product product, const void* alpha, const void* beta) {
  const bool is_on_device = handle->pointer_mode == CUBLAS_POINTER_MODE_DEVICE;
  product.d = product.c;
  product.alpha = scalar_at(alpha, product.scale, is_on_device);
  product.beta = scalar_at(beta, product.scale, is_on_device);
  submit(product, handle->stream);
}

cublasStatus_t gemm(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m,
                    int n, int k, const void* alpha, Matrix a, Matrix b, const void* beta, Matrix c,
                    cudaDataType scale, int batch = 1) {
  return api(handle, [&] {
    require(a.column_step >= std::max(1, op_a == CUBLAS_OP_N ? m : k) &&
            b.column_step >= std::max(1, op_b == CUBLAS_OP_N ? k : n) &&
            c.column_step >= std::max(1, m));
    submit_scaled(handle, {m, n, k, batch, operated(a, op_a), operated(b, op_b), c, {}, {}, scale},
                  alpha, beta);
  });
}

cublasStatus_t gemv(cublasHandle_t handle, cublasOperation_t op, int m, int n, const void* alpha,
                    Matrix a, const void* x, int x_step, const void* beta, void* y, int y_step) {
  return api(handle, [&] {
    require(m >= 0 && n >= 0 && a.column_step >= std::max(1, m) && x_step != 0 && y_step != 0);
    if (op != CUBLAS_OP_N) std::swap(m, n);
    submit_scaled(handle,
                  {m,
                   n != 0 ? 1 : 0,
                   n,
                   1,
                   operated(a, op),
                   vector(x, a.type, n, x_step),
                   vector(y, a.type, m, y_step),
                   {},
                   {},
                   a.type},
                  alpha, beta);
  });
}

cublasStatus_t dot(cublasHandle_t handle, cublasOperation_t op, int n, Matrix x, Matrix y,
                   void* result, cudaDataType type) {
  return api(handle, [&] {
    require(result != nullptr);
    const bool is_on_host = handle->pointer_mode == CUBLAS_POINTER_MODE_HOST;
    const bool is_wide = lib::size_of(type) == 8 * lib::parts_of(type);
    const Matrix sum{is_on_host ? handle->result : address_of(result), type};
    Product product{1, 1, std::max(n, 0), 1, operated(x, op), y, sum, sum};
    product.scale = scale_of(is_wide ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F, type);
    const std::array<float, 2> narrow_one{1, 0};
    const std::array<double, 2> wide_one{1, 0};
    product.alpha = scalar_at(is_wide ? static_cast<const void*>(&wide_one) : &narrow_one,
                              product.scale, false);
    submit(product, handle->stream);
    if (!is_on_host) return;
    require(cuMemcpyDtoHAsync_v2(result, sum.address, lib::size_of(type), handle->stream) ==
                    CUDA_SUCCESS &&
                cuStreamSynchronize(handle->stream) == CUDA_SUCCESS,
            CUBLAS_STATUS_EXECUTION_FAILED);
  });
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): T is a type
#define RGPU_GEMM_START(T)                                                                    \
  cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n, int k, \
      const T *alpha

#define RGPU_GEMMS(letter, suffix, T, type)                                                        \
  cublasStatus_t cublas##letter##gemm##suffix(RGPU_GEMM_START(T), const T* a, int lda, const T* b, \
                                              int ldb, const T* beta, T* c, int ldc) {             \
    return gemm(handle, op_a, op_b, m, n, k, alpha, dense(a, type, lda), dense(b, type, ldb),      \
                beta, dense(c, type, ldc), type);                                                  \
  }                                                                                                \
  cublasStatus_t cublas##letter##gemmBatched(RGPU_GEMM_START(T), const T* const* a, int lda,       \
                                             const T* const* b, int ldb, const T* beta,            \
                                             T* const* c, int ldc, int batch) {                    \
    return gemm(handle, op_a, op_b, m, n, k, alpha, listed(a, type, lda), listed(b, type, ldb),    \
                beta, listed(c, type, ldc), type, batch);                                          \
  }                                                                                                \
  cublasStatus_t cublas##letter##gemmStridedBatched(                                               \
      RGPU_GEMM_START(T), const T* a, int lda, long long a_step, const T* b, int ldb,              \
      long long b_step, const T* beta, T* c, int ldc, long long c_step, int batch) {               \
    return gemm(handle, op_a, op_b, m, n, k, alpha, dense(a, type, lda, a_step),                   \
                dense(b, type, ldb, b_step), beta, dense(c, type, ldc, c_step), type, batch);      \
  }

#define RGPU_DOT(name, op, T, type)                                                           \
  cublasStatus_t name(cublasHandle_t handle, int n, const T* x, int x_step, const T* y,       \
                      int y_step, T* result) {                                                \
    return dot(handle, op, n, vector(x, type, n, x_step), vector(y, type, n, y_step), result, \
               type);                                                                         \
  }

#define RGPU_PRODUCTS(letter, dot_name, T, type)                                                 \
  RGPU_GEMMS(letter, _v2, T, type)                                                               \
  RGPU_DOT(cublas##letter##dot_name##_v2, CUBLAS_OP_T, T, type)                                  \
  cublasStatus_t cublas##letter##gemv_v2(cublasHandle_t handle, cublasOperation_t op, int m,     \
                                         int n, const T* alpha, const T* a, int lda, const T* x, \
                                         int x_step, const T* beta, T* y, int y_step) {          \
    return gemv(handle, op, m, n, alpha, dense(a, type, lda), x, x_step, beta, y, y_step);       \
  }
// NOLINTEND(bugprone-macro-parentheses)

RGPU_PRODUCTS(S, dot, float, CUDA_R_32F)
RGPU_PRODUCTS(D, dot, double, CUDA_R_64F)
RGPU_PRODUCTS(C, dotu, cuComplex, CUDA_C_32F)
RGPU_PRODUCTS(Z, dotu, cuDoubleComplex, CUDA_C_64F)
RGPU_DOT(cublasCdotc_v2, CUBLAS_OP_C, cuComplex, CUDA_C_32F)
RGPU_DOT(cublasZdotc_v2, CUBLAS_OP_C, cuDoubleComplex, CUDA_C_64F)
RGPU_GEMMS(H, , __half, CUDA_R_16F)

cublasStatus_t cublasDotEx(cublasHandle_t handle, int n, const void* x, cudaDataType x_type,
                           int x_step, const void* y, cudaDataType y_type, int y_step, void* result,
                           cudaDataType type, cudaDataType /*execution*/) {
  return dot(handle, CUBLAS_OP_T, n, vector(x, x_type, n, x_step), vector(y, y_type, n, y_step),
             result, type);
}

cublasStatus_t cublasSgemmEx(RGPU_GEMM_START(float), const void* a, cudaDataType a_type, int lda,
                             const void* b, cudaDataType b_type, int ldb, const float* beta,
                             void* c, cudaDataType c_type, int ldc) {
  return gemm(handle, op_a, op_b, m, n, k, alpha, dense(a, a_type, lda), dense(b, b_type, ldb),
              beta, dense(c, c_type, ldc), CUDA_R_32F);
}

cublasStatus_t cublasGemmEx(RGPU_GEMM_START(void), const void* a, cudaDataType a_type, int lda,
                            const void* b, cudaDataType b_type, int ldb, const void* beta, void* c,
                            cudaDataType c_type, int ldc, cublasComputeType_t compute,
                            cublasGemmAlgo_t /*algorithm*/) {
  return gemm(handle, op_a, op_b, m, n, k, alpha, dense(a, a_type, lda), dense(b, b_type, ldb),
              beta, dense(c, c_type, ldc), scale_of(compute, c_type));
}

cublasStatus_t cublasGemmBatchedEx(RGPU_GEMM_START(void), const void* const* a, cudaDataType a_type,
                                   int lda, const void* const* b, cudaDataType b_type, int ldb,
                                   const void* beta, void* const* c, cudaDataType c_type, int ldc,
                                   int batch, cublasComputeType_t compute,
                                   cublasGemmAlgo_t /*algorithm*/) {
  return gemm(handle, op_a, op_b, m, n, k, alpha, listed(a, a_type, lda), listed(b, b_type, ldb),
              beta, listed(c, c_type, ldc), scale_of(compute, c_type), batch);
}

cublasStatus_t cublasGemmStridedBatchedEx(RGPU_GEMM_START(void), const void* a, cudaDataType a_type,
                                          int lda, long long a_step, const void* b,
                                          cudaDataType b_type, int ldb, long long b_step,
                                          const void* beta, void* c, cudaDataType c_type, int ldc,
                                          long long c_step, int batch, cublasComputeType_t compute,
                                          cublasGemmAlgo_t /*algorithm*/) {
  return gemm(handle, op_a, op_b, m, n, k, alpha, dense(a, a_type, lda, a_step),
              dense(b, b_type, ldb, b_step), beta, dense(c, c_type, ldc, c_step),
              scale_of(compute, c_type), batch);
}
