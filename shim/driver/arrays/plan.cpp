#include "shim/driver/arrays/plan.hpp"

#include <cstring>

#include "client/call/objects/arrays.hpp"
#include "client/memory/coherence.hpp"
#include "generated/arrays/shim_calls.hpp"
#include "generated/shim_calls.hpp"
#include "proto/api/driver/array_format.hpp"

namespace rgpu::shim {

CUresult enter_stream(Call& call, CUstream stream) {
  if (const CUresult result = call.check_stream(stream)) return result;
  call.act_in(call.stream(stream).context->id);
  return CUDA_SUCCESS;
}

// The manual does not say how compressed and video formats are copied, so only the driver judges
// their rows.
CUresult Plan::examine_array(const CopyEnd& named, End& end) {
  CUDA_ARRAY3D_DESCRIPTOR descriptor{};
  if (const CUresult result = by_hand::cuArray3DGetDescriptor_v2(call_, &descriptor, named.array()))
    return result;
  const ArrayFormat format = array_format(descriptor);
  end.element = std::max(format.bytes, 1U);
  if (format.encoding == ArrayFormat::kUnknown || format.encoding >= ArrayFormat::kBlocks)
    return CUDA_SUCCESS;
  if (!array_strides(named, copy_, descriptor)) return CUDA_ERROR_INVALID_VALUE;
  const auto* array = call_.session().find<Array>(named.place);
  if (array != nullptr &&
      (descriptor.Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING)) == 0) {
    end.context = array->context;
  }
  return CUDA_SUCCESS;
}

CUresult Plan::examine_memory(CopyEnd& named, End& end) {
  const auto strides = linear_strides(named, copy_);
  if (!strides) return CUDA_ERROR_INVALID_VALUE;
  end.strides = *strides;
  CUdeviceptr start = named.place + strides->offset;
  const bool is_known = call_.session().ranges.find(start) != nullptr;
  if (named.type != CU_MEMORYTYPE_HOST && call_.session().addresses.is_device(start)) {
    if (const CUresult result = reach(call_, start, stream_, strides->span)) return result;
  } else {
    if (named.type == CU_MEMORYTYPE_DEVICE && !is_known) return CUDA_ERROR_INVALID_VALUE;
    const auto* pointer = as_handle<const void*>(start);
    std::optional<CUdeviceptr> device;
    if (const CUresult result =
            reach_operand(call_, bytes_at(pointer, strides->span), stream_, device))
      return result;
    end.on_host = !device;
    if (!device) return check_host_range(call_, pointer, strides->span, end.pinned);
    named.place = *device - strides->offset;
  }
  const Range* range = call_.session().ranges.find(start);
  if (range != nullptr && range->holds(start, strides->span)) end.context = range->context;
  if (call_.covers(start, strides->span)) end.context = call_.context_id();
  end.mapped = range != nullptr && range->lies_on_host();
  return CUDA_SUCCESS;
}

CUresult Plan::examine(bool thoroughly) {
  const std::array ends{std::pair(&copy_.to, &to_), std::pair(&copy_.from, &from_)};
  for (const auto& [named, end] : ends) {
    if (named->type < CU_MEMORYTYPE_HOST || named->type > CU_MEMORYTYPE_UNIFIED ||
        named->place == 0)
      return CUDA_ERROR_INVALID_VALUE;
    if (const CUresult result =
            named->is_array() ? examine_array(*named, *end) : examine_memory(*named, *end))
      return result;
  }
  if (!thoroughly && to_.on_host == from_.on_host) return CUDA_SUCCESS;
  for (const auto& [named, end] : ends) {
    if (end->on_host || named->is_array() || end->context != 0) continue;
    if (const CUresult result =
            check_device_range(call_, named->place + end->strides.offset, end->strides.span))
      return result;
  }
  return CUDA_SUCCESS;
}

