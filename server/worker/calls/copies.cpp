// Copies between the link and the device, through staging blocks. None makes the lane wait for
// the device unless the program's call does, or the staging budget is spent.

#include <chrono>
#include <thread>

#include "server/worker/request.hpp"

namespace rgpu::worker {
namespace {

// Larger downloads are sent as soon as they are done, and not only with the next reply.
constexpr std::size_t kWorthSendingEarly = 64 << 10;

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

CUresult start_upload(Request& request, CUdeviceptr destination, CUstream stream, Block& block) {
  const Driver& driver = request.driver();
  const auto bytes = block.bytes();
  if (const CUresult result =
          driver.cuMemcpyHtoDAsync_v2(destination, bytes.data(), bytes.size(), stream)) {
    return result;
  }
  return block.done_after(driver, stream);
}

}  // namespace

CUresult by_hand::rgpuUpload(Request& request, CUdeviceptr destination, CUstream stream,
                             int synchronize, rgpuBulk data) {
  keep_to_budget(request, stream);
  Block block = request.take_block();
  if (!block) {
    block = take_block(request, data.size);
    std::memcpy(block.bytes().data(), data.data, data.size);
  }
  if (const CUresult result = block.pin(request.driver())) return result;
  if (const CUresult result = start_upload(request, destination, stream, block)) return result;
  request.worker().staging.release_when_done(std::move(block));
  return synchronize != 0 ? request.driver().cuStreamSynchronize(stream) : CUDA_SUCCESS;
}

CUresult by_hand::rgpuUploadLate(Request& request, CUdeviceptr destination, size_t size,
                                 CUstream stream, rgpuTicket ticket) {
  if (size > kMaxLateUpload) throw ProtocolError("a late upload is over its limit");
  keep_to_budget(request, stream);
  std::vector<Block> blocks;
  HostCalls::Pieces pieces;
  for (std::size_t offset = 0; offset < size; offset += kMaxBulk) {
    Block& block = blocks.emplace_back(take_block(request, std::min(kMaxBulk, size - offset)));
    if (const CUresult result = block.pin(request.driver())) return result;
    pieces.push_back(block.bytes());
  }
  Worker& worker = request.worker();
  CUresult result = worker.host_calls.enqueue(request.driver(), stream, ticket, RGPU_HOST_FUNCTION,
                                              std::move(pieces));
  if (result != CUDA_SUCCESS) return result;
  // The client will write to every block, so each is kept even if its copy is rejected.
  for (Block& block : blocks) {
    if (result == CUDA_SUCCESS) result = start_upload(request, destination, stream, block);
    destination += block.bytes().size();
    worker.staging.release_when_done(std::move(block));
  }
  return result;
}

CUresult by_hand::rgpuDownload(Request& request, CUdeviceptr source, size_t size, CUstream stream,
                               int synchronize, rgpuTicket ticket) {
  const Driver& driver = request.driver();
  Downloads& downloads = request.worker().downloads;
  for (std::size_t offset = 0; offset < size; offset += kMaxBulk) {
    keep_to_budget(request, stream);
    const std::size_t part = std::min(kMaxBulk, size - offset);
    Block block = take_block(request, part);
    if (const CUresult result = block.pin(driver)) return result;
    if (const CUresult result =
            driver.cuMemcpyDtoHAsync_v2(block.bytes().data(), source + offset, part, stream)) {
      return result;
    }
    if (const CUresult result = block.done_after(driver, stream)) return result;
    downloads.add({ticket, offset}, std::move(block),
                  synchronize == 0 && size >= kWorthSendingEarly);
    if (synchronize != 0) downloads.deliver_finished(request.audience());
  }
  return synchronize != 0 ? driver.cuStreamSynchronize(stream) : CUDA_SUCCESS;
}

}  // namespace rgpu::worker
