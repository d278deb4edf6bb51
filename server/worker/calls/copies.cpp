// Copies whose bytes travel in frames.

#include "server/worker/calls/staged.hpp"

namespace rgpu::worker {

CUresult by_hand::rgpuUpload(Request& request, CUdeviceptr destination, CUstream stream,
                             int synchronize, rgpuBulk data) {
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
  return synchronize != 0 ? request.driver().cuStreamSynchronize(stream) : CUDA_SUCCESS;
}

CUresult by_hand::rgpuUploadLate(Request& request, CUdeviceptr destination, size_t size,
                                 CUstream stream, rgpuTicket ticket) {
  return upload_late(request, destination, size, stream, ticket, [](std::span<Block> blocks) {
    HostCalls::Filling filling;
    for (const Block& block : blocks) filling.pieces.push_back(block.bytes());
    return filling;
  });
}

CUresult by_hand::rgpuDownload(Request& request, CUdeviceptr source, size_t size, CUstream stream,
                               int synchronize, rgpuTicket ticket) {
  return download(request, source, size, stream, synchronize != 0, ticket);
}

}  // namespace rgpu::worker
