/* Calls that exist only on the wire. mirrors.txt numbers them. */
#pragma once

#include "proto/api/driver/tables/driver.h"

enum rgpuMirrorKind {
  RGPU_MIRROR_PINNED = 0,     /* at the client's own address, or not at all */
  RGPU_MIRROR_REGISTERED = 1, /* there if possible */
  RGPU_MIRROR_PAGEABLE = 2,   /* anywhere, and for good; the driver is not told of it */
  RGPU_MIRROR_MANAGED = 3,    /* the driver's own, which ends with `context` and `owner` */
};

enum rgpuDirection { RGPU_BY_ADDRESS = 0, RGPU_TO_DEVICE = 1, RGPU_TO_HOST = 2 };

struct rgpuRangeAttribute {
  cuuint64_t attribute;
  cuuint64_t size;
};
static_assert(sizeof(rgpuRangeAttribute) == 16 && sizeof(CUmemLocation) == 8);

/* Before rgpuOpen. From here on, what the driver prints comes in frames. `visible_devices` is the
 * client's CUDA_VISIBLE_DEVICES, or null, and `variables` are those of proto/wire/variables.hpp.
 * The client has reserved the driver's low addresses from `low_start` on, or none if that is 0. */
CUresult rgpuConfigure(const char* visible_devices, rgpuBytes variables, cuuint64_t low_start);

/* Returns once this many Changes frames have been applied, and the device can reach just those
 * mirrors that are not dormant. */
CUresult rgpuAwaitChanges(cuuint64_t frames);

/* Both ends start with a last synced copy of zeros. With a span, which must be on shared memory,
 * the worker maps that, and no changes are sent. `device` is 0 if the address is taken. */
CUresult rgpuMirror(CUdeviceptr* device, cuuint64_t address, size_t size, rgpuMirrorKind kind,
                    rgpuRegionSpan span, cuuint64_t context, cuuint64_t owner);
CUresult rgpuUnmirror(cuuint64_t address);

/* Waits for the context's work as a free of pinned memory does. cuCtxSynchronize would also spoil
 * every capture in the context. */
CUresult rgpuWaitLikeFree();

/* cuMemFree for managed memory, in a context that has no work. It shows nothing to be done. */
CUresult rgpuFreeUnused(CUdeviceptr address);

/* A copy of which the worker has both ends. */
CUresult rgpuCopy(CUdeviceptr destination, CUdeviceptr source, size_t size, rgpuDirection direction,
                  CUstream stream, int synchronize);

/* `values` has each attribute's bytes in turn. `plural` chooses cuMemRangeGetAttributes. */
CUresult rgpuGetRangeAttributes(rgpuBytes* values, const rgpuRangeAttribute* attributes,
                                size_t count, CUdeviceptr address, size_t size, int plural);
