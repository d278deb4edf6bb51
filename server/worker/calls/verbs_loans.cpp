#include "server/worker/calls/verbs_loans.hpp"

#include "server/worker/calls/staged.hpp"

namespace rgpu::worker {
namespace {

using verbs::Direction;
using verbs::LocalPiece;

// For less, finding the window and waiting for the stream cost more than the staging saves.
constexpr std::size_t kShortestDirect = 256 << 10;

// Blocks that are on their way together.
struct Batch {
  static constexpr std::size_t kBlocks = 4;

  std::array<Block, kBlocks> blocks{};
  std::size_t count = 0;
  std::size_t end = 0;  // in the loan
  Carrier::Move move{};
};

Batch begin_batch(Request& request, Direction direction, const Loan& loan, std::size_t offset) {
  Carrier& carrier = *request.worker().carrier;
  Batch batch{.end = offset};
  std::array<LocalPiece, Batch::kBlocks> pieces;
  for (; batch.count < Batch::kBlocks && batch.end < loan.size; ++batch.count) {
    Block& block = batch.blocks[batch.count];
    block = take_block(request, std::min(kMaxBulk, loan.size - batch.end));
    pieces[batch.count] = carrier.piece_of(block);
    batch.end += block.bytes().size();
  }
  if (batch.count != 0) {
    batch.move = carrier.begin(direction, loan.part(offset, batch.end - offset),
                               std::span(pieces).first(batch.count));
  }
  return batch;
}

// How many blocks a run of copies holds at once depends on the device's pace. Room is made for the
// most, so that doing the same again never has to register memory.
void reserve_staging(Request& request, std::size_t size) {
  verbs::Device* card = request.worker().carrier->card();
  if (size < kMaxBulk || card == nullptr) return;
  std::uint64_t& staged = request.lane().staged_since_reply;
  staged += std::min(size + kMaxBulk - 1, Staging::kBudget) / kMaxBulk * kMaxBulk;
  request.worker().staging.reserve(request.staging_context(), staged, *card);
}

// The card works outside stream order, so it may touch device memory only when all that the copy
// must follow is done. A call that returns at once does not wait for that.
bool has_caught_up(Request& request, CUstream stream, bool may_wait) {
  Block mark;
  if (mark_stream(request, stream, mark) != CUDA_SUCCESS) return false;
  if (may_wait) request.driver().cuStreamSynchronize(stream);
  const auto end = std::chrono::steady_clock::now() + std::chrono::microseconds(20);
  while (!mark.done() && std::chrono::steady_clock::now() < end) continue;
  const bool done = mark.done();
  request.worker().staging.release_when_done(std::move(mark));
  return done;
}

// Moves as much of the start of the loan as GPUDirect can, and leaves the rest in the arguments.
CUresult move_directly(Request& request, Direction direction, Loan& loan, DeviceBytes& device,
                       CUstream stream, bool may_wait) {
  CUdeviceptr& address = device.start;
  Worker& worker = request.worker();
  if (device.rows != nullptr || worker.carrier->card() == nullptr) return CUDA_SUCCESS;
  auto window_here = [&] {
    return worker.gpu_direct->window_at(request.driver(), request.staging_context(), address);
  };
  auto window = loan.size >= kShortestDirect ? window_here() : nullptr;
  if (!window || !has_caught_up(request, stream, may_wait)) return CUDA_SUCCESS;
  worker.downloads.deliver_finished(request.audience());

  const bool needs_flush = direction == Direction::kToWorker && window->needs_flush;
  for (; window; window = loan.size != 0 ? window_here() : nullptr) {
    std::array<LocalPiece, GpuDirect::kWindowBytes / kMaxBulk> pieces;
    const Loan first = loan;
    const CUdeviceptr first_address = address;
    std::size_t count = 0;
    while (loan.size != 0 && address < window->end) {
      const auto size = std::min<std::uint64_t>({kMaxBulk, loan.size, window->end - address});
      pieces.at(count++) = {{reinterpret_cast<std::byte*>(address), size},
                            window->registration.get()};
      address += size;
      loan = loan.part(size, loan.size - size);
    }
    if (worker.carrier->move_by_card(direction, first, std::span(pieces).first(count))) continue;
    loan = first;
    address = first_address;
    break;
  }
  return needs_flush ? request.driver().cuFlushGPUDirectRDMAWrites(
                           CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX,
                           CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_OWNER)
                     : CUDA_SUCCESS;
}

CUresult read_late(Request& request, const DeviceBytes& destination, const Loan& source,
                   CUstream stream, rgpuTicket ticket) {
  Worker& worker = request.worker();
  return upload_late(request, destination, source.size, stream, ticket,
                     [&](std::span<Block> blocks) {
                       std::vector<LocalPiece> pieces;
                       for (Block& block : blocks)
                         pieces.push_back(worker.carrier->piece_of(block));
                       return HostCalls::Filling{
                           .afterwards = [&worker, source, ticket, pieces = std::move(pieces)] {
                             worker.carrier->move(Direction::kToWorker, source, pieces);
                             worker.link.note_finished(ticket);
                           }};
                     });
}

}  // namespace

CUresult move_blocks(Request& request, Direction direction, const Loan& loan, CUstream stream,
                     const std::function<CUresult(std::size_t offset, Block)>& then) {
  CUresult result = CUDA_SUCCESS;
  std::size_t offset = 0;
  keep_to_budget(request, stream);
  for (Batch batch = begin_batch(request, direction, loan, 0); batch.count != 0;) {
    Batch next =
        result == CUDA_SUCCESS ? begin_batch(request, direction, loan, batch.end) : Batch{};
    request.worker().carrier->finish(batch.move);
    for (std::size_t i = 0; i < batch.count && result == CUDA_SUCCESS; ++i, offset += kMaxBulk) {
      result = then(offset, std::move(batch.blocks[i]));
    }
    batch = std::move(next);
    keep_to_budget(request, stream);
  }
  return result;
}

CUresult upload_by_verbs(Request& request, DeviceBytes destination, Loan source, CUstream stream,
                         rgpuUploadKind kind, rgpuTicket ticket) {
  if (kind == RGPU_UPLOAD_LATE) {
    reserve_staging(request, source.size);
    return read_late(request, destination, source, stream, ticket);
  }
  const bool synchronize = kind == RGPU_UPLOAD_SYNC;
  if (const CUresult result =
          move_directly(request, Direction::kToWorker, source, destination, stream, synchronize)) {
    return result;
  }
  reserve_staging(request, source.size);
  auto upload = [&](std::size_t offset, Block block) {
    return upload_block(request, destination + offset, stream, std::move(block));
  };
  if (const CUresult result =
          move_blocks(request, Direction::kToWorker, source, stream, std::ref(upload))) {
    return result;
  }
  request.worker().link.note_finished(ticket);
  return synchronize ? request.driver().cuStreamSynchronize(stream) : CUDA_SUCCESS;
}

CUresult download_by_verbs(Request& request, Loan destination, DeviceBytes source, CUstream stream,
                           bool synchronize, rgpuTicket ticket) {
  if (const CUresult result =
          move_directly(request, Direction::kToClient, destination, source, stream, synchronize)) {
    return result;
  }
  if (destination.size == 0) request.worker().link.note_finished(ticket);
  reserve_staging(request, destination.size);
  return download(request, source, destination.size, stream, synchronize, ticket, destination);
}

}  // namespace rgpu::worker
