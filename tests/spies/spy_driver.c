/* A driver for `rgpud --driver`, in front of the CPU device; see spy.h. Its words:
 *
 *   gpu-dma-buf, gpu-peermem     what the device says that it can do
 *   gpu-orders, gpu-cannot-flush how it treats a card's writes
 *   flush-fails                  every flush of those but the first fails
 *   no-portable                  it registers no shared memory
 *   early-flags                  cuStreamWriteValue32 does not wait for its stream
 *   talk                         cuInit prints a variable on stderr
 *   give-up                      a launch aborts a worker
 *   fail-doomed                  the calls of programs/doomed.h run out of memory
 *   daemon                       cuIpcGetMemHandle starts a process that tries to get away
 *   hang                         cuMemsetD16 never returns
 *   damage, drop, swap, lose-return    what happens to blocks of `rgpu net-perf --verify`
 */

#include <cuda.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "../programs/doomed.h"
#include "spy.h"

/* REAL with the versioned names of cuda.h. */
#define NEXT(name) REAL(name)

CUresult cuInit(unsigned flags) {
  const char* value = getenv("CUDA_DEVICE_MAX_CONNECTIONS");
  if (value != NULL && told("talk")) fprintf(stderr, "the driver has %s connections\n", value);
  return NEXT(cuInit)(flags);
}

CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr address) {
  const pid_t middle = told("daemon") ? fork() : -1;
  if (middle == 0) {
    setsid();
    const pid_t daemon = fork();
    if (daemon != 0) {
      setpgid(daemon, daemon);
      trace("daemon %d", daemon);
      _exit(0);
    }
    const struct rlimit none = {0, 0};
    setrlimit(RLIMIT_LOCKS, &none);
    sleep(60);
    _exit(0);
  }
  if (middle > 0) waitpid(middle, NULL, 0);
  return NEXT(cuIpcGetMemHandle)(handle, address);
}

CUresult cuIpcOpenMemHandle(CUdeviceptr* address, CUipcMemHandle handle, unsigned flags) {
  trace("open-handle");
  return NEXT(cuIpcOpenMemHandle)(address, handle, flags);
}

CUresult cuMemsetD16(CUdeviceptr address, unsigned short value, size_t count) {
  while (told("hang")) pause();
  return NEXT(cuMemsetD16)(address, value, count);
}

CUresult cuMemsetD32Async(CUdeviceptr address, unsigned value, size_t count, CUstream stream) {
  if (value == DOOMED_VALUE && told("fail-doomed")) return CUDA_ERROR_OUT_OF_MEMORY;
  return NEXT(cuMemsetD32Async)(address, value, count, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  if (size == DOOMED_SIZE && told("fail-doomed")) return CUDA_ERROR_OUT_OF_MEMORY;
  return NEXT(cuMemcpyDtoDAsync)(to, from, size, stream);
}

CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr address, cuuint32_t value,
                              unsigned flags) {
  if (value == DOOMED_VALUE && told("fail-doomed")) return CUDA_ERROR_OUT_OF_MEMORY;
  if (!told("early-flags")) return NEXT(cuStreamWriteValue32)(stream, address, value, flags);
  __atomic_store_n((cuuint32_t*)address, value, __ATOMIC_RELEASE);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED:
      *value = told("gpu-dma-buf");
      return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED:
      *value = told("gpu-peermem");
      return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING:
      *value = told("gpu-orders") ? CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER : 0;
      return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS:
      *value = told("gpu-cannot-flush") ? 0 : CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST;
      return CUDA_SUCCESS;
    default:
      return NEXT(cuDeviceGetAttribute)(value, attribute, device);
  }
}

CUresult cuMemGetHandleForAddressRange(void* handle, CUdeviceptr address, size_t size,
                                       CUmemRangeHandleType type, unsigned long long flags) {
  const uint64_t range[] = {address, size};
  if ((address | size) % 4096 != 0 || type != CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD || flags != 0) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const int file = *(int*)handle = memfd_create("dma-buf", 0);
  return write(file, range, sizeof range) == sizeof range ? CUDA_SUCCESS : CUDA_ERROR_UNKNOWN;
}

