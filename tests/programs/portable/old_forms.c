/* The forms that cuda.h now hides, by their exported names. Those of graphs are elsewhere. */

#define __CUDA_API_VERSION_INTERNAL
#include "../harness.h"

CUresult cuProfilerStart(void);
CUresult cuProfilerStop(void);

static void check_batches(CUstream stream) {
  unsigned* host = pinned_zeros(8);
  const CUdeviceptr device = device_zeros(8);
  CUdeviceptr to[] = {device, device + 4}, from[] = {(CUdeviceptr)(host + 1), (CUdeviceptr)host};
  size_t sizes[] = {4, 4}, first = 0, failed = 0;
  CUmemcpyAttributes order = {.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
  host[0] = 1;
  host[1] = 2;
  CU(cuMemcpyBatchAsync(to, from, sizes, 2, &order, &first, 1, &failed, stream));
  CU(cuStreamSynchronize(stream));

  CUDA_MEMCPY3D_BATCH_OP back = {.extent = {8, 1, 1}, .srcAccessOrder = order.srcAccessOrder};
  back.src.type = back.dst.type = CU_MEMCPY_OPERAND_TYPE_POINTER;
  back.src.op.ptr.ptr = device;
  back.dst.op.ptr.ptr = (CUdeviceptr)host;
  CU(cuMemcpy3DBatchAsync(1, &back, &failed, 0, stream));
  CU(cuStreamSynchronize(stream));
  CHECK(host[0] == 2 && host[1] == 1);
}

static void check_hints(CUstream stream) {
  CUdeviceptr managed = 0;
  int preferred = -9, prefetched = -9;
  CU(cuMemAllocManaged(&managed, MIB, CU_MEM_ATTACH_GLOBAL));
  CU(cuMemAdvise(managed, MIB, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, CU_DEVICE_CPU));
  CU(cuMemPrefetchAsync(managed, MIB, 0, stream));
  CU(cuStreamSynchronize(stream));
  CU(cuMemRangeGetAttribute(&preferred, 4, CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION, managed,
                            MIB));
  CU(cuMemRangeGetAttribute(&prefetched, 4, CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION, managed,
                            MIB));
  CHECK(preferred == CU_DEVICE_CPU && prefetched == 0);
  REJECTED(cuMemPrefetchAsync(managed, MIB, 99, stream));
}

CASE(old_forms) {
  start();
  CUstream stream = new_stream(0);
  check_batches(stream);
  check_hints(stream);
  CU(cuProfilerStart());
  CU(cuProfilerStop());

  void* found = NULL;
  CU(cuGetProcAddress("cuCtxCreate", &found, 11030, 0));
  CHECK(found == (void*)cuCtxCreate_v2);
  CUcontext made[2] = {NULL, NULL}, current = NULL;
  CU(cuCtxCreate_v2(&made[0], 0, 0));
  CU(cuCtxCreate_v3(&made[1], NULL, 0, 0, 0));
  for (int i = 1; i >= 0; i--) {
    CU(cuCtxGetCurrent(&current));
    CHECK(current == made[i]);
    CU(cuCtxDestroy(current));
  }
}
