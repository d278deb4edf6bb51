#include "client/call/objects/jit_options.hpp"

#include "client/call/call.hpp"
#include "proto/api/driver/untyped_values.hpp"

namespace rgpu::client {

CUresult JitOptions::read(const Call& call, unsigned count, const CUjit_option* names,
                          void** values) {
  if (count > kMaxJitOptions || (count != 0 && (names == nullptr || values == nullptr))) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  values_ = values;
  for (unsigned i = 0; i < count; ++i) {
    const HandleId value = address_of(values[i]);
    const JitValue kind = jit_value(names[i]);
    if (kind == JitValue::kPointer)
      return call.refuse("JIT options that name symbols are not served");
    if (names[i] == CU_JIT_INFO_LOG_BUFFER) info_.buffer = values[i];
    if (names[i] == CU_JIT_ERROR_LOG_BUFFER) error_.buffer = values[i];
    if (names[i] == CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES)
      info_.capacity = static_cast<unsigned>(value);
    if (names[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
      error_.capacity = static_cast<unsigned>(value);
    options_.push_back({names[i], kind == JitValue::kLog ? value != 0 : value});
  }
  return CUDA_SUCCESS;
}

void JitOptions::Log::take(rgpuBytes log) const {
  if (buffer != nullptr && log.size != 0)
    std::memcpy(buffer, log.data, std::min(log.size, capacity));
}

// Only what the driver changed is written, as the rest may be read-only, or gone.
void JitOptions::take(rgpuBytes results, rgpuBytes info_log, rgpuBytes error_log) {
  info_.take(info_log);
  error_.take(error_log);
  Reader changed(bytes_at(results.data, results.size));
  for (std::size_t i = 0; i < options_.size() && !changed.done(); ++i) {
    const cuuint64_t value = changed.get<rgpuJitOption>().value;
    if (jit_value(options_[i].option) == JitValue::kNumber &&
        std::exchange(options_[i].value, value) != value) {
      values_[i] = reinterpret_cast<void*>(value);
    }
  }
}

void JitOptions::take(rgpuBytes report) {
  if (report.size == 0) return;
  Reader reader(bytes_at(report.data, report.size));
  std::array<rgpuBytes, 3> parts{};
  for (rgpuBytes& part : parts) {
    const Bytes bytes = reader.take_sized();
    part = {bytes.data(), bytes.size()};
  }
  take(parts[0], parts[1], parts[2]);
}

}  // namespace rgpu::client
