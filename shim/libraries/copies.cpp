// cublasSetVector, cublasGetMatrixAsync and the rest of that family, as the driver's copies.

#include "client/call/primary_context.hpp"
#include "client/memory/coherence.hpp"
#include "generated/arrays/shim_calls.hpp"
#include "generated/shim_calls.hpp"
#include "shim/libraries/forward.hpp"

namespace rgpu::shim::libraries {
namespace {

constexpr std::uint64_t kMappingError = 11;  // CUBLAS_STATUS_MAPPING_ERROR

// A vector is a matrix of one row, whose leading dimension is its increment.
struct Matrices {
  std::int64_t rows, columns, element;
  std::uint64_t source;
  std::int64_t source_step;
  std::uint64_t target;
  std::int64_t target_step;
};

Matrices matrices_of(const std::uint64_t* words, bool is_vector) {
  const auto rows = is_vector ? 1 : static_cast<std::int64_t>(*words++);
  auto number = [&](int at) { return static_cast<std::int64_t>(words[at]); };
  return {rows, number(0), number(1), words[2], number(3), words[4], number(5)};
}

std::size_t times(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) throw Failed{lib::Failure::kBadArgument};
  return product;
}

CUresult copy_whole(Call& call, const Matrices& given, bool is_upload, const CUstream* stream) {
  const std::size_t size =
      times(given.columns, static_cast<std::int64_t>(times(given.rows, given.element)));
  void* host = as_handle<void*>(is_upload ? given.source : given.target);
  if (stream != nullptr) {
    return is_upload ? by_hand::cuMemcpyHtoDAsync_v2(call, given.target, host, size, *stream)
                     : by_hand::cuMemcpyDtoHAsync_v2(call, host, given.source, size, *stream);
  }
  return is_upload ? by_hand::cuMemcpyHtoD_v2(call, given.target, host, size)
                   : by_hand::cuMemcpyDtoH_v2(call, host, given.source, size);
}

CUresult copy_columns(Call& call, const Matrices& given, bool is_upload, const CUstream* stream) {
  CUDA_MEMCPY2D copy{};
  copy.srcMemoryType = is_upload ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
  copy.dstMemoryType = is_upload ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
  copy.srcHost = as_handle<void*>(copy.srcDevice = given.source);
  copy.dstHost = as_handle<void*>(copy.dstDevice = given.target);
  copy.srcPitch = times(given.source_step, given.element);
  copy.dstPitch = times(given.target_step, given.element);
  copy.WidthInBytes = times(given.rows, given.element);
  copy.Height = given.columns;
  return stream != nullptr ? by_hand::cuMemcpy2DAsync_v2(call, &copy, *stream)
                           : by_hand::cuMemcpy2DUnaligned_v2(call, &copy);
}

}  // namespace

std::uint64_t copy(Call& call, const Request& request) {
  const std::string_view name = request.function.name;
  const Matrices given = matrices_of(request.words, name.find("Vector") != name.npos);
  if (given.rows < 0 || given.columns < 0 || given.element <= 0 || given.source_step <= 0 ||
      given.target_step <= 0) {
    throw Failed{lib::Failure::kBadArgument};
  }
  if (given.rows == 0 || given.columns == 0) return 0;
  if (call.context_id() == 0) adopt_primary_context(call, 0);

  const bool is_async = request.function.parameters().back().role == lib::Role::kStream;
  const auto stream = as_handle<CUstream>(request.words[request.function.count - 1]);
  const bool is_whole =
      given.columns == 1 || (given.source_step == given.rows && given.target_step == given.rows);
  CUresult result = (is_whole ? copy_whole : copy_columns)(
      call, given, name.starts_with("cublasSet"), is_async ? &stream : nullptr);
  if (!is_async) result = finish_blocking(call, result);
  return result == CUDA_SUCCESS ? 0 : kMappingError;
}

}  // namespace rgpu::shim::libraries
