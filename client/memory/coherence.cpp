#include "client/memory/coherence.hpp"

#include "client/call/entry.hpp"
#include "client/memory/device_memory.hpp"
#include "client/memory/regions.hpp"
#include "generated/mirrors/shim_calls.hpp"
#include "proto/base/say.hpp"
#include "proto/base/text.hpp"

namespace rgpu::client {
namespace {

CUresult await_changes(Call& call) {
  const std::uint64_t frames = call.mirrors().frames();
  if (std::exchange(call.thread().changes_awaited, frames) == frames) return CUDA_SUCCESS;
  const CUresult result = remote::rgpuAwaitChanges(call, frames);
  if (result != CUDA_SUCCESS) call.thread().changes_awaited = 0;
  return result;
}

// Work that is held may read whatever has a mirror, once it is let go.
void send_all(Call& call, Mirror::Reader reader) {
  const Uncancellable uncancellable;
  call.mirrors().send(call.lock(), call.session().holds.any() ? Mirror::Reader::kGraphs : reader);
}

// A download from before the memory had a mirror lands in the client, which must send it on.
CUresult finish_sending(Call& call, CUstream stream) {
  auto awaits_download = [&](const Mirror& mirror) {
    return mirror.reader != Mirror::Reader::kShared && call.host_work().will_write(mirror.memory);
  };
  if (!call.host_work().idle() && call.mirrors().any(awaits_download)) {
    if (const CUresult result = publish_in_order(call, stream)) return result;
  }
  return await_changes(call);
}

// The part may have a flag that held work is waiting for, and then its data must go too.
CUresult send_part(Call& call, const Range& range, Bytes part, CUstream stream) {
  const std::shared_ptr<Mirror> mirror = range.mirror;
  if (range.memory == Memory::kAlias) part = mirror->memory;
  if (mirror->is_exposed && call.session().holds.any()) {
    send_all(call, Mirror::Reader::kGraphs);
  } else {
    const Uncancellable uncancellable;
    call.mirrors().send(call.lock(), *mirror, part);
  }
  if (!mirror->is_managed) call.hold(call.stream(stream), Holds::Cause::kWrite);
  return finish_sending(call, stream);
}

// Pages that both ends have would show a flag before data that travels in frames.
bool may_share_pages(const Call& call, const Range& range) {
  return range.mapped != 0 && !call.session().has_unshared_memory;
}

// Threads take turns, so that a range gets one mirror.
CUresult mirror_host_range(Call& call, CUdeviceptr address) {
  const auto turn = call.take_turn(call.session().mirroring);
  const Range* found = call.session().ranges.find(address);
  if (found == nullptr || !found->on_host()) return CUDA_ERROR_INVALID_VALUE;
  if (found->mirror) return CUDA_SUCCESS;
  Range range = *found;
  range.mirror = call.mirrors().add(range.bytes());
  range.mirror->is_programs = range.memory == Memory::kRegistered;

  // The driver's registration ends with the context that it is made in.
  const bool shares_pages = may_share_pages(call, range);
  const HandleId caller = call.context_id();
  call.act_in(range.context);
  CUresult result = start_mirror(
      call, range, range.mirror->is_programs ? RGPU_MIRROR_REGISTERED : RGPU_MIRROR_PINNED,
      shares_pages);
  const CUdeviceptr device = range.mirror->device;
  if (result == CUDA_SUCCESS && device == 0) {
    say(text(shim::export_name(call.origin()), " cannot map the pinned memory at ", hex(range.base),
             " for the device, because the server's worker uses that address. Run again"));
    result = CUDA_ERROR_OUT_OF_MEMORY;
  } else if (result == CUDA_SUCCESS && device != range.base &&
             !record_range(call, {.base = device,
                                  .size = range.size,
                                  .memory = Memory::kAlias,
                                  .context = range.context,
                                  .mirror = range.mirror})) {
    remote::rgpuUnmirror(call, range.base);
    result = CUDA_ERROR_OUT_OF_MEMORY;
  }
  call.act_in(caller);
  if (result != CUDA_SUCCESS) return result;
  if (shares_pages) call.session().has_shared_pages = true;
  if (!shares_pages) range.mirror->reader = Mirror::Reader::kGraphs;
  if (call.session().ranges.find(address) == nullptr) return CUDA_ERROR_INVALID_VALUE;
  call.session().ranges.add(range);
  return CUDA_SUCCESS;
}

// Gives mirrors of their own to blocks that share pages and may no longer. The driver waits for the
// context to do that, so it is left for a time when no work can be waiting for this thread.
CUresult stop_sharing_pages(Call& call) {
  Session& session = call.session();
  while (session.has_shared_pages && session.has_unshared_memory && !session.holds.any() &&
         call.host_work().idle()) {
    const Range* found = nullptr;
    if (!call.mirrors().any([&](const Mirror& mirror) {
          return mirror.device != 0 && mirror.reader == Mirror::Reader::kShared &&
                 (found = call.session().ranges.find(mirror.address())) != nullptr &&
                 found->mapped != 0;
        })) {
      session.has_shared_pages = false;
      break;
    }
    Range range = *found;
    const bool was_exposed = range.mirror->is_exposed;
    if (const CUresult result = end_mirror(call, range)) return result;
    if (session.ranges.find(range.base) == nullptr) continue;
    const Range registered = range;
    range.mirror = nullptr;
    range.mapped = 0;
    session.ranges.add(range);
    const HandleId caller = call.context_id();
    take_back(call, registered);
    call.act_in(caller);
    if (const CUresult result =
            was_exposed ? expose(call, range.base) : mirror_host_range(call, range.base))
      return result;
  }
  return CUDA_SUCCESS;
}

}  // namespace

CUresult start_mirror(Call& call, const Range& range, rgpuMirrorKind kind, bool shares_pages) {
  if (const CUresult result = await_changes(call)) return result;
  CUdeviceptr device = 0;
  const CUresult result = remote::rgpuMirror(call, &device, range.base, range.size, kind,
                                             shares_pages ? whole_span(range) : rgpuRegionSpan{},
                                             range.context, range.owner);
  range.mirror->device = device;
  return result;
}

CUresult end_mirror(Call& call, const Range& range) {
  const CUdeviceptr device = std::exchange(range.mirror->device, 0);
  if (device != range.base) call.session().ranges.erase(device);
  range.mirror->reader = Mirror::Reader::kShared;
  range.mirror->is_exposed = false;
  if (const CUresult result = await_changes(call)) return result;
  return remote::rgpuUnmirror(call, range.base);
}

CUresult expose(Call& call, CUdeviceptr address, CUdeviceptr* device) {
  const Range* range = call.session().ranges.find(address);
  if (range != nullptr && range->on_host() && !range->mirror) {
    if (const CUresult result = mirror_host_range(call, address)) return result;
    range = call.session().ranges.find(address);
  }
  if (range == nullptr || !range->mirror) return CUDA_SUCCESS;
  Mirror& mirror = *range->mirror;
  if (mirror.reader == Mirror::Reader::kGraphs) mirror.reader = Mirror::Reader::kKernels;
  mirror.is_exposed = !mirror.is_managed;
  if (device != nullptr) *device = mirror.device + (address - range->base);
  return CUDA_SUCCESS;
}

// A word may be no pointer at all, or one that the kernel never follows, so nothing here fails.
void expose_parameters(Call& call, Bytes parameters) {
  const Session& session = call.session();
  for (Reader words(parameters); words.rest().size() >= sizeof(CUdeviceptr);) {
    const auto word = words.get<CUdeviceptr>();
    if (word >= kPageBytes && !session.addresses.is_device(word)) expose(call, word);
  }
}

CUresult expose_flag(Call& call, CUdeviceptr address) {
  if (const CUresult result = expose(call, address)) return result;
  const Range* range = call.session().ranges.find(address);
  if (range != nullptr && range->mirror && range->mirror->reader == Mirror::Reader::kKernels) {
    const Uncancellable uncancellable;
    call.mirrors().add_flag(call.lock(), range->mirror->address() + (address - range->base));
  }
  return CUDA_SUCCESS;
}

// Any kernel may have the address of mapped memory, from device memory if not from its parameters.
CUresult publish(Call& call, CUstream stream, Mirror::Reader reader) {
  if (call.mirrors().empty()) return CUDA_SUCCESS;
  if (const CUresult result = stop_sharing_pages(call)) return result;
  send_all(call, reader);
  if (call.mirrors().any([](const Mirror& mirror) { return mirror.is_exposed; })) {
    call.hold(call.stream(stream), Holds::Cause::kKernel);
  } else if (reader == Mirror::Reader::kGraphs) {
    call.hold(call.stream(stream), Holds::Cause::kWrite);
  }
  return finish_sending(call, stream);
}

// The client sends its changes after each host function.
CUresult publish_in_order(Call& call, CUstream stream) {
  if (call.mirrors().empty() || is_capturing(call, stream)) return CUDA_SUCCESS;
  return shim::by_hand::cuLaunchHostFunc(
      call, stream, [](void*) {}, nullptr);
}

CUresult reach(Call& call, CUdeviceptr address, CUstream stream, std::size_t size) {
  if (const CUresult result = stop_sharing_pages(call)) return result;
  // This work may write the word that a stream is waiting for.
  if (!call.mirrors().empty() && call.session().holds.any(Holds::Cause::kWait)) {
    send_all(call, Mirror::Reader::kGraphs);
    if (const CUresult result = await_changes(call)) return result;
  }
  const Range* range = call.session().ranges.find(address);
  if (range != nullptr && !range->on_host()) call.touch(range->context);
  if (range == nullptr || (!range->on_host() && !range->mirror)) return CUDA_SUCCESS;
  call.note_host_memory();
  if (const CUresult result = expose(call, address)) return result;
  if ((range = call.session().ranges.find(address)) == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const Bytes rest = range->bytes().subspan(address - range->base);
  return send_part(call, *range, rest.first(std::min(size, rest.size())), stream);
}

CUresult reach_for_graph(Call& call, Bytes memory, CUdeviceptr& device) {
  const std::uint64_t address = address_of(memory.data());
  const Range* range = call.session().ranges.find(address);
  if (range == nullptr && !call.session().addresses.is_device(address)) {
    if (memory.empty() || !is_mapped(memory)) return CUDA_ERROR_INVALID_VALUE;
    return remote::rgpuMirror(call, &device, address, memory.size(), RGPU_MIRROR_PAGEABLE, {}, 0,
                              0);
  }
  if (range != nullptr && range->on_host() && !range->mirror) {
    if (const CUresult result = mirror_host_range(call, address)) return result;
    range = call.session().ranges.find(address);
  }
  device =
      range != nullptr && range->mirror ? range->mirror->device + (address - range->base) : address;
  return CUDA_SUCCESS;
}

CUresult reach_operand(Call& call, Bytes memory, CUstream stream,
                       std::optional<CUdeviceptr>& device) {
  if (is_capturing(call, stream)) return reach_for_graph(call, memory, device.emplace());
  if (call.mirrors().empty()) return CUDA_SUCCESS;
  const std::uint64_t address = address_of(memory.data());
  const Range* range = call.session().ranges.find(address);
  if (range == nullptr || !range->mirror) {
    // A running graph's changes must arrive before those of a copy that waits anyway.
    return call.mirrors().borrows(memory) && call.stream(stream) &&
                   call.host_work().has_function_up_to(call.stream(stream).after_hold())
               ? wait_for_stream(call, stream)
               : CUDA_SUCCESS;
  }
  if (!range->holds(address, memory.size())) return CUDA_ERROR_INVALID_VALUE;
  call.note_host_memory();
  device = range->mirror->device + (address - range->base);
  return send_part(call, *range, memory, stream);
}

bool covers_word(const Call& call, CUdeviceptr address, std::size_t size) {
  return call.covers(address, 1, size) &&
         call.session().ranges.find(address)->memory != Memory::kManaged;
}

bool is_capturing(Call& call, CUstream stream) {
  if (call.session().captures.empty()) return false;
  CUstreamCaptureStatus status{};
  const CUresult result = remote::cuStreamIsCapturing(call, stream, &status);
  return result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ||
         (result == CUDA_SUCCESS && status != CU_STREAM_CAPTURE_STATUS_NONE);
}

CUresult wait_for_stream(Call& call, CUstream stream) {
  if (call.session().captures.empty()) return shim::by_hand::cuStreamSynchronize(call, stream);
  return remote::rgpuCopy(call, 0, 0, 0, RGPU_BY_ADDRESS, stream, 1, {Why::kDevice});
}

void send_changes(Call& call) {
  if (!call.mirrors().empty()) send_all(call, Mirror::Reader::kKernels);
}

CUresult finish_blocking(Call& call, CUresult result) {
  if (result != CUDA_SUCCESS || !call.reached_host_memory()) return result;
  return is_capturing(call, call.default_stream()) ? result
                                                   : wait_for_stream(call, call.default_stream());
}

}  // namespace rgpu::client
