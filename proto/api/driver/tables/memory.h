/* Calls that exist only on the wire. memory.txt numbers them. */
#pragma once

#include "proto/api/driver/tables/driver.h"

/* CUmemAllocationProp and CUmemPoolProps, without their pointers. */
struct rgpuMemoryProperties {
  CUmemAllocationType type;
  CUmemAllocationHandleType handle_types;
  CUmemLocation location;
  cuuint64_t most_bytes; /* of a pool */
  cuuint32_t usage;
  unsigned short compression; /* these two are of an allocation */
  unsigned short rdma_capable;
};

/* Stands for a descriptor that a worker holds. Any worker on that server can redeem it. */
struct rgpuFileTicket {
  cuuint64_t words[4];
};

/* A CUdevResource has a private part, so the worker keeps it and gives out a number, never 0. */
struct rgpuDeviceResource {
  cuuint64_t number;
  cuuint64_t type;
  unsigned processors[4]; /* the start of its CUdevSmResource */
};

/* Precedes the text of each message that rgpuCollectLog returns. */
struct rgpuLogMessage {
  cuuint32_t level;
  cuuint32_t size;
};

/* The most that rgpuDumpLog returns, and that rgpuCollectLog keeps. A driver's log is 25 KiB. */
enum { RGPU_LOG_BYTES = 64 << 10 };

static_assert(sizeof(rgpuMemoryProperties) == 32 && sizeof(rgpuFileTicket) == 32 &&
              sizeof(rgpuDeviceResource) == 32 && sizeof(rgpuLogMessage) == 8 &&
              sizeof(CUmemLocation) == 8 && sizeof(CUmemAccessDesc) == 12 &&
              sizeof(CUipcMemHandle) == 64 && sizeof(CUipcEventHandle) == 64 &&
              sizeof(CUmemPoolPtrExportData) == 64 && sizeof(CUexecAffinityParam) == 8);

extern "C" {

CUresult rgpuCreatePool(CUmemoryPool* pool, rgpuMemoryProperties properties);
CUresult rgpuGetPoolAttribute(cuuint64_t* value, CUmemoryPool pool, CUmemPool_attribute attribute);
CUresult rgpuSetPoolAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, cuuint64_t value);

CUresult rgpuGetGranularity(size_t* granularity, rgpuMemoryProperties properties,
                            CUmemAllocationGranularity_flags option);
CUresult rgpuCreateAllocation(CUmemGenericAllocationHandle* handle, size_t size,
                              rgpuMemoryProperties properties, unsigned long long flags);

/* Fails only if the first does. The others take at most half of what is free, and past that are
 * null. */
CUresult rgpuCreateAllocations(CUmemGenericAllocationHandle* handles, size_t count, size_t size,
                               rgpuMemoryProperties properties);

/* The worker drops an allocation's id at its last release. This may bring `id` back. */
CUresult rgpuRetainAllocation(CUdeviceptr address, cuuint64_t id);
CUresult rgpuGetAllocationProperties(rgpuMemoryProperties* properties,
                                     CUmemGenericAllocationHandle handle);

/* The handle type is a POSIX descriptor. A ticket that nobody honours gives NOT_FOUND. */
CUresult rgpuExportAllocation(rgpuFileTicket* ticket, CUmemGenericAllocationHandle handle,
                              unsigned long long flags);
CUresult rgpuImportAllocation(CUmemGenericAllocationHandle* handle, rgpuFileTicket ticket);
CUresult rgpuExportPool(rgpuFileTicket* ticket, CUmemoryPool pool, unsigned long long flags);
CUresult rgpuImportPool(CUmemoryPool* pool, rgpuFileTicket ticket, unsigned long long flags);
CUresult rgpuWithdrawFile(rgpuFileTicket ticket);

CUresult rgpuCreateLimitedContext(CUcontext* context, const CUexecAffinityParam* limits, int count,
                                  unsigned flags, CUdevice device);

CUresult rgpuGetDeviceResource(rgpuDeviceResource* resource, CUdevice device,
                               CUdevResourceType type);
CUresult rgpuGetContextResource(rgpuDeviceResource* resource, CUcontext context,
                                CUdevResourceType type);
CUresult rgpuGetGreenResource(rgpuDeviceResource* resource, CUgreenCtx green,
                              CUdevResourceType type);
CUresult rgpuSplitResource(unsigned* count, rgpuDeviceResource* groups, rgpuDeviceResource input,
                           rgpuDeviceResource* remaining, unsigned flags, unsigned least);
CUresult rgpuDescribeResources(CUdevResourceDesc* description, const rgpuDeviceResource* resources,
                               unsigned count);

/* `context` becomes the id of its CUcontext. What is made in that ends with `primary`. */
CUresult rgpuCreateGreenContext(CUgreenCtx* green, CUdevResourceDesc description, CUdevice device,
                                unsigned flags, cuuint64_t context, cuuint64_t primary);
CUresult rgpuDestroyGreenContext(CUgreenCtx green);

CUresult rgpuGetLogEnd(CUlogIterator* iterator, unsigned flags);

/* `room` counts the terminating null, which is not returned. */
CUresult rgpuDumpLog(rgpuBytes* lines, CUlogIterator* iterator, size_t room, unsigned flags);

/* Gives the messages since the last call, and says whether to collect those that follow. */
CUresult rgpuCollectLog(rgpuBytes* messages, int collect);

/* The client's standing function of that ticket is called with the KiB over budget. */
CUresult rgpuRegisterNotification(CUasyncCallbackHandle* handle, CUdevice device,
                                  cuuint64_t ticket);

}  // extern "C"