// Between an array and device memory, the manual asks for whole, aligned elements at both ends.
bool Plan::is_accepted(HandleId to_context, HandleId from_context) const {
  const std::size_t element = std::max<std::size_t>({to_.element, from_.element, 1});
  auto accepts = [&](const CopyEnd& named, const End& end, HandleId context) {
    if (end.on_host) return true;
    const Strides& strides = end.strides;
    return end.context != 0 && call_.session().are_kin(end.context, context) &&
           (named.is_array() ? end.element == element
                             : ((named.place + strides.offset) | strides.pitch) % element == 0);
  };
  return accepts(copy_.to, to_, to_context) && accepts(copy_.from, from_, from_context);
}

bool Plan::is_contiguous(const End& end) const {
  return end.element == 0 && end.strides.span == copy_.width * copy_.height * copy_.depth;
}

Rows Plan::rows_of(const CopyEnd& named, const End& end) const {
  const Strides& strides = end.strides;
  return {as_handle<const void*>(named.place + strides.offset),
          copy_.width,
          copy_.height,
          copy_.depth,
          strides.pitch,
          strides.slice};
}

// "Fully synchronous with respect to the host."
CUresult Plan::run_on_host() {
  if (const CUresult result = wait_for_stream(call_, stream_)) return result;
  call_.count(&Counters::bytes_copied_by_cpu, copy_.width * copy_.height * copy_.depth);
  const Unlocked unlocked(call_.lock());
  auto* to = as_handle<std::byte*>(copy_.to.place + to_.strides.offset);
  const auto* from = as_handle<const std::byte*>(copy_.from.place + from_.strides.offset);
  for (std::size_t z = 0; z < copy_.depth; ++z) {
    for (std::size_t y = 0; y < copy_.height; ++y) {
      std::memmove(to + to_.strides.row(y, z), from + from_.strides.row(y, z), copy_.width);
    }
  }
  return CUDA_SUCCESS;
}

CUresult Plan::run(Returns returns) {
  if (to_.on_host && from_.on_host) return run_on_host();
  if ((to_.on_host || to_.mapped) && (from_.on_host || from_.mapped) &&
      !is_capturing(call_, stream_)) {
    returns = Returns::kWhenDone;
  }
  const bool accepted = is_accepted(call_.context_id(), call_.context_id());
  if (!to_.on_host && !from_.on_host) {
    // The driver blocks in a copy within the host, and other threads' calls would queue behind a
    // deferred one, though it may be waiting for them.
    const Terms terms = wait_if(!accepted || (to_.mapped && from_.mapped));
    if (const CUresult result = remote::rgpuCopyRows(call_, copy_, stream_, terms)) return result;
    const bool waits = returns == Returns::kWhenDone && call_.reached_host_memory();
    return waits ? wait_for_stream(call_, stream_) : CUDA_SUCCESS;
  }
  const bool uploads = from_.on_host;
  const End& host = uploads ? from_ : to_;
  rgpuRows rows{uploads ? copy_.to : copy_.from, copy_.width, copy_.height, copy_.depth, 0};
  if (!rows.end.is_array()) rows.end.type = CU_MEMORYTYPE_DEVICE;
  const DeviceBytes device =
      is_contiguous(to_) && is_contiguous(from_)
          ? DeviceBytes(rows.end.place + (uploads ? to_ : from_).strides.offset)
          : DeviceBytes(rows, accepted);
  const Transfer transfer{rows_of(uploads ? copy_.from : copy_.to, host), device, stream_, returns,
                          host.pinned};
  return uploads ? upload(call_, transfer) : download(call_, transfer);
}

// A blocking copy holds up the other contexts too, of which the client keeps no record.
CUresult Plan::run_between(HandleId to_context, HandleId from_context, Returns returns) {
  if (to_.on_host || from_.on_host) return run(returns);
  const bool blocks = returns == Returns::kWhenDone;
  const Terms terms = wait_if(blocks || !is_accepted(to_context, from_context), Why::kDevice);
  const CUresult result = remote::rgpuCopyBetweenContexts(call_, copy_, to_context, from_context,
                                                          stream_, blocks, terms);
  return blocks ? finish_blocking(call_, result) : result;
}

}  // namespace rgpu::shim
