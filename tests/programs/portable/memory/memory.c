/* Allocations, copies, memsets and pointer attributes. */

#include <sys/mman.h>

#include "../../harness.h"

CASE(allocations) {
  CUdeviceptr address = 0, base = 0;
  size_t available = 0, total = 0, pitch = 0, size = 0;
  start();
  CU(cuMemGetInfo(&available, &total));
  CHECK(available > 0 && available <= total);
  EXPECT(CUDA_ERROR_OUT_OF_MEMORY, cuMemAlloc(&address, total + MIB));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemAlloc(&address, 0));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemAlloc(NULL, 4));
  CU(cuMemAllocPitch(&address, &pitch, 100, 10, 4));
  CU(cuMemGetAddressRange(&base, NULL, address + pitch));
  CU(cuMemGetAddressRange(NULL, &size, address + pitch));
  CHECK(pitch >= 100 && base == address && size == 10 * pitch);
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemFree(address + 4));
  CU(cuMemFree(address));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemFree(address));
  REJECTED(cuMemGetAddressRange(&base, &size, address));
  CU(cuMemFree(0));

  /* Memory that is freed can be had again at once. */
  for (int round = 0; round < 4; round++) {
    CU(cuMemAlloc(&address, available / 3 * 2));
    CU(cuMemFree(address));
  }
}

static void copy_there_and_back(CUdeviceptr device, char* source, char* back, size_t size,
                                CUstream stream) {
  static unsigned seed;
  fill(source, size, ++seed);
  memset(back, '#', size + 2);
  if (stream == NULL) {
    CU(cuMemcpyHtoD(device, source, size));
    CU(cuMemcpyDtoH(back + 1, device, size));
  } else {
    CU(cuMemcpyHtoDAsync(device, source, size, stream));
    CU(cuMemcpyDtoHAsync(back + 1, device, size, stream));
    CU(cuStreamSynchronize(stream));
  }
  CHECK(memcmp(source, back + 1, size) == 0 && back[0] == '#' && back[size + 1] == '#');
}

CASE(copies_of_every_size) {
  const size_t sizes[] = {0,           1,      KIB, KIB + 1, 8 * KIB,
                          8 * KIB + 1, 100000, MIB, MIB + 1, 5 * MIB + 7};
  const size_t room = 6 * MIB;
  start();
  const CUdeviceptr device = device_zeros(room);
  CUstream streams[] = {NULL, new_stream(CU_STREAM_NON_BLOCKING)};
  char* pageable = malloc(2 * room);
  char* memories[] = {pageable, pinned_zeros(2 * room)};
  for (size_t memory = 0; memory < 2; memory++) {
    for (size_t i = 0; i < 2 * COUNT(sizes); i++) {
      copy_there_and_back(device + 3, memories[memory], memories[memory] + room, sizes[i / 2],
                          streams[i % 2]);
    }
  }
  free(pageable);
}

CASE(copies_by_address) {
  unsigned word = 77, back = 0;
  start();
  const CUdeviceptr first = device_zeros(4), second = device_zeros(12);
  unsigned* pinned = pinned_zeros(8);
  CUstream stream = new_stream(0);
  CU(cuMemcpy(first, (CUdeviceptr)&word, 4));
  CU(cuMemcpy(second, first, 4));
  CU(cuMemcpyDtoD(second + 4, second, 4));
  CU(cuMemcpyDtoDAsync(second + 8, second + 4, 4, stream));
  CU(cuMemcpyAsync((CUdeviceptr)pinned, second + 8, 4, stream));
  CU(cuMemcpyAsync((CUdeviceptr)(pinned + 1), (CUdeviceptr)pinned, 4, stream));
  CU(cuStreamSynchronize(stream));
  CU(cuMemcpy((CUdeviceptr)&back, (CUdeviceptr)(pinned + 1), 4));
  CHECK(back == 77);
}

CASE(a_rejected_copy_changes_nothing) {
  const size_t size = 4 * MIB;
  start();
  const CUdeviceptr device = device_zeros(size);
  char* host = pinned_zeros(16 * size);
  memset(host, 1, 16 * size);
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemcpyHtoD(device, host, 16 * size));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemcpyHtoDAsync(device, host, 16 * size, NULL));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemcpyDtoHAsync(host, device, 16 * size, NULL));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemcpyDtoD(device, device + size - 4, 8));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemcpyHtoD(0, host, 4));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemcpyHtoD(device, NULL, 4));
  CU(cuCtxSynchronize());
  CHECK(read_word(device) == 0 && host[0] == 1);
}

