/* A driver library that does as close to nothing as it can. Behind a proxy, what is measured is the
 * proxy's own cost.
 *
 * One device; device memory is host memory; copies are memcpy and complete at once; kernels do
 * nothing; every function has the signature (u64, u32, u32). Other calls are refused.
 */
#include <cuda.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define OK return CUDA_SUCCESS
#define THE_CONTEXT ((CUcontext)0x1000)
#define TOTAL_MEMORY ((size_t)16 << 30)

static _Thread_local CUcontext current;
static atomic_int primary_refs;

static void* new_handle(void) {
  static atomic_uintptr_t next = 0x10000;
  return (void*)atomic_fetch_add(&next, 16);
}

/* Devices and contexts */

CUresult cuInit(unsigned flags) { OK; }
CUresult cuDriverGetVersion(int* v) {
  *v = CUDA_VERSION;
  OK;
}
CUresult cuDeviceGetCount(int* n) {
  *n = 1;
  OK;
}
CUresult cuDeviceGet(CUdevice* d, int i) {
  *d = 0;
  return i ? CUDA_ERROR_INVALID_DEVICE : CUDA_SUCCESS;
}
CUresult cuDeviceGetName(char* s, int n, CUdevice d) {
  snprintf(s, n, "Null device");
  OK;
}
CUresult cuDeviceGetUuid(CUuuid* u, CUdevice d) {
  memset(u, 0x11, sizeof *u);
  OK;
}
CUresult cuDeviceTotalMem(size_t* n, CUdevice d) {
  *n = TOTAL_MEMORY;
  OK;
}

CUresult cuDeviceGetAttribute(int* v, CUdevice_attribute a, CUdevice d) {
  switch (a) {
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      *v = 1024;
      OK;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
      *v = 32;
      OK;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      *v = 8;
      OK;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
      *v = 1;
      OK;
    default:
      *v = 0;
      OK;
  }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* c, CUdevice d) {
  primary_refs++;
  *c = THE_CONTEXT;
  OK;
}
CUresult cuDevicePrimaryCtxRelease(CUdevice d) {
  primary_refs--;
  OK;
}
CUresult cuDevicePrimaryCtxGetState(CUdevice d, unsigned* flags, int* active) {
  *flags = 0;
  *active = primary_refs > 0;
  OK;
}
CUresult cuCtxSetCurrent(CUcontext c) {
  current = c;
  OK;
}
CUresult cuCtxGetCurrent(CUcontext* c) {
  *c = current;
  OK;
}
CUresult cuCtxGetDevice(CUdevice* d) {
  *d = 0;
  OK;
}
CUresult cuCtxGetApiVersion(CUcontext c, unsigned* v) {
  *v = 3020;
  OK;
}
CUresult cuCtxSynchronize(void) { OK; }

/* Modules and kernels */

CUresult cuModuleLoadData(CUmodule* m, const void* image) {
  *m = new_handle();
  OK;
}
CUresult cuModuleUnload(CUmodule m) { OK; }
CUresult cuModuleGetFunction(CUfunction* f, CUmodule m, const char* name) {
  *f = new_handle();
  OK;
}

CUresult cuLibraryLoadData(CUlibrary* l, const void* image, CUjit_option* names, void** values,
                           unsigned count, CUlibraryOption* own_names, void** own_values,
                           unsigned own_count) {
  *l = new_handle();
  OK;
}
CUresult cuLibraryGetKernel(CUkernel* k, CUlibrary l, const char* name) {
  *k = new_handle();
  OK;
}
CUresult cuKernelGetFunction(CUfunction* f, CUkernel k) {
  *f = (CUfunction)((char*)k + 8);
  OK;
}
CUresult cuFuncGetName(const char** name, CUfunction f) {
  *name = "nothing";
  OK;
}

CUresult cuFuncGetAttribute(int* v, CUfunction_attribute a, CUfunction f) {
  *v = a == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0;
  OK;
}

CUresult cuFuncGetParamInfo(CUfunction f, size_t i, size_t* offset, size_t* size) {
  static const size_t offsets[] = {0, 8, 12}, sizes[] = {8, 4, 4};
  if (i >= 3) return CUDA_ERROR_INVALID_VALUE;
  *offset = offsets[i];
  if (size) *size = sizes[i];
  OK;
}

