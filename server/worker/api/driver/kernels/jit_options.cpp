#include "server/worker/api/driver/kernels/jit_options.hpp"

#include "proto/api/driver/untyped_values.hpp"
#include "server/worker/dispatch/request.hpp"

namespace rgpu::worker {

JitOptions::JitOptions(rgpuBytes encoded, std::size_t longest_log) {
  for (const auto& [option, value] :
       elements_of<rgpuJitOption>(bytes_at(encoded.data, encoded.size))) {
    const JitValue kind = jit_value(option);
    if ((kind != JitValue::kNumber && kind != JitValue::kLog) || names_.size() == kMaxJitOptions) {
      throw Rejection{CUDA_ERROR_INVALID_VALUE};
    }
    names_.push_back(static_cast<CUjit_option>(option));
    values_.push_back(reinterpret_cast<void*>(value));
  }
  attach(CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, longest_log, info_log_);
  attach(CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, longest_log, error_log_);
}

// However often an option is repeated, no size exceeds the buffer.
void JitOptions::attach(CUjit_option buffer_option, CUjit_option size_option, std::size_t longest,
                        std::vector<char>& log) {
  for (std::size_t i = 0; i < names_.size(); ++i) {
    if (names_[i] == size_option) {
      const std::size_t size = static_cast<unsigned>(address_of(values_[i]));
      values_[i] = reinterpret_cast<void*>(std::min(size, longest));
    } else if (names_[i] == buffer_option && values_[i] != nullptr) {
      log.resize(longest + 1);
      values_[i] = log.data();
    }
  }
}

void JitOptions::report(Buffer& out) const {
  out.put<std::uint32_t>(names_.size() * sizeof(rgpuJitOption));
  for (std::size_t i = 0; i < names_.size(); ++i) {
    const bool number = jit_value(names_[i]) == JitValue::kNumber;
    out.put(rgpuJitOption{names_[i], number ? address_of(values_[i]) : 0});
  }
  for (const std::vector<char>* log : {&info_log_, &error_log_}) {
    out.put_sized(log->empty() ? Bytes() : bytes_at(log->data(), std::strlen(log->data()) + 1));
  }
}

}  // namespace rgpu::worker
