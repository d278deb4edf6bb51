// Copies whose bytes travel in frames.

#include "server/worker/api/driver/memory/staged.hpp"

namespace rgpu::worker {

CUresult by_hand::rgpuUpload(Request& request, CUdeviceptr destination, CUstream stream,
                             int synchronize, rgpuBulk data) {
  return upload_bulk(request, destination, stream, synchronize != 0, data);
}

CUresult by_hand::rgpuUploadLate(Request& request, CUdeviceptr destination, size_t size,
                                 CUstream stream, rgpuTicket ticket) {
  return upload_late(request, destination, size, stream, ticket, fill_from_frames);
}

CUresult by_hand::rgpuDownload(Request& request, CUdeviceptr source, size_t size, CUstream stream,
                               int synchronize, rgpuTicket ticket) {
  return download(request, source, size, stream, synchronize != 0, ticket);
}

}  // namespace rgpu::worker
