// The arguments of cuMemcpyBatchAsync and cuMemcpy3DBatchAsync, as a list of copies.
#pragma once

#include <functional>
#include <vector>

#include "proto/api/driver/strided_copy.hpp"

namespace rgpu {

struct BatchedCopy {
  StridedCopy copy;
  CUmemcpySrcAccessOrder order;
};

// It has no copies if the arguments break a rule of the manual. Hints are left out.
struct Batch {
  std::vector<BatchedCopy> copies;
  std::size_t bad_index = SIZE_MAX;  // if one copy is to blame
};

Batch read_batch(const CUdeviceptr* to, const CUdeviceptr* from, const std::size_t* sizes,
                 std::size_t count, const CUmemcpyAttributes* attributes, const std::size_t* starts,
                 std::size_t attribute_count);

// `element_bytes` gives 0 for a handle that is not an array's.
Batch read_batch(const CUDA_MEMCPY3D_BATCH_OP* operations, std::size_t count,
                 unsigned long long flags,
                 const std::function<std::size_t(CUarray)>& element_bytes);

}  // namespace rgpu