CASE(memsets) {
  enum { PITCH = 16, ROWS = 12 };
  unsigned char seen[ROWS][PITCH];
  start();
  const CUdeviceptr rows = device_zeros(sizeof seen);
  CUstream stream = new_stream(0);
  CU(cuMemsetD8(rows, 0x11, 3));
  CU(cuMemsetD16(rows + 16, 0x2233, 3));
  CU(cuMemsetD32(rows + 32, 0x44556677, 3));
  CU(cuMemsetD2D8(rows + 48, PITCH, 0x88, 3, 2));
  CU(cuMemsetD2D16Async(rows + 80, PITCH, 0x99aa, 3, 2, stream));
  CU(cuMemsetD2D32Async(rows + 112, PITCH, 0xbbccddee, 3, 2, stream));
  CU(cuMemsetD32Async(rows + 144, 0x01020304, 12, stream));
  CU(cuMemcpyDtoH(seen, rows, sizeof seen));
  CHECK(seen[0][2] == 0x11 && seen[0][3] == 0 && seen[1][5] == 0x22 && seen[1][6] == 0);
  CHECK(seen[2][11] == 0x44 && seen[2][12] == 0 && seen[4][2] == 0x88 && seen[4][3] == 0);
  CHECK(seen[6][5] == 0x99 && seen[6][6] == 0 && seen[8][11] == 0xbb && seen[11][15] == 1);

  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemsetD8(rows, 0, 64 * MIB));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemsetD32(rows + 1, 0, 1));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemsetD16Async(rows, 0, 64 * MIB, stream));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemsetD2D8(rows, PITCH, 0, PITCH + 1, 2));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemsetD2D32(rows, PITCH, 0, 4, MIB));
  CU(cuCtxSynchronize());
}

CASE(pointer_attributes) {
  unsigned type = 0, managed = 1, sync = 1;
  int ordinal = -1;
  size_t size = 0;
  unsigned long long id = 0, other_id = 0;
  CUdeviceptr base = 0, same = 0;
  CUcontext owner = NULL;
  void* host = &host;
  CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                 CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_CONTEXT,
                                 CU_POINTER_ATTRIBUTE_HOST_POINTER};
  void* values[] = {&type, &managed, &ordinal, &owner, &host};
  start();
  const CUdeviceptr device = device_zeros(1000);
  char* pinned = pinned_zeros(1000);

  CU(cuPointerGetAttributes(COUNT(names), names, values, device + 999));
  CHECK(type == CU_MEMORYTYPE_DEVICE && !managed && ordinal == 0 && owner == context &&
        host == NULL);
  CU(cuPointerGetAttribute(&base, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, device + 8));
  CU(cuPointerGetAttribute(&size, CU_POINTER_ATTRIBUTE_RANGE_SIZE, device + 8));
  CU(cuPointerGetAttribute(&same, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, device + 8));
  CHECK(base == device && size == 1000 && same == device + 8);
  CU(cuPointerGetAttribute(&id, CU_POINTER_ATTRIBUTE_BUFFER_ID, device));
  CU(cuPointerGetAttribute(&other_id, CU_POINTER_ATTRIBUTE_BUFFER_ID, device_zeros(4)));
  CHECK(id != other_id);
  CU(cuPointerSetAttribute(&sync, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, device));
  sync = 0;
  CU(cuPointerGetAttribute(&sync, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, device));
  CHECK(sync == 1);
  EXPECT(CUDA_ERROR_INVALID_VALUE,
         cuPointerGetAttribute(&host, CU_POINTER_ATTRIBUTE_HOST_POINTER, device));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuPointerGetAttribute(&id, 999, device));

  CU(cuPointerGetAttributes(COUNT(names), names, values, (CUdeviceptr)(pinned + 5)));
  CHECK(type == CU_MEMORYTYPE_HOST && owner == context && host == pinned + 5);

  /* Neither ordinary memory nor an address that is not mapped at all is device memory. */
  void* unmapped = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CU(cuMemFree(device));
  const CUdeviceptr strangers[] = {(CUdeviceptr)&type, (CUdeviceptr)unmapped, device};
  for (size_t i = 0; i < COUNT(strangers); i++) {
    EXPECT(CUDA_ERROR_INVALID_VALUE, cuPointerGetAttribute(&type, names[0], strangers[i]));
    CU(cuPointerGetAttributes(COUNT(names), names, values, strangers[i]));
    CHECK(type == 0 && owner == NULL);
    OBSERVE(host == (void*)strangers[i]);
    OBSERVE(ordinal);
  }
}

