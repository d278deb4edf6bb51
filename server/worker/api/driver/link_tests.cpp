// Transfers that involve no device, by which `rgpu net-perf` measures the link alone.

#include "server/worker/api/driver/memory/staged.hpp"
#include "server/worker/api/driver/memory/verbs_regions.hpp"

namespace rgpu::worker {
namespace {

using verbs::Direction;

// Staging blocks hold only what this connection has put there, or zeros.
CUresult move_span(Request& request, Direction direction, const RegionSpan& span) {
  if (request.worker().transfers) {
    return move_blocks(request, direction, span, nullptr,
                       [](std::size_t, Block) { return CUDA_SUCCESS; });
  }
  std::byte* memory = request.mapped_regions().find(span, request.header().context);
  if (memory == nullptr) return CUDA_ERROR_INVALID_VALUE;
  for (std::size_t offset = 0; offset < span.size; offset += kMaxBulk) {
    const Block block = take_block(request, std::min(kMaxBulk, span.size - offset));
    const std::span<std::byte> own = block.bytes();
    std::memcpy(direction == Direction::kToWorker ? own.data() : memory + offset,
                direction == Direction::kToWorker ? memory + offset : own.data(), own.size());
  }
  request.worker().link.copies() += span.size;
  return CUDA_SUCCESS;
}

}  // namespace

// Bytes that came in a frame are in a block already.
CUresult by_hand::rgpuSink(Request& request, rgpuRegionSpan source, rgpuBulk) {
  return source.size == 0
             ? CUDA_SUCCESS
             : move_span(request, Direction::kToWorker, std::bit_cast<RegionSpan>(source));
}

CUresult by_hand::rgpuSource(Request& request, rgpuRegionSpan destination, size_t size,
                             rgpuTicket ticket) {
  if (destination.size != 0) {
    return move_span(request, Direction::kToClient, std::bit_cast<RegionSpan>(destination));
  }
  for (Piece piece{ticket, 0}; piece.offset < size; piece.offset += kMaxBulk) {
    deliver(request.worker().link, piece,
            take_block(request, std::min(kMaxBulk, size - piece.offset)), request.audience());
  }
  return CUDA_SUCCESS;
}

}  // namespace rgpu::worker
