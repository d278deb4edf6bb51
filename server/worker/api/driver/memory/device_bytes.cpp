#include "server/worker/api/driver/memory/device_bytes.hpp"

#include <algorithm>

#include "proto/api/driver/strided_copy.hpp"

namespace rgpu::worker {

// A run of the rows' bytes is at most five boxes: the rest of a row, the rest of a slice, whole
// slices, whole rows, and the start of a row.
CUresult DeviceBytes::copy_rows(const Driver& driver, std::span<const std::byte> host, bool writes,
                                CUstream stream) const {
  for (std::size_t done = 0; done < host.size();) {
    const std::size_t left = host.size() - done;
    const std::size_t row = (start + done) / rows->width;
    const CUoffset3D at{(start + done) % rows->width, row % rows->height, row / rows->height};
    StridedCopy copy{rows->end, host_end(&host[done]), std::min(rows->width - at.x, left)};
    if (copy.width == rows->width) copy.height = std::min(rows->height - at.y, left / rows->width);
    if (copy.width == rows->width && copy.height == rows->height) {
      copy.depth = left / rows->width / rows->height;
    }
    copy.to.x += at.x;
    copy.to.y += at.y;
    copy.to.z += at.z;
    if (!writes) std::swap(copy.to, copy.from);
    const CUDA_MEMCPY3D parameters = as_memcpy3d(spelled_out(copy));
    if (const CUresult result = driver.cuMemcpy3DAsync_v2(&parameters, stream)) return result;
    done += copy.width * copy.height * copy.depth;
  }
  return CUDA_SUCCESS;
}

}  // namespace rgpu::worker