CASE(system_calls_into_pinned_memory) {
  int ends[2];
  unsigned flags = 0;
  unsigned* pinned = NULL;
  start();
  const CUdeviceptr device = device_zeros(4);
  CU(cuMemAllocHost((void**)&pinned, 8));
  CU(cuMemHostGetFlags(&flags, pinned));
  OBSERVE(flags);
  const unsigned word = 1234;
  CHECK(pipe(ends) == 0 && write(ends[1], &word, 4) == 4 && read(ends[0], pinned, 4) == 4);
  CU(cuMemcpyHtoDAsync(device, pinned, 4, NULL));
  CU(cuMemcpyDtoHAsync(pinned + 1, device, 4, NULL));
  CU(cuStreamSynchronize(NULL));
  CHECK(write(ends[1], pinned + 1, 4) == 4 && read(ends[0], pinned, 4) == 4 && *pinned == word);
  CU(cuMemFreeHost(pinned));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemFreeHost(&flags));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemHostAlloc((void**)&pinned, 8, 0x100));
}

CASE(registered_memory_is_pinned) {
  start();
  const CUdeviceptr device = device_zeros(4);
  unsigned* own = aligned_alloc(4096, 8192);
  CHECK(own != NULL);
  CU(cuMemHostRegister(own, 8192, 0));
  EXPECT(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, cuMemHostRegister(own + 1024, 4096, 0));
  *own = 5;
  sem_t* gate = close_gate(NULL);
  CU(cuMemcpyDtoHAsync(own, device, 4, NULL));
  CHECK(*own == 5);
  open_gate(gate);
  CU(cuStreamSynchronize(NULL));
  CHECK(*own == 0);
  CU(cuMemHostUnregister(own));
  EXPECT(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, cuMemHostUnregister(own));
  free(own);
}

/* Small and large copies may travel in different ways, and must not pass each other. */
CASE(small_and_large_downloads_keep_their_order) {
  const size_t size = MIB;
  start();
  const CUdeviceptr ones = device_zeros(size), twos = device_zeros(size);
  char* host = pinned_zeros(size);
  CU(cuMemsetD8(ones, 1, size));
  CU(cuMemsetD8(twos, 2, size));
  for (int round = 0; round < 10; round++) {
    CU(cuMemcpyDtoHAsync(host, ones, 64, NULL));
    CU(cuMemcpyDtoH(host, twos, size));
    CHECK(host[0] == 2 && host[size - 1] == 2);
  }

  CU(cuMemcpyDtoHAsync(host, ones, size, NULL));
  CU(cuMemcpyDtoHAsync(host, twos, 64, NULL));
  CU(cuMemcpyHtoDAsync(twos, host, size, NULL));
  CHECK(read_word(twos) == 0x02020202 && read_word(twos + 64) == 0x01010101);
}

CASE(many_copies_without_a_wait) {
  enum { COPIES = 3000 };
  start();
  const CUdeviceptr device = device_zeros(4 * COPIES);
  unsigned *source = pinned_zeros(4 * COPIES), *back = pinned_zeros(4 * COPIES);
  fill(source, 4 * COPIES, 3);
  for (size_t i = 0; i < COPIES; i++) {
    CU(cuMemcpyHtoDAsync(device + 4 * i, source + i, 4, NULL));
    CU(cuMemcpyDtoHAsync(back + i, device + 4 * i, 4, NULL));
  }
  CU(cuStreamSynchronize(NULL));
  CHECK(memcmp(source, back, 4 * COPIES) == 0);
}
