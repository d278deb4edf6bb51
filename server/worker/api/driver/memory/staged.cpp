#include "server/worker/api/driver/memory/staged.hpp"

#include <chrono>
#include <thread>

namespace rgpu::worker {
namespace {

// Larger downloads are sent as soon as they are done, and not only with the next reply.
constexpr std::size_t kWorthSendingEarly = 64 << 10;

// The block must be pinned.
CUresult start_upload(Request& request, const DeviceBytes& destination, CUstream stream,
                      Block& block) {
  const Driver& driver = request.driver();
  if (const CUresult result = destination.write(driver, block.bytes(), stream)) return result;
  return block.done_after(driver, stream);
}

}  // namespace

// An idle stream is never held back by what other streams have in flight.
void keep_to_budget(Request& request, CUstream stream) {
  Worker& worker = request.worker();
  while (worker.staging.in_use() > Staging::kBudget) {
    const bool running = request.driver().cuStreamQuery(stream) == CUDA_ERROR_NOT_READY;
    worker.downloads.deliver_finished(request.audience());
    worker.staging.reclaim();
    if (!running) return;
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

Block take_block(Request& request, std::size_t size) {
  return request.worker().staging.take(request.staging_context(), size);
}

CUresult upload_block(Request& request, const DeviceBytes& destination, CUstream stream,
                      Block block) {
  if (const CUresult result = block.pin(request.driver())) return result;
  if (const CUresult result = start_upload(request, destination, stream, block)) return result;
  request.worker().staging.release_when_done(std::move(block));
  return CUDA_SUCCESS;
}

CUresult upload_bulk(Request& request, const DeviceBytes& destination, CUstream stream,
                     bool synchronize, rgpuBulk data) {
  keep_to_budget(request, stream);
  Block block = request.take_block();
  if (!block) {
    block = take_block(request, data.size);
    std::memcpy(block.bytes().data(), data.data, data.size);
    request.worker().link.copies() += data.size;
  }
  if (const CUresult result = upload_block(request, destination, stream, std::move(block))) {
    return result;
  }
  return synchronize ? request.driver().cuStreamSynchronize(stream) : CUDA_SUCCESS;
}

HostCalls::Filling fill_from_frames(std::span<Block> blocks) {
  HostCalls::Filling filling;
  for (const Block& block : blocks) filling.pieces.push_back(block.bytes());
  return filling;
}

CUresult mark_stream(Request& request, CUstream stream, Block& block) {
  block = take_block(request, 0);
  if (const CUresult result = block.pin(request.driver())) return result;
  return block.done_after(request.driver(), stream);
}

CUresult upload_late(Request& request, const DeviceBytes& destination, std::size_t size,
                     CUstream stream, rgpuTicket ticket,
                     const std::function<HostCalls::Filling(std::span<Block>)>& fill) {
  if (size > kMaxLateUpload) throw ProtocolError("a late upload is over its limit");
  keep_to_budget(request, stream);
  std::vector<Block> blocks;
  for (std::size_t offset = 0; offset < size; offset += kMaxBulk) {
    Block& block = blocks.emplace_back(take_block(request, std::min(kMaxBulk, size - offset)));
    if (const CUresult result = block.pin(request.driver())) return result;
  }
  Worker& worker = request.worker();
  CUresult result =
      worker.host_calls.enqueue(request.driver(), stream, ticket, RGPU_HOST_FUNCTION, fill(blocks));
  if (result != CUDA_SUCCESS) return result;
  // Every block will be written, so each is kept even if its copy is rejected.
  std::size_t offset = 0;
  for (Block& block : blocks) {
    if (result == CUDA_SUCCESS) result = start_upload(request, destination + offset, stream, block);
    offset += block.bytes().size();
    worker.staging.release_when_done(std::move(block));
  }
  return result;
}

// A waiting lane sends frames itself, while their bytes are in its cache. Regions are left to the
// sender thread, so that the card is kept busy while the lane makes its next calls.
CUresult download(Request& request, const DeviceBytes& source, std::size_t size, CUstream stream,
                  bool synchronize, rgpuTicket ticket, const RegionSpan& span) {
  const Driver& driver = request.driver();
  Downloads& downloads = request.worker().downloads;
  const bool registered = span.size != 0;
  for (std::size_t offset = 0; offset < size; offset += kMaxBulk) {
    keep_to_budget(request, stream);
    const std::size_t part = std::min(kMaxBulk, size - offset);
    const bool last = offset + part == size;
    Block block = take_block(request, part);
    if (const CUresult result = block.pin(driver)) return result;
    if (const CUresult result = (source + offset).read(driver, block.bytes(), stream))
      return result;
    if (const CUresult result = block.done_after(driver, stream)) return result;
    const bool hurry = synchronize ? registered && !last : size >= kWorthSendingEarly;
    if (registered) {
      downloads.add_write(span.part(offset, part), last ? ticket : 0, std::move(block), hurry);
    } else {
      downloads.add({ticket, offset}, std::move(block), hurry);
      if (synchronize) downloads.deliver_finished(request.audience());
    }
  }
  return synchronize ? driver.cuStreamSynchronize(stream) : CUDA_SUCCESS;
}

}  // namespace rgpu::worker
