#include "shim/driver/call.hpp"

#include "generated/shim_calls.hpp"
#include "proto/say.hpp"
#include "proto/stand_in/refuse.hpp"
#include "proto/text.hpp"

namespace rgpu::shim {

StreamView Call::stream(CUstream handle) const {
  using Role = StreamView::Role;
  if (!is_default_stream(name_of(handle))) {
    const Stream* found = session().find<Stream>(handle);
    if (found == nullptr) return {};
    return {session().find<Context>(found->context), &found->timeline,
            found->blocking ? Role::kBlocking : Role::kNonBlocking};
  }
  Context* current = context();
  if (current == nullptr) return {};
  if (handle != CU_STREAM_PER_THREAD) return {current, &current->legacy, Role::kLegacy};
  std::shared_ptr<Timeline>& timeline = thread_.per_thread_streams[context_];
  if (!timeline) timeline = std::make_shared<Timeline>();
  return {current, &timeline, Role::kBlocking};
}

// Each asks the driver something harmless that needs the same thing.
CUresult Call::check_context() {
  if (shortcuts() && context() != nullptr) return CUDA_SUCCESS;
  std::size_t available = 0;
  std::size_t total = 0;
  const CUresult result = remote::cuMemGetInfo_v2(*this, &available, &total);
  return result == CUDA_SUCCESS && context() == nullptr ? CUDA_ERROR_INVALID_CONTEXT : result;
}

CUresult Call::check_stream(CUstream handle) {
  if (shortcuts() && stream(handle)) return CUDA_SUCCESS;
  CUstreamCaptureStatus status{};
  const CUresult result = remote::cuStreamIsCapturing(*this, handle, &status);
  return result == CUDA_SUCCESS && !stream(handle) ? CUDA_ERROR_INVALID_CONTEXT : result;
}

bool Call::covers(CUdeviceptr address, std::size_t count, std::size_t element) const {
  const client::Range* range = session().ranges.find(address);
  if (range == nullptr) return false;
  if (range->on_host()) {
    warn_of_pinned_address();
    return false;
  }
  std::size_t size = 0;
  return range->context == context_ && address % element == 0 &&
         !__builtin_mul_overflow(count, element, &size) && range->holds(address, size);
}

bool Call::covers_rows(CUdeviceptr address, std::size_t pitch, std::size_t width,
                       std::size_t height, std::size_t element) const {
  constexpr std::size_t kLimit = INT32_MAX;  // the driver's largest pitch; nothing below overflows
  return pitch <= kLimit && height - 1 < kLimit && pitch % element == 0 &&
         width <= pitch / element &&
         covers(address, pitch / element * (height - 1) + width, element);
}

CUresult Call::refuse(std::string_view reason) const {
  return static_cast<CUresult>(rgpu::refuse(export_name(origin_), reason));
}

void Call::warn_of_pinned_address() const {
  say_once(text(export_name(origin_), " was given the address of pinned host memory, which a ",
                "remote device cannot access yet. Copy the data to device memory first"));
}

}  // namespace rgpu::shim