CUresult cuLaunchKernel(CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                        unsigned by, unsigned bz, unsigned shared, CUstream s, void** params,
                        void** extra) {
  return (uint64_t)bx * by * bz > 1024 ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

/* Streams and events: everything has always already finished */

CUresult cuStreamCreate(CUstream* s, unsigned flags) {
  *s = new_handle();
  OK;
}
CUresult cuStreamDestroy(CUstream s) { OK; }
CUresult cuStreamSynchronize(CUstream s) { OK; }
CUresult cuStreamQuery(CUstream s) { OK; }
CUresult cuStreamWriteValue32(CUstream s, CUdeviceptr d, cuuint32_t v, unsigned flags) {
  atomic_store((_Atomic cuuint32_t*)d, v);
  OK;
}
CUresult cuStreamGetCtx(CUstream s, CUcontext* c) {
  *c = THE_CONTEXT;
  OK;
}
CUresult cuStreamIsCapturing(CUstream s, CUstreamCaptureStatus* st) {
  *st = CU_STREAM_CAPTURE_STATUS_NONE;
  OK;
}
CUresult cuEventCreate(CUevent* e, unsigned flags) {
  *e = new_handle();
  OK;
}
CUresult cuEventDestroy(CUevent e) { OK; }
CUresult cuEventRecord(CUevent e, CUstream s) { OK; }
CUresult cuEventQuery(CUevent e) { OK; }
CUresult cuEventSynchronize(CUevent e) { OK; }

/* Memory. Freed blocks are kept and reused, so a proxy that allocates staging
 * buffers for every copy is not charged for this driver's page faults. */

enum { MAX_BLOCKS = 256 };
static struct {
  void* base;
  size_t size;
  int used;
} blocks[MAX_BLOCKS];
static pthread_mutex_t blocks_lock = PTHREAD_MUTEX_INITIALIZER;

/* A worker under ThreadSanitizer has the same address layout as its client, so there the blocks
 * are put where neither has anything else. */
static void* map_block(uintptr_t index, size_t size) {
  void* hint = NULL;
#ifdef __SANITIZE_THREAD__
  hint = (void*)(0x4000000000 + (index << 28));
#endif
  void* block = mmap(hint, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return block == MAP_FAILED ? NULL : block;
}

static CUresult take_block(void** out, size_t size) {
  if (size == 0) return CUDA_ERROR_INVALID_VALUE;
  *out = NULL;
  pthread_mutex_lock(&blocks_lock);
  for (int i = 0; i < MAX_BLOCKS && !*out; i++) {
    if (!blocks[i].base) {
      if (size > TOTAL_MEMORY || !(blocks[i].base = map_block(i, size))) break;
      blocks[i].size = size;
    }
    if (!blocks[i].used && blocks[i].size == size) {
      blocks[i].used = 1;
      *out = blocks[i].base;
    }
  }
  pthread_mutex_unlock(&blocks_lock);
  return *out ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult give_block(void* base) {
  int i = 0;
  pthread_mutex_lock(&blocks_lock);
  while (i < MAX_BLOCKS && !(blocks[i].used && blocks[i].base == base)) i++;
  if (i < MAX_BLOCKS) blocks[i].used = 0;
  pthread_mutex_unlock(&blocks_lock);
  return i < MAX_BLOCKS ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemAlloc(CUdeviceptr* d, size_t n) {
  void* p = NULL;
  CUresult r = take_block(&p, n);
  *d = (uintptr_t)p;
  return r;
}
CUresult cuMemFree(CUdeviceptr d) { return give_block((void*)d); }
CUresult cuMemAllocHost(void** p, size_t n) { return take_block(p, n); }
CUresult cuMemHostAlloc(void** p, size_t n, unsigned flags) { return take_block(p, n); }
CUresult cuMemFreeHost(void* p) { return give_block(p); }
CUresult cuMemHostRegister(void* p, size_t n, unsigned flags) { OK; }
CUresult cuMemHostUnregister(void* p) { OK; }
CUresult cuMemHostGetDevicePointer(CUdeviceptr* d, void* p, unsigned flags) {
  *d = (uintptr_t)p;
  OK;
}
CUresult cuMemHostGetFlags(unsigned* flags, void* p) {
  *flags = CU_MEMHOSTALLOC_DEVICEMAP;
  OK;
}
CUresult cuMemGetInfo(size_t* avail, size_t* total) {
  *avail = *total = TOTAL_MEMORY;
  OK;
}

CUresult cuPointerGetAttribute(void* out, CUpointer_attribute a, CUdeviceptr p) {
  switch (a) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      *(CUcontext*)out = THE_CONTEXT;
      OK;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      *(unsigned*)out = CU_MEMORYTYPE_DEVICE;
      OK;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      *(CUdeviceptr*)out = p;
      OK;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      *(int*)out = 0;
      OK;
    default:
      return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuMemcpyHtoD(CUdeviceptr d, const void* h, size_t n) {
  memcpy((void*)d, h, n);
  OK;
}
CUresult cuMemcpyDtoH(void* h, CUdeviceptr d, size_t n) {
  memcpy(h, (void*)d, n);
  OK;
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr d, const void* h, size_t n, CUstream s) {
  memcpy((void*)d, h, n);
  OK;
}
CUresult cuMemcpyDtoHAsync(void* h, CUdeviceptr d, size_t n, CUstream s) {
  memcpy(h, (void*)d, n);
  OK;
}