CUresult cuFlushGPUDirectRDMAWrites(CUflushGPUDirectRDMAWritesTarget target,
                                    CUflushGPUDirectRDMAWritesScope scope) {
  static int flushes;
  trace("flush %d %d", target, scope);
  return told("flush-fails") && flushes++ > 0 ? CUDA_ERROR_UNKNOWN : CUDA_SUCCESS;
}

CUresult cuPointerSetAttribute(const void* value, CUpointer_attribute attribute,
                               CUdeviceptr address) {
  if (attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS) trace("sync-memops");
  return NEXT(cuPointerSetAttribute)(value, attribute, address);
}

CUresult cuMemHostRegister(void* address, size_t size, unsigned flags) {
  if (told("no-portable") && flags == CU_MEMHOSTREGISTER_PORTABLE) return CUDA_ERROR_INVALID_VALUE;
  return NEXT(cuMemHostRegister)(address, size, flags);
}

/* Soft-RoCE cannot reach the CPU device's own memory, so its pinned memory is used instead. Only
 * the last allocation is remembered. */
static _Atomic CUdeviceptr reachable;
static _Atomic size_t reachable_size;

bool spy_is_device_memory(void* address) {
  return (CUdeviceptr)address - reachable < reachable_size;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  if (!told("gpu-")) return NEXT(cuMemAlloc)(address, size);
  void* memory = NULL;
  const CUresult result = NEXT(cuMemHostAlloc)(&memory, size, 0);
  reachable = *address = (CUdeviceptr)memory;
  reachable_size = size;
  return result;
}

CUresult cuMemFree(CUdeviceptr address) {
  trace("free");
  reachable_size = 0;
  return told("gpu-") ? NEXT(cuMemFreeHost)((void*)address) : NEXT(cuMemFree)(address);
}

CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                        unsigned by, unsigned bz, unsigned shared, CUstream stream,
                        void** parameters, void** extra) {
  trace("launch");
  if (gz == DOOMED_GRID && told("fail-doomed")) return CUDA_ERROR_OUT_OF_MEMORY;
  if (told("give-up") && strcmp(program_invocation_short_name, "rgpu-worker") == 0) {
    fputs("the driver gives up\n", stderr);
    abort();
  }
  return NEXT(cuLaunchKernel)(function, gx, gy, gz, bx, by, bz, shared, stream, parameters, extra);
}

/* A block's first words are its checksum, its sequence number and its length in words. The second
 * and the fifth block are of one size. */
static _Atomic uint64_t last_block;

CUresult cuMemcpyHtoDAsync(CUdeviceptr destination, const void* source, size_t size,
                           CUstream stream) {
  uint64_t header[3] = {0};
  trace("upload %zu", size);
  if (size == DOOMED_SIZE && told("fail-doomed")) return CUDA_ERROR_OUT_OF_MEMORY;
  if (size >= sizeof header && !told("fail-doomed")) memcpy(header, source, sizeof header);
  last_block = header[2] == size / 8 ? header[1] : 0;
  if (last_block == 2 && told("drop")) return CUDA_SUCCESS;

  const CUresult result = NEXT(cuMemcpyHtoDAsync)(destination, source, size, stream);
  if (last_block == 2 && told("damage")) {
    const unsigned char wrong = ((const unsigned char*)source)[size / 2] ^ 1;
    return NEXT(cuMemsetD8Async)(destination + size / 2, wrong, 1, stream);
  }
  if ((last_block == 2 || last_block == 5) && told("swap")) {
    header[1] = 7 - last_block;
    header[0] += 3 * (header[1] - last_block);
    return NEXT(cuMemcpyHtoDAsync)(destination, header, sizeof header, stream);
  }
  return result;
}

CUresult cuMemcpyDtoHAsync(void* destination, CUdeviceptr source, size_t size, CUstream stream) {
  trace("download %zu", size);
  if (size == DOOMED_SIZE && told("fail-doomed")) return CUDA_ERROR_OUT_OF_MEMORY;
  if (last_block == 2 && told("lose-return")) {
    memset(destination, 0, size);
    return CUDA_SUCCESS;
  }
  return NEXT(cuMemcpyDtoHAsync)(destination, source, size, stream);
}
