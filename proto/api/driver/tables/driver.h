/* Calls that exist only on the wire. They carry the driver functions whose own signatures cannot:
 * those with callbacks, untyped pointers or host memory. driver.txt numbers them. */
#pragma once

#include "proto/api/driver/driver_api.hpp"

/* Bytes inside the command, or inside the reply. An output is returned even if the call fails. */
struct rgpuBytes {
  const void* data;
  size_t size;
};

/* Bytes that go from the program's memory to the link, unless they are few. */
struct rgpuBulk {
  const void* data;
  size_t size;
};

/* Names work that the client does when a stream gets there. If a deferred call with a ticket
 * fails, the worker sends a Dropped frame. */
using rgpuTicket = cuuint64_t;

struct rgpuLaunchShape {
  unsigned grid[3];
  unsigned block[3];
  unsigned shared_bytes;
};

/* Where the worker's mappings, and so device addresses, are expected to lie. */
struct rgpuWindow {
  cuuint64_t base;
  cuuint64_t size;
};

struct rgpuAttribute {
  CUresult result;
  int value;
};

struct rgpuParameter {
  cuuint32_t offset;
  cuuint32_t size;
};

struct rgpuFunctionFacts {
  int knows_parameters; /* 0 if the driver is too old to tell */
  int needs_clusters;   /* the grid must be a multiple of a size that is compiled in */
  int takes_any_block;  /* no shape of block is compiled in */
  rgpuAttribute attributes[CU_FUNC_ATTRIBUTE_MAX];
};

struct rgpuJitOption {
  cuuint64_t option;
  cuuint64_t value; /* for a log buffer, whether there is one */
};

/* Client memory that the worker may reach without frames. The link gives the numbers a meaning. */
struct rgpuRegionSpan {
  cuuint64_t address;
  cuuint64_t size;
  cuuint64_t key;
};

/* As EventRecord in proto/wire/wire.hpp. */
struct rgpuEventRecord {
  cuuint64_t event;
  cuuint64_t number;
};

/* The structs that cross as their bytes. */
static_assert(sizeof(rgpuLaunchShape) == 28 && sizeof(rgpuWindow) == 16 &&
              sizeof(rgpuAttribute) == 8 && sizeof(rgpuParameter) == 8 &&
              sizeof(rgpuJitOption) == 16 && sizeof(rgpuRegionSpan) == 24 && sizeof(CUuuid) == 16 &&
              sizeof(CUdevprop) == 56);

enum rgpuHostCallKind { RGPU_HOST_FUNCTION = 0, RGPU_STREAM_CALLBACK = 1 };
enum rgpuUploadKind { RGPU_UPLOAD_ASYNC = 0, RGPU_UPLOAD_SYNC = 1, RGPU_UPLOAD_LATE = 2 };

/* `attributes` is one run of rgpuAttribute for each device, indexed by CUdevice_attribute. */
CUresult rgpuOpen(rgpuWindow* window, int* devices, rgpuBytes* attributes);

/* The last command of a thread. */
CUresult rgpuCloseLane();

/* A primary context keeps one handle, `id`, through every release and reset. */
CUresult rgpuPrimaryRetain(CUdevice device, cuuint64_t id);
CUresult rgpuPrimaryRelease(CUdevice device, cuuint64_t id, int reset, int* active);

/* An image arrives in pieces, the last of them with the load. `options` and `results` are arrays
 * of rgpuJitOption. */
CUresult rgpuStageImage(size_t offset, rgpuBytes piece);
CUresult rgpuLoadModule(CUmodule* module, size_t offset, rgpuBytes piece, rgpuBytes options,
                        rgpuBytes* results, rgpuBytes* info_log, rgpuBytes* error_log);

/* `parameters` is an array of rgpuParameter. */
CUresult rgpuGetFunction(CUfunction* function, CUmodule module, const char* name,
                         rgpuFunctionFacts* facts, rgpuBytes* parameters);

/* `parameters` is laid out as the kernel reads it. */
CUresult rgpuLaunch(CUfunction function, rgpuLaunchShape shape, CUstream stream,
                    rgpuBytes parameters);

/* When the stream gets here, the worker sends a HostCall frame and holds it until HostDone. */
CUresult rgpuHostCall(CUstream stream, rgpuTicket ticket, rgpuHostCallKind kind);

/* Records the event. The worker sends a RecordDone frame when the stream gets there. */
CUresult rgpuRecordAndWatch(CUevent event, CUstream stream, cuuint64_t number);

/* The thread's next reply follows an EventTimes frame, with those of these that are done. */
CUresult rgpuTimeEvents(const rgpuEventRecord* records, size_t count);

/* `plural` chooses the rules of cuPointerGetAttributes. A context comes back as its handle. */
CUresult rgpuGetPointerAttribute(cuuint64_t* value, CUpointer_attribute attribute,
                                 CUdeviceptr pointer, int plural);
CUresult rgpuSetPointerAttribute(cuuint64_t value, CUpointer_attribute attribute,
                                 CUdeviceptr pointer);

CUresult rgpuUpload(CUdeviceptr destination, CUstream stream, int synchronize, rgpuBulk data);

/* As a host call, which the client answers with LateBytes frames before its HostDone. */
CUresult rgpuUploadLate(CUdeviceptr destination, size_t size, CUstream stream, rgpuTicket ticket);

/* The bytes come back in Delivery frames, before any reply or host call that follows them. */
CUresult rgpuDownload(CUdeviceptr source, size_t size, CUstream stream, int synchronize,
                      rgpuTicket ticket);

/* The calls below need a link with registered regions. With a ticket other than 0, the worker names
 * it in a Finished frame once it no longer uses the span. */

/* On shared memory: the worker maps the span, and registers it with the driver, if it can. */
CUresult rgpuMapRegion(rgpuRegionSpan span, int* mapped);
CUresult rgpuUnmapRegion(rgpuRegionSpan span);

/* On verbs, RGPU_UPLOAD_LATE makes it a host call, after which the worker reads the span. */
CUresult rgpuUploadSpan(CUdeviceptr destination, rgpuRegionSpan source, CUstream stream,
                        rgpuUploadKind kind, rgpuTicket ticket);
CUresult rgpuDownloadSpan(rgpuRegionSpan destination, CUdeviceptr source, CUstream stream,
                          int synchronize, rgpuTicket ticket);

/* For `rgpu net-perf`, on any link: bytes that go no further than the worker's pinned memory, and
 * bytes that come from there. They travel in frames if the span is empty. */
CUresult rgpuSink(rgpuRegionSpan source, rgpuBulk data);
CUresult rgpuSource(rgpuRegionSpan destination, size_t size, rgpuTicket ticket);
