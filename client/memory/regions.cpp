#include "client/memory/regions.hpp"

#include "client/call/entry.hpp"
#include "client/memory/fork_snapshots.hpp"
#include "generated/arrays/shim_calls.hpp"
#include "generated/shim_calls.hpp"

namespace rgpu::shim {
namespace {

// A longer upload starts at once, and travels while the program makes its next calls.
constexpr std::size_t kWorthStartingEarly = 64 << 10;

Lender* lender_of(const Call& call) { return call.session().client.connection().lender(); }

}  // namespace

rgpuLoan whole_loan(const client::Range& range) {
  return std::bit_cast<rgpuLoan>(range.region->loan(range.bytes()));
}

// Registering with a card takes long, and needs no lock. Where the server's driver cannot register
// the memory, it travels in frames.
CUresult lend(Call& call, client::Range& range) {
  Lender* lender = lender_of(call);
  if (lender == nullptr) return CUDA_SUCCESS;
  const auto owner =
      range.memory == client::Memory::kPinned ? Lender::Owner::kRgpu : Lender::Owner::kProgram;
  const Uncancellable uncancellable;
  if (!lender->worker_maps()) {
    const client::Unlocked unlocked(call.lock());
    range.region = lender->lend(range.bytes(), owner);
    return CUDA_SUCCESS;
  }
  range.region = lender->lend(range.bytes(), owner);
  return range.region ? remote::rgpuMapLoan(call, whole_loan(range), &range.mapped) : CUDA_SUCCESS;
}

void take_back(Call& call, const client::Range& range) {
  drop_old_fork_snapshots();
  if (range.mapped == 0) return;
  call.act_in(range.context);
  remote::rgpuUnmapLoan(call, whole_loan(range));
}

Lent Lent::find(Call& call, Bytes memory) {
  drop_old_fork_snapshots();
  Lent lent(call, memory);
  const Lender* lender = lender_of(call);
  if (lender == nullptr || !lender->has_link() || memory.size() < lender->shortest_loan())
    return lent;
  const client::Range* range = call.session().ranges.find(name_of(memory.data()));
  if (range != nullptr && range->region && (range->mapped != 0 || !lender->worker_maps()) &&
      range->region->intact()) {
    lent.region_ = range->region;
  }
  return lent;
}

bool Lent::in_stream_order() const { return region_ && lender_of(call_)->worker_maps(); }

rgpuLoan Lent::loan_at(std::size_t offset) const {
  return std::bit_cast<rgpuLoan>(region_->loan(memory_.subspan(offset)));
}

// A call that waits for its copy needs no ticket: the reply says as much.
template <class Send>
CUresult Lent::in_pieces(std::size_t longest, bool download, bool synchronize, Send send) const {
  for (std::size_t offset = 0; offset < memory_.size();) {
    rgpuLoan loan = loan_at(offset);
    loan.size = std::min<std::size_t>(loan.size, longest);
    const bool waits = synchronize && offset + loan.size == memory_.size();
    const client::Ticket ticket =
        waits ? 0
              : call_.host_work().expect_loan(region_, memory_.subspan(offset, loan.size),
                                              call_.context_name(), download);
    if (waits) call_.doubt();
    if (const CUresult result = send(offset, loan, waits, ticket)) {
      call_.host_work().cancel(call_.lock(), ticket);
      return result;
    }
    call_.count(download ? &client::Counters::bytes_received : &client::Counters::bytes_sent,
                loan.size);
    offset += loan.size;
  }
  return CUDA_SUCCESS;
}

CUresult Lent::upload(const DeviceBytes& destination, CUstream stream, rgpuUploadKind kind) const {
  const bool late = kind == RGPU_UPLOAD_LATE;
  const CUresult result = in_pieces(
      late ? kMaxLateUpload : SIZE_MAX, false, kind == RGPU_UPLOAD_SYNC,
      [&](std::size_t offset, rgpuLoan loan, bool waits, client::Ticket ticket) {
        return (destination + offset)
            .upload_loan(call_, loan, stream, waits || late ? kind : RGPU_UPLOAD_ASYNC, ticket);
      });
  if (kind == RGPU_UPLOAD_ASYNC && memory_.size() >= kWorthStartingEarly) {
    const Uncancellable uncancellable;
    call_.session().client.flush(call_.lock());
  }
  return result;
}

CUresult Lent::download(const DeviceBytes& source, CUstream stream, bool synchronize) const {
  return in_pieces(SIZE_MAX, true, synchronize,
                   [&](std::size_t offset, rgpuLoan loan, bool waits, client::Ticket ticket) {
                     return (source + offset).download_loan(call_, loan, stream, waits, ticket);
                   });
}

CUresult Lent::copy_rows(const StridedCopy& copy, bool is_accepted, CUstream stream,
                         bool synchronize) const {
  const bool download = copy.to.type == CU_MEMORYTYPE_HOST;
  const client::Ticket ticket =
      synchronize ? 0
                  : call_.host_work().expect_loan(region_, memory_, call_.context_name(), download);
  if (synchronize || !is_accepted) call_.doubt();
  if (const CUresult result =
          remote::rgpuCopyLoanedRows(call_, copy, loan_at(0), stream, synchronize, ticket)) {
    call_.host_work().cancel(call_.lock(), ticket);
    return result;
  }
  call_.count(download ? &client::Counters::bytes_received : &client::Counters::bytes_sent,
              copy.width * copy.height * copy.depth);
  return CUDA_SUCCESS;
}

}  // namespace rgpu::shim
