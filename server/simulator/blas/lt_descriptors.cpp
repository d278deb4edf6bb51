#include "server/simulator/blas/lt_descriptors.hpp"

#include <cstring>
#include <span>

using namespace rgpu::blas;

namespace {

struct Field {
  int attribute;
  std::size_t offset;
  std::size_t size;
};

#define RGPU_FIELD(Type, attribute, member) \
  Field { CUBLASLT_##attribute, offsetof(Type, member), sizeof(Type::member) }

constexpr std::array kLayoutFields{
    RGPU_FIELD(Layout, MATRIX_LAYOUT_TYPE, type),
    RGPU_FIELD(Layout, MATRIX_LAYOUT_ORDER, order),
    RGPU_FIELD(Layout, MATRIX_LAYOUT_ROWS, rows),
    RGPU_FIELD(Layout, MATRIX_LAYOUT_COLS, columns),
    RGPU_FIELD(Layout, MATRIX_LAYOUT_LD, leading),
    RGPU_FIELD(Layout, MATRIX_LAYOUT_BATCH_COUNT, batch),
    RGPU_FIELD(Layout, MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, batch_step),
    RGPU_FIELD(Layout, MATRIX_LAYOUT_BATCH_MODE, batch_mode)};

constexpr std::array kOperationFields{
    RGPU_FIELD(Operation, MATMUL_DESC_COMPUTE_TYPE, compute),
    RGPU_FIELD(Operation, MATMUL_DESC_SCALE_TYPE, scale),
    RGPU_FIELD(Operation, MATMUL_DESC_POINTER_MODE, pointer_mode),
    RGPU_FIELD(Operation, MATMUL_DESC_TRANSA, op_a),
    RGPU_FIELD(Operation, MATMUL_DESC_TRANSB, op_b),
    RGPU_FIELD(Operation, MATMUL_DESC_EPILOGUE, epilogue),
    RGPU_FIELD(Operation, MATMUL_DESC_BIAS_POINTER, bias),
    RGPU_FIELD(Operation, MATMUL_DESC_BIAS_BATCH_STRIDE, bias_step),
    RGPU_FIELD(Operation, MATMUL_DESC_BIAS_DATA_TYPE, bias_type),
    RGPU_FIELD(Operation, MATMUL_DESC_SM_COUNT_TARGET, processors)};

constexpr std::array kPreferenceFields{
    RGPU_FIELD(Preference, MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace),
    RGPU_FIELD(Preference, MATMUL_PREF_SEARCH_MODE, search_mode),
    RGPU_FIELD(Preference, MATMUL_PREF_REDUCTION_SCHEME_MASK, reductions),
    RGPU_FIELD(Preference, MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, a_alignment),
    RGPU_FIELD(Preference, MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, b_alignment),
    RGPU_FIELD(Preference, MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, c_alignment),
    RGPU_FIELD(Preference, MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, d_alignment)};

std::span<std::byte> field_of(void* descriptor, std::span<const Field> fields, int attribute) {
  for (const Field& field : fields) {
    if (field.attribute == attribute)
      return {&described<std::byte>(descriptor) + field.offset, field.size};
  }
  throw CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t set(void* descriptor, std::span<const Field> fields, int attribute,
                   const void* value, std::size_t size) {
  return api([&] {
    const auto field = field_of(descriptor, fields, attribute);
    require(value != nullptr && size == field.size());
    std::memcpy(field.data(), value, size);
  });
}

cublasStatus_t get(void* descriptor, std::span<const Field> fields, int attribute, void* value,
                   std::size_t size, std::size_t* written) {
  return api([&] {
    const auto field = field_of(descriptor, fields, attribute);
    require(size == 0 ? written != nullptr : value != nullptr && size == field.size());
    if (size != 0) std::memcpy(value, field.data(), size);
    if (written != nullptr) *written = field.size();
  });
}

template <class T, class Opaque>
cublasStatus_t create(Opaque** descriptor, const T& value) {
  return api([&] {
    Opaque*& place = given(descriptor);
    place = reinterpret_cast<Opaque*>(new T(value));
  });
}

template <class T>
cublasStatus_t start(void* descriptor, std::size_t size, const T& value) {
  return api([&] {
    require(size >= sizeof value, CUBLAS_STATUS_ALLOC_FAILED);
    described<T>(descriptor) = value;
  });
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): Type is a type
#define RGPU_DESCRIPTOR(Name, Type)                                                            \
  cublasStatus_t cublasLt##Name##Destroy(cublasLt##Name##_t descriptor) {                      \
    return api([&] { delete reinterpret_cast<Type*>(descriptor); });                           \
  }                                                                                            \
  cublasStatus_t cublasLt##Name##SetAttribute(                                                 \
      cublasLt##Name##_t descriptor, Type##Attribute which, const void* value, size_t size) {  \
    return set(descriptor, k##Type##Fields, which, value, size);                               \
  }                                                                                            \
  cublasStatus_t cublasLt##Name##GetAttribute(cublasLt##Name##_t descriptor,                   \
                                              Type##Attribute which, void* value, size_t size, \
                                              size_t* written) {                               \
    return get(descriptor, k##Type##Fields, which, value, size, written);                      \
  }
// NOLINTEND(bugprone-macro-parentheses)

using LayoutAttribute = cublasLtMatrixLayoutAttribute_t;
using OperationAttribute = cublasLtMatmulDescAttributes_t;
using PreferenceAttribute = cublasLtMatmulPreferenceAttributes_t;

RGPU_DESCRIPTOR(MatrixLayout, Layout)
RGPU_DESCRIPTOR(MatmulDesc, Operation)
RGPU_DESCRIPTOR(MatmulPreference, Preference)

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
  return create(layout, Layout{rows, columns, leading, type});
}

cublasStatus_t cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayout_t layout, size_t size,
                                                 cudaDataType type, uint64_t rows, uint64_t columns,
                                                 int64_t leading) {
  return start(layout, size, Layout{rows, columns, leading, type});
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation,
                                        cublasComputeType_t compute, cudaDataType_t scale) {
  return create(operation, Operation{compute, scale});
}

cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDesc_t operation, size_t size,
                                               cublasComputeType_t compute, cudaDataType_t scale) {
  return start(operation, size, Operation{compute, scale});
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return create(preference, Preference());
}

cublasStatus_t cublasLtMatmulPreferenceInit_internal(cublasLtMatmulPreference_t preference,
                                                     size_t size) {
  return start(preference, size, Preference());
}
