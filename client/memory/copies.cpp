#include "client/memory/copies.hpp"

#include "client/call/waits/idle.hpp"
#include "client/memory/coherence.hpp"
#include "generated/mirrors/shim_calls.hpp"

namespace rgpu::client {
namespace {

bool is_pinned(const Call& call, CUdeviceptr address) {
  const Range* range = call.session().ranges.find(address);
  return range != nullptr && range->on_host();
}

bool is_in_host_memory(const Call& call, CUdeviceptr address) {
  const Range* range = call.session().ranges.find(address);
  return range != nullptr && range->lies_on_host();
}

// The worker has both ends.
CUresult copy_there(Call& call, CUdeviceptr destination, CUdeviceptr source,
                    rgpuDirection direction, const Copy& copy) {
  const bool waits = copy.returns == Returns::kWhenDone;
  const bool is_sure = call.covers(destination, copy.size) && call.covers(source, copy.size);
  return remote::rgpuCopy(call, destination, source, copy.size, direction, copy.stream, waits,
                          wait_if(waits || !is_sure, Why::kDevice));
}

// "Fully synchronous with respect to the host."
CUresult copy_on_host(Call& call, void* destination, const void* source, const Copy& copy) {
  bool pinned = false;
  if (copy.size == 0) return call.check_stream(copy.stream);
  for (const void* host : {static_cast<const void*>(destination), source}) {
    if (const CUresult result = check_host_range(call, host, copy.size, pinned)) return result;
  }
  if (is_capturing(call, copy.stream)) {
    CUdeviceptr to = 0;
    CUdeviceptr from = 0;
    if (const CUresult result = reach_for_graph(call, bytes_at(destination, copy.size), to))
      return result;
    if (const CUresult result = reach_for_graph(call, bytes_at(source, copy.size), from))
      return result;
    return copy_there(call, to, from, RGPU_BY_ADDRESS, copy);
  }
  if (const CUresult result = wait_for_stream(call, copy.stream)) return result;
  call.count(&Counters::bytes_copied_by_cpu, copy.size);
  const Unlocked unlocked(call.lock());
  std::memmove(destination, source, copy.size);
  return CUDA_SUCCESS;
}

bool is_quiet(const Call& call, const StreamView& stream) {
  return is_idle(call, stream) || (stream && (*stream.timeline)->quiet_at == call.session().work);
}

// A blocking upload from pageable memory waits for its stream, and returns once the bytes are
// staged ("API synchronization behavior"). The worker can do that wait, if nothing that the host
// can see depends on it. All later commands then wait too, and so an unfinished kernel must not be
// one that another thread is yet to release.
bool may_defer_blocking(const Call& call, const Transfer& transfer, CUdeviceptr device) {
  constexpr std::size_t kLargest = 64 << 10;
  const Session& session = call.session();
  return transfer.returns == Returns::kWhenDone && !transfer.in_stream_order &&
         transfer.host.size() <= kLargest && may_skip_wait(call, Shortcut::kUpload) &&
         call.shortcuts().allow(Shortcut::kCopy) && !call.reached_host_memory() &&
         call.covers(device, transfer.host.size()) && !session.shares_memory &&
         (is_quiet(call, call.stream(transfer.stream)) ||
          (session.client.has_had_one_lane() && !session.may_print && call.mirrors().empty() &&
           !session.client.connection().holds_stable_buffers()));
}

CUresult defer_blocking(Call& call, const Transfer& transfer, Bytes bytes) {
  Session& session = call.session();
  const bool was_quiet = is_quiet(call, call.stream(transfer.stream));
  const std::uint64_t before = session.client.serial();
  const CUresult result = transfer.device.upload_blocking_later(call, transfer.stream, bytes);
  session.skipped_wait = session.client.serial();
  if (const StreamView view = call.stream(transfer.stream);
      view && was_quiet && session.client.serial() == before + 1)
    (*view.timeline)->quiet_at = session.work;
  return result;
}

// With unified addressing a pinned pointer is a device pointer too.
CUresult cross(Call& call, CUdeviceptr device, const void* host, rgpuDirection direction,
               const Copy& copy) {
  const bool uploads = direction == RGPU_TO_DEVICE;
  if (is_pinned(call, device)) {
    void* other = reinterpret_cast<void*>(device);
    return uploads ? copy_on_host(call, other, host, copy)
                   : copy_on_host(call, const_cast<void*>(host), other, copy);
  }
  // The worker stages a copy in its stream's context, which need not be the current one.
  if (const CUresult result = call.check_stream(copy.stream)) return result;
  call.act_in(call.stream(copy.stream).context->id);
  if (copy.size == 0) return CUDA_SUCCESS;

  bool pinned = false;
  const Bytes bytes = bytes_at(host, copy.size);
  std::optional<CUdeviceptr> mirror;
  // The driver can tell nothing yet of a graph's own allocation, and checks a captured copy itself.
  if (!is_capturing(call, copy.stream)) {
    if (const CUresult result = check_device_range(call, device, copy.size)) return result;
  }
  if (const CUresult result = check_host_range(call, host, copy.size, pinned)) return result;
  if (const CUresult result = reach(call, device, copy.stream, copy.size)) return result;
  if (const CUresult result = reach_operand(call, bytes, copy.stream, mirror, uploads))
    return result;
  const std::uint64_t before = call.session().client.serial();
  const Transfer transfer{bytes, device, copy.stream, copy.returns, pinned};
  if (uploads && !mirror && may_defer_blocking(call, transfer, device))
    return defer_blocking(call, transfer, bytes);
  const CUresult result = mirror    ? copy_there(call, uploads ? device : *mirror,
                                              uploads ? *mirror : device, direction, copy)
                          : uploads ? upload(call, transfer)
                                    : download(call, transfer);
  if (result == CUDA_SUCCESS && copy.returns == Returns::kWhenDone)
    call.note_finished(copy.stream, before);
  return result;
}

}  // namespace

CUresult copy_to_device(Call& call, CUdeviceptr destination, const void* host, const Copy& copy) {
  return cross(call, destination, host, RGPU_TO_DEVICE, copy);
}

CUresult copy_to_host(Call& call, void* host, CUdeviceptr source, const Copy& copy) {
  return cross(call, source, host, RGPU_TO_HOST, copy);
}

CUresult copy_on_device(Call& call, CUdeviceptr destination, CUdeviceptr source, const Copy& copy) {
  for (const CUdeviceptr end : {destination, source}) {
    if (const CUresult result = reach(call, end, copy.stream, copy.size)) return result;
  }
  // The driver blocks in such a copy: see Plan::run.
  const bool blocks = is_in_host_memory(call, destination) && is_in_host_memory(call, source);
  const CUresult result = remote::cuMemcpyDtoDAsync_v2(call, destination, source, copy.size,
                                                       copy.stream, wait_if(blocks));
  return copy.returns == Returns::kWhenDone ? finish_blocking(call, result) : result;
}

CUresult copy_by_address(Call& call, CUdeviceptr destination, CUdeviceptr source,
                         const Copy& copy) {
  const bool to_device = call.session().addresses.is_device(destination);
  const bool from_device = call.session().addresses.is_device(source);
  void* host_destination = reinterpret_cast<void*>(destination);
  const void* host_source = reinterpret_cast<const void*>(source);
  if (to_device && from_device) return copy_on_device(call, destination, source, copy);
  if (to_device) return copy_to_device(call, destination, host_source, copy);
  if (from_device) return copy_to_host(call, host_destination, source, copy);
  return copy_on_host(call, host_destination, host_source, copy);
}

}  // namespace rgpu::client
