// The driver functions that need no device, for every library that replaces libcuda.

#include <algorithm>
#include <array>
#include <cstdio>

#include "proto/api/driver/driver_api.hpp"
#include "proto/api/driver/errors.hpp"
#include "proto/api/driver/exports/refuse.hpp"
#include "proto/api/driver/exports/variants.hpp"
#include "proto/base/say.hpp"

namespace rgpu {
namespace {

constexpr int kTableVersion = 13020;

struct ByName {
  bool operator()(const Variant& a, std::string_view b) const { return a.name < b; }
  bool operator()(std::string_view a, const Variant& b) const { return a < b.name; }
};

bool is_newer_than_driver(int version) {
  int driver = 0;
  return version > kTableVersion &&
         (cuDriverGetVersion(&driver) != CUDA_SUCCESS || version > driver);
}

CUresult give_words(const char* words, const char** out) {
  if (out == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *out = words;
  return words != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace

int refuse(std::string_view call, std::string_view reason) noexcept {
  std::array<char, 512> line{};
  std::snprintf(line.data(), line.size(), "%.*s is not supported: %.*s",
                static_cast<int>(call.size()), call.data(), static_cast<int>(reason.size()),
                reason.data());
  say_once(line.data());
  return CUDA_ERROR_NOT_SUPPORTED;
}

__attribute__((weak)) bool has_started() noexcept { return true; }

int refuse_export(std::string_view call, std::string_view reason) noexcept {
  const int refusal = refuse(call, reason);
  return has_started() ? refusal : CUDA_ERROR_NOT_INITIALIZED;
}

}  // namespace rgpu

CUresult cuGetErrorName(CUresult error, const char** pStr) {
  return rgpu::give_words(rgpu::error_words(error).name, pStr);
}

CUresult cuGetErrorString(CUresult error, const char** pStr) {
  return rgpu::give_words(rgpu::error_words(error).text, pStr);
}

// The newest variant that is not above the version. A name that has per-thread variants offers
// only those to a caller who asks for them.
CUresult cuGetProcAddress_v2(const char* symbol, void** pfn, int cudaVersion, cuuint64_t flags,
                             CUdriverProcAddressQueryResult* symbolStatus) {
  constexpr cuuint64_t kPerThread = CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
  if (symbol == nullptr || pfn == nullptr || rgpu::is_newer_than_driver(cudaVersion) ||
      flags > (kPerThread | CU_GET_PROC_ADDRESS_LEGACY_STREAM)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const auto all = rgpu::variants();
  const auto [first, last] =
      std::equal_range(all.begin(), all.end(), std::string_view(symbol), rgpu::ByName{});
  const bool per_thread = (flags & kPerThread) != 0 && first != last && (last - 1)->per_thread;

  *pfn = nullptr;
  for (const rgpu::Variant& variant : std::span(first, last)) {
    if (variant.per_thread == per_thread &&
        static_cast<unsigned>(variant.version) <= static_cast<unsigned>(cudaVersion)) {
      *pfn = reinterpret_cast<void*>(variant.function);
    }
  }
  if (symbolStatus != nullptr) {
    *symbolStatus = *pfn != nullptr ? CU_GET_PROC_ADDRESS_SUCCESS
                    : first == last ? CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND
                                    : CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
  }
  return CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char* symbol, void** pfn, int cudaVersion, cuuint64_t flags) {
  void* found = nullptr;
  const CUresult result = cuGetProcAddress_v2(symbol, &found, cudaVersion, flags, nullptr);
  if (result != CUDA_SUCCESS) return result;
  if (found == nullptr) return CUDA_ERROR_NOT_FOUND;
  if (pfn == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *pfn = found;
  return CUDA_SUCCESS;
}
