// Handles and their settings, and the way to the CPU device.

#include "server/simulator/blas/handle.hpp"

#include <memory>

#include "proto/api/libraries/interface.hpp"
#include "proto/base/text.hpp"
#include "proto/wire/handle_kind.hpp"
#include "server/simulator/device/quirks.hpp"

namespace rgpu::blas {
namespace {

CUkernel load_kernel() {
  CUuuid id{};
  cpu::kNativeTable.copy(id.bytes, sizeof id.bytes);
  const void* table = nullptr;
  if (!load_openblas() || cuGetExportTable(&table, &id) != CUDA_SUCCESS) return nullptr;
  static_cast<const cpu::NativeTable*>(table)->define(multiply);

  const std::string name(cpu::kNativeKernel);
  const std::string source =
      text(".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry ", name,
           "(.param .align 8 .b8 product[", sizeof(Product), "]) { ret; }\n");
  CUlibrary library = nullptr;
  CUkernel kernel = nullptr;
  cuLibraryLoadData(&library, source.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0);
  cuLibraryGetKernel(&kernel, library, name.c_str());
  return kernel;
}

// In the current context, which as with NVIDIA's runtime is the first device's if there is none.
CUfunction function() {
  static CUkernel kernel = load_kernel();
  CUcontext context = nullptr;
  CUfunction found = nullptr;
  if (cuCtxGetCurrent(&context) == CUDA_SUCCESS && context == nullptr &&
      cuDevicePrimaryCtxRetain(&context, 0) == CUDA_SUCCESS) {
    cuCtxSetCurrent(context);
  }
  require(kernel != nullptr && cuKernelGetFunction(&found, kernel) == CUDA_SUCCESS,
          CUBLAS_STATUS_NOT_INITIALIZED);
  return found;
}

template <class T>
cublasStatus_t get(cublasHandle_t handle, T cublasContext::*setting, T* value) {
  return api(handle, [&] { given(value) = handle->*setting; });
}

template <class T>
cublasStatus_t set(cublasHandle_t handle, T cublasContext::*setting, T value, bool is_valid) {
  return api(handle, [&] {
    require(is_valid);
    handle->*setting = value;
  });
}

}  // namespace

Matrix operated(Matrix matrix, int operation) {
  require(operation >= CUBLAS_OP_N && operation <= CUBLAS_OP_C);
  if (operation != CUBLAS_OP_N) std::swap(matrix.row_step, matrix.column_step);
  matrix.is_conjugate = operation == CUBLAS_OP_C;
  return matrix;
}

Scalar scalar_at(const void* pointer, cudaDataType type, bool is_on_device) {
  require(pointer != nullptr);
  if (is_on_device) return {address_of(pointer)};
  Scalar scalar;
  std::memcpy(scalar.value.data(), pointer, lib::size_of(type));
  return scalar;
}

void check(const Product& product) {
  for (const std::int64_t extent : {product.m, product.n, product.k, product.batch}) {
    require(extent >= 0);
    require(extent <= INT32_MAX, CUBLAS_STATUS_NOT_SUPPORTED);
  }
  for (const cudaDataType type : {product.a.type, product.b.type, product.c.type, product.d.type}) {
    require(is_supported(type) && lib::parts_of(type) == lib::parts_of(product.scale),
            CUBLAS_STATUS_NOT_SUPPORTED);
  }
  require(product.a.type == product.b.type && is_supported(product.scale) &&
              is_supported(product.bias.type),
          CUBLAS_STATUS_NOT_SUPPORTED);
}

void submit(const Product& product, CUstream stream) {
  check(product);
  if (product.m == 0 || product.n == 0 || product.batch == 0) return;
  void* parameter = const_cast<Product*>(&product);
  const CUresult result =
      cuLaunchKernel(function(), 1, 1, 1, 1, 1, 1, 0, stream, &parameter, nullptr);
  require(result == CUDA_SUCCESS, CUBLAS_STATUS_EXECUTION_FAILED);
}

}  // namespace rgpu::blas

using namespace rgpu::blas;

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  return api([&] {
    require(handle != nullptr);
    function();
    auto made = std::make_unique<cublasContext>();
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    cuThreadExchangeStreamCaptureMode(&mode);
    const CUresult result = cuMemAlloc_v2(&made->result, has(rgpu::cpu::Quirk::kOverheads)
                                                             ? rgpu::cpu::kLibraryHandleBytes
                                                             : sizeof(Scalar::value));
    cuThreadExchangeStreamCaptureMode(&mode);
    require(result == CUDA_SUCCESS, CUBLAS_STATUS_ALLOC_FAILED);
    *handle = made.release();
  });
}

cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
  return api(handle, [&] { cuMemFree_v2(std::unique_ptr<cublasContext>(handle)->result); });
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return cublasCreate_v2(reinterpret_cast<cublasHandle_t*>(handle));
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  return cublasDestroy_v2(reinterpret_cast<cublasHandle_t>(handle));
}

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void* workspace, size_t /*size*/) {
  return api(handle, [&] { require(rgpu::address_of(workspace) % 256 == 0); });
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) {
  return set(handle, &cublasContext::stream, stream, true);
}

cublasStatus_t cublasGetStream_v2(cublasHandle_t handle, cudaStream_t* stream) {
  return get(handle, &cublasContext::stream, stream);
}

cublasStatus_t cublasSetPointerMode_v2(cublasHandle_t handle, cublasPointerMode_t mode) {
  return set(handle, &cublasContext::pointer_mode, mode, static_cast<unsigned>(mode) <= 1);
}

cublasStatus_t cublasGetPointerMode_v2(cublasHandle_t handle, cublasPointerMode_t* mode) {
  return get(handle, &cublasContext::pointer_mode, mode);
}

// No mode lowers the precision here.
cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  return set(handle, &cublasContext::math_mode, mode,
             static_cast<unsigned>(mode) < 2 * CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
}

cublasStatus_t cublasGetMathMode(cublasHandle_t handle, cublasMath_t* mode) {
  return get(handle, &cublasContext::math_mode, mode);
}

cublasStatus_t cublasSetAtomicsMode(cublasHandle_t handle, cublasAtomicsMode_t mode) {
  return set(handle, &cublasContext::atomics_mode, mode, static_cast<unsigned>(mode) <= 1);
}

cublasStatus_t cublasGetAtomicsMode(cublasHandle_t handle, cublasAtomicsMode_t* mode) {
  return get(handle, &cublasContext::atomics_mode, mode);
}

cublasStatus_t cublasSetSmCountTarget(cublasHandle_t handle, int count) {
  return set(handle, &cublasContext::processors, count, count >= 0);
}

cublasStatus_t cublasGetSmCountTarget(cublasHandle_t handle, int* count) {
  return get(handle, &cublasContext::processors, count);
}

const char* cublasGetStatusName(cublasStatus_t status) {
  return rgpu::lib::libraries().front().name_of(status);
}
const char* cublasGetStatusString(cublasStatus_t status) { return cublasGetStatusName(status); }
const char* cublasLtGetStatusName(cublasStatus_t status) { return cublasGetStatusName(status); }
const char* cublasLtGetStatusString(cublasStatus_t status) { return cublasGetStatusName(status); }
