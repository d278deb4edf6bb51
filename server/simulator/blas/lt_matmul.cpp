// cuBLASLt's product, with the epilogues that have no second output.

#include "proto/wire/handle_kind.hpp"
#include "server/simulator/blas/lt_descriptors.hpp"

using namespace rgpu;
using namespace rgpu::blas;

namespace {

// A wave is as many results as would keep a device busy. Here the number is only nominal.
constexpr float kResultsOfWave = 128 * 128;

struct Operand {
  Operand(const Layout& layout, int op) {
    const bool by_rows = layout.order == CUBLASLT_ORDER_ROW;
    require(by_rows || layout.order == CUBLASLT_ORDER_COL, CUBLAS_STATUS_NOT_SUPPORTED);
    rows = static_cast<std::int64_t>(layout.rows);
    columns = static_cast<std::int64_t>(layout.columns);
    require(layout.leading >= (by_rows ? columns : rows));
    matrix = operated({0, layout.type, by_rows ? layout.leading : 1, by_rows ? 1 : layout.leading,
                       layout.batch_step, false, layout.batch_mode != CUBLASLT_BATCH_MODE_STRIDED},
                      op);
    if (op != CUBLAS_OP_N) std::swap(rows, columns);
  }

  Matrix matrix;
  std::int64_t rows;
  std::int64_t columns;
};

Product product_of(const Operation& operation, void* a_layout, void* b_layout, void* c_layout,
                   void* d_layout) {
  const auto& result = described<Layout>(d_layout);
  const Operand a(described<Layout>(a_layout), operation.op_a);
  const Operand b(described<Layout>(b_layout), operation.op_b);
  const Operand c(c_layout != nullptr ? described<Layout>(c_layout) : result, CUBLAS_OP_N);
  const Operand d(result, CUBLAS_OP_N);
  require(a.columns == b.rows && a.rows == d.rows && b.columns == d.columns && c.rows == d.rows &&
          c.columns == d.columns);
  Product product{d.rows,   d.columns, a.columns, result.batch,
                  a.matrix, b.matrix,  c.matrix,  d.matrix};
  product.scale = operation.scale;

  const std::uint32_t activation = operation.epilogue & ~std::uint32_t{CUBLASLT_EPILOGUE_BIAS};
  product.activation = activation == CUBLASLT_EPILOGUE_RELU   ? Activation::kRelu
                       : activation == CUBLASLT_EPILOGUE_GELU ? Activation::kGelu
                                                              : Activation::kNone;
  require((product.activation != Activation::kNone || activation <= CUBLASLT_EPILOGUE_DEFAULT) &&
              static_cast<unsigned>(operation.pointer_mode) <= CUBLASLT_POINTER_MODE_DEVICE,
          CUBLAS_STATUS_NOT_SUPPORTED);
  if (activation != operation.epilogue) {
    const bool is_own = operation.bias_type >= 0;
    product.bias = {operation.bias,
                    is_own ? static_cast<cudaDataType>(operation.bias_type) : result.type, 1, 0,
                    operation.bias_step};
  }
  check(product);
  return product;
}

}  // namespace

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle,
                                              cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t* results,
                                              int* count) {
  return api(handle, [&] {
    require(preference != nullptr && wanted > 0 && count != nullptr);
    const Product product = product_of(described<Operation>(operation), a, b, c, d);
    given(results) = {};
    results->wavesCount = static_cast<float>(product.m) * static_cast<float>(product.n) *
                          static_cast<float>(product.batch) / kResultsOfWave;
    *count = 1;
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t descriptor,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* /*algo*/,
                              void* /*workspace*/, size_t /*workspace_size*/, cudaStream_t stream) {
  return api(handle, [&] {
    const auto& operation = described<Operation>(descriptor);
    Product product = product_of(operation, a_layout, b_layout, c_layout, d_layout);
    require((operation.epilogue & CUBLASLT_EPILOGUE_BIAS) == 0 || operation.bias != 0);
    product.a.address = address_of(a);
    product.b.address = address_of(b);
    product.c.address = address_of(c);
    product.d.address = address_of(d);
    const bool is_on_device = operation.pointer_mode == CUBLASLT_POINTER_MODE_DEVICE;
    product.alpha = scalar_at(alpha, product.scale, is_on_device);
    product.beta = scalar_at(beta, product.scale, is_on_device);
    submit(product, stream);
  });
}
