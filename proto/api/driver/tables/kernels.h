/* Calls that exist only on the wire. kernels.txt numbers them. */
#pragma once

#include "proto/api/driver/tables/driver.h"

/* An event in the value is given by its handle id. */
struct rgpuLaunchAttribute {
  cuuint64_t id;
  cuuint64_t value[8];
};

struct rgpuDescribedKernel {
  cuuint64_t kernel;
  cuuint64_t function;
  rgpuFunctionFacts facts;
};

struct rgpuDeviceLaunch {
  cuuint64_t function;
  cuuint64_t stream;
  rgpuLaunchShape shape;
  cuuint32_t parameter_bytes;
};
static_assert(sizeof(rgpuLaunchAttribute) == 72 && sizeof(rgpuDeviceLaunch) == 48 &&
              sizeof(CUstreamBatchMemOpParams) == 48);

/* A `report` is three runs of bytes, each after its 32-bit length: the JIT options as the driver
 * left them (rgpuJitOption), the information log and the error log. Images arrive as for
 * rgpuLoadModule. */
CUresult rgpuLoadLibrary(CUlibrary* library, size_t offset, rgpuBytes piece, rgpuBytes options,
                         int describes_used, rgpuBytes* report, rgpuBytes* described);

/* `described` has a kernel's function in the current context: an rgpuDescribedKernel, and then its
 * name and its array of rgpuParameter, each after its 32-bit length. It is empty if the function
 * cannot be loaded. With `describes_used`, a load gives the same for each kernel that earlier
 * programs have used. */
CUresult rgpuGetDescribedKernel(CUkernel* kernel, CUlibrary library, const char* name,
                                rgpuBytes* described);
CUresult rgpuGetKernelName(CUkernel kernel, rgpuBytes* name);
CUresult rgpuGetUnifiedFunction(cuuint64_t* address, CUlibrary library, const char* symbol);

/* `given` may be a kernel, whose function in the current context is then described. */
CUresult rgpuDescribeFunction(CUfunction* function, CUfunction given, rgpuFunctionFacts* facts,
                              rgpuBytes* parameters, rgpuBytes* name);
CUresult rgpuFindFunction(CUfunction* function, CUmodule module, const char* name);

/* Each `report` is on the options of the link's creation, and `own_report` on those of the input.
 */
CUresult rgpuLinkCreate(CUlinkState* state, rgpuBytes options, rgpuBytes* report);
CUresult rgpuLinkAdd(CUlinkState state, CUjitInputType type, size_t offset, rgpuBytes piece,
                     const char* name, rgpuBytes options, rgpuBytes* report, rgpuBytes* own_report);
CUresult rgpuLinkComplete(CUlinkState state, size_t* size, rgpuBytes* report);

/* A piece of what this thread's last call made: a linked image, or a graph's description. */
CUresult rgpuFetch(size_t offset, rgpuBytes* piece);

CUresult rgpuLaunchEx(CUfunction function, rgpuLaunchShape shape, CUstream stream,
                      const rgpuLaunchAttribute* attributes, size_t count, rgpuBytes parameters);

/* `parameters` has those of each launch in turn. */
CUresult rgpuLaunchOnDevices(const rgpuDeviceLaunch* launches, size_t count, rgpuBytes parameters,
                             unsigned flags);
CUresult rgpuSetParameterBytes(CUfunction function, int offset, rgpuBytes bytes);

/* With `sizes`, the dynamic shared memory depends on the block: it is sizes[n] up to 32 (n + 1)
 * threads. */
CUresult rgpuSuggestBlock(int* grid, int* block, CUfunction function, const cuuint64_t* sizes,
                          size_t count, size_t shared_bytes, int limit, unsigned flags);
CUresult rgpuClusterOccupancy(int* answer, int wants_size, CUfunction function,
                              rgpuLaunchShape shape, CUstream stream,
                              const rgpuLaunchAttribute* attributes, size_t count);

CUresult rgpuGetStreamAttribute(CUstream stream, rgpuLaunchAttribute* attribute);
CUresult rgpuSetStreamAttribute(CUstream stream, rgpuLaunchAttribute attribute);
