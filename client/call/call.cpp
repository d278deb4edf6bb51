#include "client/call/call.hpp"

#include "generated/shim_calls.hpp"
#include "proto/api/driver/exports/refuse.hpp"

namespace rgpu::client {

StreamView Call::stream(CUstream handle) const {
  using Role = StreamView::Role;
  if (!is_default_stream(id_of(handle))) {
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

Ticket Call::hold(const StreamView& stream, Holds::Cause cause) {
  if (!stream ||
      std::ranges::count(session().captures, stream.timeline->get(), &Capture::origin) != 0)
    return 0;
  holds_ = true;
  return session().holds.add(stream, cause, this);
}

void Call::note_finished(CUstream handle, std::uint64_t before) const {
  if (const StreamView view = stream(handle)) {
    Timeline& timeline = **view.timeline;
    timeline.finished = std::max(timeline.finished, before);
  }
}

// Each asks the driver something harmless that needs the same thing.
CUresult Call::check_context() {
  if (may_answer() && context() != nullptr) return CUDA_SUCCESS;
  std::size_t available = 0;
  std::size_t total = 0;
  const CUresult result = remote::cuMemGetInfo_v2(*this, &available, &total);
  return result == CUDA_SUCCESS && context() == nullptr ? CUDA_ERROR_INVALID_CONTEXT : result;
}

CUresult Call::check_stream(CUstream handle) {
  if (may_answer() && stream(handle)) return CUDA_SUCCESS;
  CUstreamCaptureStatus status{};
  CUresult result = remote::cuStreamIsCapturing(*this, handle, &status);
  // The stream is valid. Only the call itself, and not this query, invalidates the capture.
  if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) result = CUDA_SUCCESS;
  return result == CUDA_SUCCESS && !stream(handle) ? CUDA_ERROR_INVALID_CONTEXT : result;
}

bool Call::covers(CUdeviceptr address, std::size_t count, std::size_t element) const {
  auto is_usable = [this](const Range& range) {
    if (range.on_host() && !range.mirror) return false;
    if (range.context != 0) return session().are_kin(range.context, context_);
    const Context* current = context();
    return current != nullptr && range.is_writable_by(current->device);
  };
  std::size_t size = 0;
  return address % element == 0 && !__builtin_mul_overflow(count, element, &size) &&
         session().ranges.hold(address, size, is_usable);
}

// With unified addressing, a copy between any two contexts needs no peer access (cuda.h).
bool Call::can_copy(CUdeviceptr address, std::size_t size) const {
  return covers(address, size) || session().ranges.hold(address, size, [](const Range& range) {
    return range.memory == Memory::kDevice;
  });
}

bool Call::covers_rows(CUdeviceptr address, std::size_t pitch, std::size_t width,
                       std::size_t height, std::size_t element) const {
  constexpr std::size_t kLimit = INT32_MAX;  // the driver's largest pitch; nothing below overflows
  return pitch <= kLimit && height - 1 < kLimit && pitch % element == 0 &&
         width <= pitch / element &&
         covers(address, pitch / element * (height - 1) + width, element);
}

CUresult Call::refuse(std::string_view reason) const {
  return static_cast<CUresult>(rgpu::refuse(shim::export_name(origin_), reason));
}

}  // namespace rgpu::client
