#include "client/memory/regions.hpp"

#include "client/call/entry.hpp"
#include "client/memory/fork_snapshots.hpp"
#include "generated/shim_calls.hpp"

namespace rgpu::client {
namespace {

// A longer upload starts at once, and travels while the program makes its next calls.
constexpr std::size_t kWorthStartingEarly = 64 << 10;

Registrar* registrar_of(const Call& call) { return call.session().client.connection().registrar(); }

}  // namespace

rgpuRegionSpan whole_span(const Range& range) {
  return std::bit_cast<rgpuRegionSpan>(range.region->span(range.bytes()));
}

// Registering with a card takes long, and needs no lock. Where the server's driver cannot register
// the memory, it travels in frames.
CUresult register_region(Call& call, Range& range) {
  Registrar* registrar = registrar_of(call);
  if (registrar == nullptr) return CUDA_SUCCESS;
  const auto owner =
      range.memory == Memory::kPinned ? Registrar::Owner::kRgpu : Registrar::Owner::kProgram;
  const Uncancellable uncancellable;
  if (!registrar->worker_maps()) {
    const Unlocked unlocked(call.lock());
    range.region = registrar->register_region(range.bytes(), owner);
    return CUDA_SUCCESS;
  }
  range.region = registrar->register_region(range.bytes(), owner);
  return range.region ? remote::rgpuMapRegion(call, whole_span(range), &range.mapped)
                      : CUDA_SUCCESS;
}

void take_back(Call& call, const Range& range) {
  drop_old_fork_snapshots();
  if (range.mapped == 0) return;
  call.act_in(range.context);
  remote::rgpuUnmapRegion(call, whole_span(range));
}

RegionView RegionView::find(Call& call, Bytes memory) {
  drop_old_fork_snapshots();
  RegionView registered(call, memory);
  const Registrar* registrar = registrar_of(call);
  if (registrar == nullptr || !registrar->has_link() || memory.size() < registrar->shortest_span())
    return registered;
  const Range* range = call.session().ranges.find(address_of(memory.data()));
  if (range != nullptr && range->region && (range->mapped != 0 || !registrar->worker_maps()) &&
      range->region->intact()) {
    registered.region_ = range->region;
  }
  return registered;
}

bool RegionView::in_stream_order() const { return region_ && registrar_of(call_)->worker_maps(); }

rgpuRegionSpan RegionView::span_at(std::size_t offset) const {
  return std::bit_cast<rgpuRegionSpan>(region_->span(memory_.subspan(offset)));
}

// A call that waits for its copy needs no ticket: the reply says as much.
template <class Send>
CUresult RegionView::in_pieces(std::size_t longest, bool download, bool synchronize,
                               Send send) const {
  for (std::size_t offset = 0; offset < memory_.size();) {
    rgpuRegionSpan span = span_at(offset);
    span.size = std::min<std::size_t>(span.size, longest);
    const bool waits = synchronize && offset + span.size == memory_.size();
    const Ticket ticket =
        waits ? 0
              : call_.host_work().expect_span(region_, memory_.subspan(offset, span.size),
                                              call_.context_id(), download);
    if (const CUresult result = send(offset, span, waits, ticket)) {
      call_.host_work().cancel(call_.lock(), ticket);
      return result;
    }
    call_.count(download ? &Counters::bytes_received : &Counters::bytes_sent, span.size);
    offset += span.size;
  }
  return CUDA_SUCCESS;
}

CUresult RegionView::upload(const DeviceBytes& destination, CUstream stream,
                            rgpuUploadKind kind) const {
  const bool late = kind == RGPU_UPLOAD_LATE;
  const CUresult result = in_pieces(
      late ? kMaxLateUpload : SIZE_MAX, false, kind == RGPU_UPLOAD_SYNC,
      [&](std::size_t offset, rgpuRegionSpan span, bool waits, Ticket ticket) {
        return (destination + offset)
            .upload_span(call_, span, stream, waits || late ? kind : RGPU_UPLOAD_ASYNC, ticket);
      });
  if (kind == RGPU_UPLOAD_ASYNC && memory_.size() >= kWorthStartingEarly) {
    const Uncancellable uncancellable;
    call_.session().client.flush(call_.lock());
  }
  return result;
}

CUresult RegionView::download(const DeviceBytes& source, CUstream stream, bool synchronize) const {
  return in_pieces(SIZE_MAX, true, synchronize,
                   [&](std::size_t offset, rgpuRegionSpan span, bool waits, Ticket ticket) {
                     return (source + offset).download_span(call_, span, stream, waits, ticket);
                   });
}

CUresult RegionView::copy_rows(const StridedCopy& copy, const DeviceBytes& device, CUstream stream,
                               bool synchronize) const {
  const bool download = copy.to.type == CU_MEMORYTYPE_HOST;
  const Ticket ticket =
      synchronize ? 0
                  : call_.host_work().expect_span(region_, memory_, call_.context_id(), download);
  if (const CUresult result =
          device.copy_span_rows(call_, copy, span_at(0), stream, synchronize, ticket)) {
    call_.host_work().cancel(call_.lock(), ticket);
    return result;
  }
  call_.count(download ? &Counters::bytes_received : &Counters::bytes_sent,
              copy.width * copy.height * copy.depth);
  return CUDA_SUCCESS;
}

}  // namespace rgpu::client
