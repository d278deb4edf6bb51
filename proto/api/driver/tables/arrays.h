/* Calls that exist only on the wire. arrays.txt numbers them. */
#pragma once

#include "proto/api/driver/copy_shape.hpp"
#include "proto/api/driver/tables/driver.h"

/* The device's end of a copy whose bytes cross the link without gaps, row after row. A command
 * moves those from `offset` on. The end is an array, or of type CU_MEMORYTYPE_DEVICE. */
struct rgpuRows {
  rgpu::CopyEnd end;
  cuuint64_t width;
  cuuint64_t height;
  cuuint64_t depth;
  cuuint64_t offset;
};

/* A CUDA_RESOURCE_DESC. */
struct rgpuResource {
  cuuint32_t type;
  cuuint32_t flags;
  cuuint64_t place; /* an address, or the handle of an array or a mipmapped array */
  cuuint32_t format;
  cuuint32_t channels;
  cuuint64_t width; /* for linear memory, its size in bytes */
  cuuint64_t height;
  cuuint64_t pitch;
};

/* A CUarrayMapInfo, with handles for its array and its memory. */
struct rgpuArrayMapping {
  cuuint64_t resource;
  cuuint64_t memory;
  cuuint64_t offset;
  cuuint64_t subresource[4];
  cuuint32_t resource_type, subresource_type, operation, memory_type, devices, flags;
};

struct rgpuColor {
  float channels[4];
};

enum rgpuTensorKind { RGPU_TENSOR_TILED = 0, RGPU_TENSOR_IM2COL = 1, RGPU_TENSOR_IM2COL_WIDE = 2 };

/* The arguments of the three cuTensorMapEncode functions. What a kind does not take is 0. */
struct rgpuTensor {
  cuuint64_t address;
  cuuint64_t sizes[5];
  cuuint64_t strides[4];
  cuuint32_t box[5];
  cuuint32_t steps[5];
  int lower_corner[3];
  int upper_corner[3];
  cuuint32_t kind, type, rank, channels, pixels, interleave, mode, swizzle, promotion, fill;
};

/* A CUtensorMap, without its alignment. */
struct rgpuTensorMap {
  cuuint64_t words[16];
};

static_assert(sizeof(rgpuRows) == 96 && sizeof(rgpuResource) == 48 && sizeof(rgpuColor) == 16 &&
              sizeof(rgpuArrayMapping) == 80 && sizeof(CUarrayMapInfo::subresource) == 32 &&
              sizeof(rgpuTensor) == 184 && sizeof(rgpuTensorMap) == sizeof(CUtensorMap) &&
              sizeof(CUDA_ARRAY_DESCRIPTOR) == 24 && sizeof(CUDA_ARRAY3D_DESCRIPTOR) == 40 &&
              sizeof(CUDA_ARRAY_SPARSE_PROPERTIES) == 48 &&
              sizeof(CUDA_ARRAY_MEMORY_REQUIREMENTS) == 32 && sizeof(CUDA_TEXTURE_DESC) == 104 &&
              sizeof(CUDA_RESOURCE_VIEW_DESC) == 112);

/* Copies whose ends are both on the server, so neither is of type CU_MEMORYTYPE_HOST. The contexts
 * are handles. A `blocking` copy is ordered with the work of both, as cuMemcpyPeer is. */
CUresult rgpuCopyRows(rgpu::StridedCopy copy, CUstream stream);
CUresult rgpuCopyBetweenContexts(rgpu::StridedCopy copy, cuuint64_t to_context,
                                 cuuint64_t from_context, CUstream stream, int blocking);

/* As rgpuUpload and the others of those names. */
CUresult rgpuUploadRows(rgpuRows destination, CUstream stream, int synchronize, rgpuBulk data);
CUresult rgpuUploadRowsLate(rgpuRows destination, size_t size, CUstream stream, rgpuTicket ticket);
CUresult rgpuDownloadRows(rgpuRows source, size_t size, CUstream stream, int synchronize,
                          rgpuTicket ticket);
CUresult rgpuUploadRowsSpan(rgpuRows destination, rgpuRegionSpan source, CUstream stream,
                            rgpuUploadKind kind, rgpuTicket ticket);
CUresult rgpuDownloadRowsSpan(rgpuRegionSpan destination, rgpuRows source, CUstream stream,
                              int synchronize, rgpuTicket ticket);

/* On shared memory. One end is of type CU_MEMORYTYPE_HOST, and its place is an offset in the span.
 */
CUresult rgpuCopySpanRows(rgpu::StridedCopy copy, rgpuRegionSpan span, CUstream stream,
                          int synchronize, rgpuTicket ticket);

CUresult rgpuMapArrays(const rgpuArrayMapping* mappings, unsigned count, CUstream stream);

/* Device code reads these objects, so they keep the driver's values. */
CUresult rgpuTexObjectCreate(CUtexObject* object, const rgpuResource* resource,
                             const CUDA_TEXTURE_DESC* sampler, const CUDA_RESOURCE_VIEW_DESC* view);
CUresult rgpuTexObjectGetResource(rgpuResource* resource, CUtexObject object);
CUresult rgpuSurfObjectCreate(CUsurfObject* object, const rgpuResource* resource);
CUresult rgpuSurfObjectGetResource(rgpuResource* resource, CUsurfObject object);

CUresult rgpuTexRefSetBorderColor(CUtexref reference, const rgpuColor* color);
CUresult rgpuTexRefGetBorderColor(rgpuColor* color, CUtexref reference);

CUresult rgpuTensorMapEncode(rgpuTensorMap* map, rgpuTensor tensor);
CUresult rgpuTensorMapReplaceAddress(rgpuTensorMap* map, CUdeviceptr address);
