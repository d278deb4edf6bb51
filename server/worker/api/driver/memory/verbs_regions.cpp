#include "server/worker/api/driver/memory/verbs_regions.hpp"

#include "proto/api/driver/errors.hpp"
#include "proto/base/text.hpp"
#include "server/worker/api/driver/memory/staged.hpp"
#include "server/worker/link/gpu_direct_proof.hpp"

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
  std::size_t end = 0;  // in the span
  RegionTransfers::Move move{};
};

Batch begin_batch(Request& request, Direction direction, const RegionSpan& span,
                  std::size_t offset) {
  RegionTransfers& transfers = *request.worker().transfers;
  Batch batch{.end = offset};
  std::array<LocalPiece, Batch::kBlocks> pieces;
  for (; batch.count < Batch::kBlocks && batch.end < span.size; ++batch.count) {
    Block& block = batch.blocks[batch.count];
    block = take_block(request, std::min(kMaxBulk, span.size - batch.end));
    pieces[batch.count] = transfers.piece_of(block);
    batch.end += block.bytes().size();
  }
  if (batch.count != 0) {
    batch.move = transfers.begin(direction, span.part(offset, batch.end - offset),
                                 std::span(pieces).first(batch.count));
  }
  return batch;
}

// How many blocks a run of copies holds at once depends on the device's pace. Room is made for the
// most, so that doing the same again never has to register memory.
void reserve_staging(Request& request, std::size_t size) {
  verbs::Device* card = request.worker().transfers->card();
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

// The part of the span that lies in this window.
bool move_window(RegionTransfers& transfers, Direction direction, const RegionSpan& part,
                 CUdeviceptr address, const GpuDirect::Window& window) {
  std::array<LocalPiece, GpuDirect::kWindowBytes / kMaxBulk> pieces;
  std::size_t count = 0;
  for (std::uint64_t offset = 0; offset < part.size; offset += kMaxBulk) {
    pieces.at(count++) = {{reinterpret_cast<std::byte*>(address + offset),
                           std::min<std::uint64_t>(kMaxBulk, part.size - offset)},
                          window.registration.get()};
  }
  return transfers.move_by_card(direction, part, std::span(pieces).first(count));
}

// Moves as much of the start of the span as GPUDirect can, and leaves the rest in the arguments.
// After a failure that is all of it. A card does not say which end's memory it could not reach, so
// any failure under way counts against GPUDirect.
void move_directly(Request& request, Direction direction, RegionSpan& span, DeviceBytes& device,
                   CUstream stream, bool may_wait) {
  Worker& worker = request.worker();
  if (device.rows != nullptr || worker.transfers->card() == nullptr) return;
  std::uint64_t moved = 0;
  auto next_window = [&] {
    return worker.gpu_direct->window_at(request.driver(), request.staging_context(),
                                        device.start + moved);
  };
  auto window = span.size >= kShortestDirect ? next_window() : nullptr;
  if (!window || !has_caught_up(request, stream, may_wait)) return;
  worker.downloads.deliver_finished(request.audience());

  const bool needs_flush = direction == Direction::kToWorker && window->needs_flush;
  std::string failure;
  for (; window && failure.empty(); window = moved != span.size ? next_window() : nullptr) {
    const CUdeviceptr address = device.start + moved;
    const RegionSpan part =
        span.part(moved, std::min<std::uint64_t>(span.size - moved, window->end - address));
    if (!move_window(*worker.transfers, direction, part, address, *window))
      failure = "the link failed during a transfer";
    moved += part.size;
  }
  // Also after a failure, so that no write of the card's lands after the staged copy.
  if (const CUresult result = needs_flush ? flush_card_writes(request.driver()) : CUDA_SUCCESS)
    failure = text("the driver did not flush the card's writes (", error_name(result), ")");
  if (!failure.empty()) return worker.gpu_direct->give_up(failure);
  device.start += moved;
  span = span.part(moved, span.size - moved);
}

CUresult read_late(Request& request, const DeviceBytes& destination, const RegionSpan& source,
                   CUstream stream, rgpuTicket ticket) {
  Worker& worker = request.worker();
  return upload_late(request, destination, source.size, stream, ticket,
                     [&](std::span<Block> blocks) {
                       std::vector<LocalPiece> pieces;
                       for (Block& block : blocks)
                         pieces.push_back(worker.transfers->piece_of(block));
                       return HostCalls::Filling{
                           .afterwards = [&worker, source, ticket, pieces = std::move(pieces)] {
                             worker.transfers->move(Direction::kToWorker, source, pieces);
                             worker.link.note_finished(ticket);
                           }};
                     });
}

}  // namespace

CUresult move_blocks(Request& request, Direction direction, const RegionSpan& span, CUstream stream,
                     const std::function<CUresult(std::size_t offset, Block)>& then) {
  CUresult result = CUDA_SUCCESS;
  std::size_t offset = 0;
  keep_to_budget(request, stream);
  for (Batch batch = begin_batch(request, direction, span, 0); batch.count != 0;) {
    Batch next =
        result == CUDA_SUCCESS ? begin_batch(request, direction, span, batch.end) : Batch{};
    request.worker().transfers->finish(batch.move);
    for (std::size_t i = 0; i < batch.count && result == CUDA_SUCCESS; ++i, offset += kMaxBulk) {
      result = then(offset, std::move(batch.blocks[i]));
    }
    batch = std::move(next);
    keep_to_budget(request, stream);
  }
  return result;
}

CUresult upload_by_verbs(Request& request, DeviceBytes destination, RegionSpan source,
                         CUstream stream, rgpuUploadKind kind, rgpuTicket ticket) {
  if (kind == RGPU_UPLOAD_LATE) {
    reserve_staging(request, source.size);
    return read_late(request, destination, source, stream, ticket);
  }
  const bool synchronize = kind == RGPU_UPLOAD_SYNC;
  move_directly(request, Direction::kToWorker, source, destination, stream, synchronize);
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

CUresult download_by_verbs(Request& request, RegionSpan destination, DeviceBytes source,
                           CUstream stream, bool synchronize, rgpuTicket ticket) {
  move_directly(request, Direction::kToClient, destination, source, stream, synchronize);
  if (destination.size == 0) request.worker().link.note_finished(ticket);
  reserve_staging(request, destination.size);
  return download(request, source, destination.size, stream, synchronize, ticket, destination);
}

}  // namespace rgpu::worker
