#include "proto/api/driver/copy_batch.hpp"

namespace rgpu {
namespace {

bool is_valid(const BatchedCopy& entry, unsigned flags) {
  return !entry.copy.is_empty() && entry.order >= CU_MEMCPY_SRC_ACCESS_ORDER_STREAM &&
         entry.order <= CU_MEMCPY_SRC_ACCESS_ORDER_ANY &&
         flags <= CU_MEMCPY_FLAG_PREFER_OVERLAP_WITH_COMPUTE;
}

bool read_operand(CopyEnd& end, const CUmemcpy3DOperand& operand, const CUextent3D& extent,
                  std::size_t element) {
  if (operand.type == CU_MEMCPY_OPERAND_TYPE_ARRAY) {
    const CUoffset3D& offset = operand.op.array.offset;
    end = array_end(operand.op.array.array, 0);
    end.y = offset.y;
    end.z = offset.z;
    return !__builtin_mul_overflow(offset.x, element, &end.x);
  }
  const auto& rows = operand.op.ptr;
  end = unified_end(rows.ptr);
  end.height = rows.layerHeight;
  return operand.type == CU_MEMCPY_OPERAND_TYPE_POINTER &&
         (rows.rowLength == 0 || rows.rowLength >= extent.width) &&
         (rows.layerHeight == 0 || rows.layerHeight >= extent.height) &&
         !__builtin_mul_overflow(rows.rowLength, element, &end.pitch);
}

}  // namespace

Batch read_batch(const CUdeviceptr* to, const CUdeviceptr* from, const std::size_t* sizes,
                 std::size_t count, const CUmemcpyAttributes* attributes, const std::size_t* starts,
                 std::size_t attribute_count) {
  if (to == nullptr || from == nullptr || sizes == nullptr || attributes == nullptr ||
      starts == nullptr || attribute_count == 0 || attribute_count > count || starts[0] != 0) {
    return {};
  }
  Batch batch;
  for (std::size_t run = 0; run < attribute_count; ++run) {
    const std::size_t end = run + 1 < attribute_count ? starts[run + 1] : count;
    if (end <= starts[run] || end > count) return {};
    for (std::size_t i = starts[run]; i < end; ++i) {
      batch.copies.push_back(
          {{unified_end(to[i]), unified_end(from[i]), sizes[i]}, attributes[run].srcAccessOrder});
      if (!is_valid(batch.copies.back(), attributes[run].flags)) return {{}, i};
    }
  }
  return batch;
}

Batch read_batch(const CUDA_MEMCPY3D_BATCH_OP* operations, std::size_t count,
                 unsigned long long flags,
                 const std::function<std::size_t(CUarray)>& element_bytes) {
  if (operations == nullptr || flags != 0) return {};
  Batch batch;
  for (std::size_t i = 0; i < count; ++i) {
    const CUDA_MEMCPY3D_BATCH_OP& operation = operations[i];
    std::optional<std::size_t> element;
    for (const CUmemcpy3DOperand* operand : {&operation.src, &operation.dst}) {
      if (operand->type != CU_MEMCPY_OPERAND_TYPE_ARRAY) continue;
      const std::size_t bytes = element_bytes(operand->op.array.array);
      if (element.value_or(bytes) != bytes) return {{}, i};
      element = bytes;
    }
    const std::size_t unit = element.value_or(1);
    const CUextent3D& extent = operation.extent;
    BatchedCopy entry{{{}, {}, 0, extent.height, extent.depth}, operation.srcAccessOrder};
    if (__builtin_mul_overflow(extent.width, unit, &entry.copy.width) ||
        !read_operand(entry.copy.to, operation.dst, extent, unit) ||
        !read_operand(entry.copy.from, operation.src, extent, unit) ||
        !is_valid(entry, operation.flags)) {
      return {{}, i};
    }
    batch.copies.push_back(entry);
  }
  return batch;
}

}  // namespace rgpu
