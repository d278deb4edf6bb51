#include "client/memory/coherence.hpp"

#include "client/call/entry.hpp"
#include "client/call/waits/captures.hpp"
#include "client/memory/device_memory.hpp"
#include "client/memory/regions.hpp"
#include "generated/mirrors/shim_calls.hpp"
#include "proto/base/say.hpp"
#include "proto/base/text.hpp"

namespace rgpu::client {
namespace {

using Exposure = Mirror::Exposure;

struct Unsharing : Part {
  const Call* call = nullptr;  // that is in stop_sharing_pages()
};

CUresult await_changes(Call& call) {
  const std::uint64_t frames = call.mirrors().frames();
  if (std::exchange(call.thread().changes_awaited, frames) == frames) return CUDA_SUCCESS;
  const CUresult result = remote::rgpuAwaitChanges(call, frames);
  if (result != CUDA_SUCCESS) call.thread().changes_awaited = 0;
  return result;
}

// No change that is meant for an earlier mirror at some address must reach a later one.
CUresult await_all_changes(Call& call) {
  {
    const Uncancellable uncancellable;
    call.mirrors().flush(call.lock());
  }
  return await_changes(call);
}

// Work that is held may read whatever has a mirror, once it is let go.
Mirror::Reader readers_now(const Call& call, Mirror::Reader reader) {
  return call.session().holds.any() ? Mirror::Reader::kGraphs : reader;
}

void send_all(Call& call, Mirror::Reader up_to) {
  const Uncancellable uncancellable;
  call.mirrors().send(call.lock(), up_to, shim::export_name(call.origin()));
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
CUresult send_part(Call& call, const Range& range, Bytes part, CUstream stream, bool is_source) {
  const std::shared_ptr<Mirror> mirror = range.mirror;
  if (range.memory == Memory::kAlias) part = mirror->memory;
  if (!mirror->is_managed) {
    call.hold(call.stream(stream), is_source ? Holds::Cause::kRead : Holds::Cause::kWrite);
  }
  if (mirror->is_exposed() && call.session().holds.any()) {
    send_all(call, Mirror::Reader::kGraphs);
  } else {
    const Uncancellable uncancellable;
    call.mirrors().send(call.lock(), *mirror, part, shim::export_name(call.origin()));
  }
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
  range.mirror->is_copied = range.is_copied;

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

// A guess that comes again is likely to keep coming. Waking costs about as much as comparing 8 MiB,
// and the memory itself twice.
CUresult wake(Call& call, Mirror& mirror) {
  constexpr std::size_t kWakingBytes = 8 << 20;
  if (mirror.is_dormant) {
    mirror.patience = 2 + kWakingBytes / page_ceiling(mirror.memory.size());
    call.mirrors().set_dormant(mirror, false);
  }
  // Another thread may have woken it a moment ago.
  const bool was_ever_dormant = mirror.patience != 0;
  return was_ever_dormant ? await_all_changes(call) : CUDA_SUCCESS;
}

CUresult expose_as(Call& call, CUdeviceptr address, Exposure exposure, CUdeviceptr* device) {
  await_unsharing(call);
  const Range* range = call.session().ranges.find(address);
  if (range != nullptr && range->on_host() && !range->mirror) {
    if (const CUresult result = mirror_host_range(call, address)) return result;
    range = call.session().ranges.find(address);
  }
  if (range == nullptr || !range->mirror) return CUDA_SUCCESS;
  Mirror& mirror = *range->mirror;
  if (mirror.reader == Mirror::Reader::kGraphs) mirror.reader = Mirror::Reader::kKernels;
  if (!mirror.is_managed) mirror.exposure = std::max(mirror.exposure, exposure);
  mirror.is_in_graph = mirror.is_in_graph || !call.session().captures.empty();
  mirror.waits = 0;
  if (device != nullptr) *device = mirror.device + (address - range->base);
  return wake(call, mirror);
}

// Visits the offset and value of each word that may point into pinned memory.
template <class Visit>
void for_each_host_word(const Call& call, Bytes parameters, Visit visit) {
  const Session& session = call.session();
  for (Reader words(parameters); words.rest().size() >= sizeof(CUdeviceptr);) {
    const std::size_t offset = parameters.size() - words.rest().size();
    const auto word = words.get<CUdeviceptr>();
    if (word >= kPageBytes && !session.addresses.is_device(word)) visit(offset, word);
  }
}

Exposure exposure_at(std::size_t offset, std::span<const rgpuParameter> layout) {
  const auto above = std::ranges::upper_bound(layout, offset, {}, &rgpuParameter::offset);
  const std::size_t size = above != layout.begin() ? std::prev(above)->size : 0;
  return size > sizeof(CUdeviceptr) ? Exposure::kStruct : Exposure::kCertain;
}

// A kernel's parameters end with it, so once it has been waited for, a guess is out of date. If a
// kernel has kept the address in device memory, its next use faults, as that of any pinned memory
// does which no call has shown. The driver waits for the context to take the memory from the
// device, so this too is left for a time when no work can be waiting for this thread.
CUresult retire_guesses(Call& call) {
  Session& session = call.session();
  if (call.mirrors().empty() || session.holds.any(Holds::Cause::kRead) ||
      !call.host_work().idle() || !session.captures.empty()) {
    return CUDA_SUCCESS;
  }
  std::vector<Mirror*> retired;
  call.mirrors().for_each([&](Mirror& mirror) {
    if (mirror.is_guess() && !mirror.is_in_graph && mirror.reader == Mirror::Reader::kKernels &&
        mirror.device == mirror.address() && ++mirror.waits > mirror.patience) {
      retired.push_back(&mirror);
    }
  });
  for (Mirror* mirror : retired) {
    mirror->exposure = Exposure::kNone;
    mirror->reader = Mirror::Reader::kGraphs;
    call.mirrors().set_dormant(*mirror, true);
  }
  return retired.empty() ? CUDA_SUCCESS : await_all_changes(call);
}

void note_copy(Call& call, const Range& range) {
  if (!range.on_host() || range.is_copied) return;
  Range copied = range;
  copied.is_copied = true;
  if (range.mirror) range.mirror->is_copied = true;
  call.session().ranges.add(copied);
}

// Gives mirrors of their own to blocks that share pages and may no longer. The driver waits for the
// context to do that, so it is left for a time when no work can be waiting for this thread.
CUresult replace_shared_mirrors(Call& call) {
  Session& session = call.session();
  while (!session.holds.any() && call.host_work().idle()) {
    const Range* found = nullptr;
    if (!call.mirrors().any([&](const Mirror& mirror) {
          return mirror.device != 0 && !mirror.is_ending &&
                 mirror.reader == Mirror::Reader::kShared &&
                 (found = call.session().ranges.find(mirror.address())) != nullptr &&
                 found->mapped != 0;
        })) {
      session.has_shared_pages = false;
      break;
    }
    Range range = *found;
    const bool was_exposed = range.mirror->is_exposed();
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

// The device cannot reach a block meanwhile, so other threads' work waits.
CUresult stop_sharing_pages(Call& call) {
  Session& session = call.session();
  await_unsharing(call);
  if (!session.has_shared_pages || !session.has_unshared_memory) return CUDA_SUCCESS;
  const Uncancellable uncancellable;
  const auto let_others_go = [&](Unsharing* unsharing) {
    unsharing->call = nullptr;
    session.client.connection().changed().notify_all();
  };
  const std::unique_ptr<Unsharing, decltype(let_others_go)> unsharing(
      &session.parts.get<Unsharing>(), let_others_go);
  unsharing->call = &call;
  return replace_shared_mirrors(call);
}

// Any kernel may have the address of mapped memory, from device memory if not from its parameters.
CUresult send_for_work(Call& call, CUstream stream, Mirror::Reader reader) {
  if (const CUresult result = stop_sharing_pages(call)) return result;
  if (call.mirrors().empty()) return CUDA_SUCCESS;
  // The hold is made before sending releases the lock, so that the mirrors stay as they are.
  const Mirror::Reader up_to = readers_now(call, reader);
  if (call.mirrors().any([](const Mirror& mirror) { return mirror.is_exposed(); })) {
    call.hold(call.stream(stream), Holds::Cause::kKernel);
  } else if (reader == Mirror::Reader::kGraphs) {
    call.hold(call.stream(stream), Holds::Cause::kWrite);
  }
  send_all(call, up_to);
  return finish_sending(call, stream);
}

}  // namespace

// No call that makes a mirror waits for the device in CUDA, so none shows work to be done. But a
// driver may wait to register memory, for work that is waiting for the host.
CUresult start_mirror(Call& call, const Range& range, rgpuMirrorKind kind, bool shares_pages) {
  if (kind != RGPU_MIRROR_MANAGED && call.session().holds.any()) send_changes(call);
  if (const CUresult result = await_all_changes(call)) return result;
  CUdeviceptr device = 0;
  const CUresult result = remote::rgpuMirror(call, &device, range.base, range.size, kind,
                                             shares_pages ? whole_span(range) : rgpuRegionSpan{},
                                             range.context, range.owner);
  range.mirror->device = device;
  // The worker writes a region on shared memory through its own page tables.
  const bool is_shared_memory = range.region != nullptr;
  if (device != 0 && !is_shared_memory && call.shortcuts().allow(Shortcut::kPages))
    call.mirrors().track(*range.mirror);
  return result;
}

CUresult end_mirror(Call& call, const Range& range) {
  const CUdeviceptr device = std::exchange(range.mirror->device, 0);
  if (device != range.base) call.session().ranges.erase(device);
  range.mirror->reader = Mirror::Reader::kShared;
  range.mirror->exposure = Exposure::kNone;
  if (const CUresult result = await_all_changes(call)) return result;
  return remote::rgpuUnmirror(call, range.base);
}

void await_unsharing(Call& call) {
  Session& session = call.session();
  if (!session.has_shared_pages || !session.has_unshared_memory) return;
  const Unsharing& unsharing = session.parts.get<Unsharing>();
  const Uncancellable uncancellable;
  session.client.connection().changed().wait(
      call.lock(), [&] { return unsharing.call == nullptr || unsharing.call == &call; });
}

CUresult expose(Call& call, CUdeviceptr address, CUdeviceptr* device) {
  return expose_as(call, address, Exposure::kCertain, device);
}

// A word may be no pointer at all, or one that the kernel never follows, so nothing here fails.
void expose_parameters(Call& call, Bytes parameters) {
  for_each_host_word(call, parameters, [&](std::size_t, CUdeviceptr word) { expose(call, word); });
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

CUresult publish(Call& call, CUstream stream, Mirror::Reader reader) {
  if (const CUresult result = retire_guesses(call)) return result;
  return send_for_work(call, stream, reader);
}

// The hold comes first, so that no other thread retires a guess while this one is being made.
CUresult publish_for_launch(Call& call, CUstream stream, Bytes parameters,
                            std::span<const rgpuParameter> layout) {
  // Exposing may release the lock, and the layout is gone with its module.
  std::vector<std::pair<CUdeviceptr, Exposure>> words;
  for_each_host_word(call, parameters, [&](std::size_t offset, CUdeviceptr word) {
    const Range* range = call.session().ranges.find(word);
    if (range == nullptr || !range->on_host()) return;
    const bool may_guess = call.shortcuts().allow(Shortcut::kPages);
    words.emplace_back(word, may_guess ? exposure_at(offset, layout) : Exposure::kCertain);
  });
  if (const CUresult result = retire_guesses(call)) return result;
  if (!words.empty()) call.hold(call.stream(stream), Holds::Cause::kWrite);
  for (const auto& [word, exposure] : words) expose_as(call, word, exposure, nullptr);
  return send_for_work(call, stream, Mirror::Reader::kKernels);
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
  return send_part(call, *range, rest.first(std::min(size, rest.size())), stream, false);
}

CUresult reach_for_graph(Call& call, Bytes memory, CUdeviceptr& device) {
  await_unsharing(call);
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
  device = address;
  if (range == nullptr || !range->mirror) return CUDA_SUCCESS;
  device = range->mirror->device + (address - range->base);
  range->mirror->is_in_graph = true;
  return wake(call, *range->mirror);
}

CUresult reach_operand(Call& call, Bytes memory, CUstream stream,
                       std::optional<CUdeviceptr>& device, bool is_source) {
  if (is_capturing(call, stream)) return reach_for_graph(call, memory, device.emplace());
  await_unsharing(call);
  const std::uint64_t address = address_of(memory.data());
  const Range* range = call.session().ranges.find(address);
  if (range != nullptr) note_copy(call, *range);
  if (call.mirrors().empty()) return CUDA_SUCCESS;
  if (range == nullptr || !range->mirror || range->mirror->is_dormant) {
    // A running graph's changes must arrive before those of a copy that waits anyway.
    return call.mirrors().borrows(memory) && call.stream(stream) &&
                   call.host_work().has_function_up_to(call.stream(stream).after_hold())
               ? wait_for_stream(call, stream)
               : CUDA_SUCCESS;
  }
  if (!range->holds(address, memory.size())) return CUDA_ERROR_INVALID_VALUE;
  call.note_host_memory();
  device = range->mirror->device + (address - range->base);
  return send_part(call, *range, memory, stream, is_source);
}

bool covers_word(const Call& call, CUdeviceptr address, std::size_t size) {
  return call.covers(address, 1, size) &&
         call.session().ranges.find(address)->memory != Memory::kManaged;
}

bool is_capturing(Call& call, CUstream stream) {
  if (call.session().captures.empty()) return false;
  if (active_capture_of(call, stream) != nullptr) return true;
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
  if (!call.mirrors().empty()) send_all(call, readers_now(call, Mirror::Reader::kKernels));
}

CUresult finish_blocking(Call& call, CUresult result) {
  if (result != CUDA_SUCCESS || !call.reached_host_memory()) return result;
  return is_capturing(call, call.default_stream()) ? result
                                                   : wait_for_stream(call, call.default_stream());
}

}  // namespace rgpu::client
