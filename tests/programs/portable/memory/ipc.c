/* Memory and events that two processes share. */

#include "../../mappings.h"
#include "../../partner.h"

enum { WORDS = 3000 };

static void export_allocation(int partner) {
  CUipcMemHandle memory, again;
  CUipcEventHandle signal;
  CUdeviceptr own = 0;
  CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
  CUevent event = new_event(CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING);
  const CUdeviceptr data = device_zeros(4 * WORDS);
  CHECK(device_attribute(CU_DEVICE_ATTRIBUTE_IPC_EVENT_SUPPORTED) == 1);
  CHECK(pointer_attribute(CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, data) == 1);
  launch_add(stream, data, WORDS, 1);
  CU(cuIpcGetMemHandle(&memory, data));
  CU(cuIpcGetMemHandle(&again, data));
  CU(cuIpcGetEventHandle(&signal, event));
  REJECTED(cuIpcOpenMemHandle(&own, again, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
  REJECTED(cuIpcGetMemHandle(&again, (uintptr_t)&own));
  REJECTED(cuIpcGetMemHandle(NULL, data));
  REJECTED(cuIpcCloseMemHandle(data));
  REJECTED(cuIpcGetEventHandle(&(CUipcEventHandle){0}, new_event(0)));
  fflush(stdout);
  CU(cuStreamSynchronize(stream));
  tell(partner, &memory, sizeof memory);
  tell(partner, &signal, sizeof signal);
  meet(partner);

  /* A record that has returned is one that the other process waits for. */
  sem_t* gate = close_gate(stream);
  launch_add(stream, data, WORDS, 10);
  CU(cuEventRecord(event, stream));
  meet(partner);
  meet(partner);
  open_gate(gate);
  CU(cuStreamSynchronize(stream));
  meet(partner);

  /* The other process records now, though this one's own record is long done. */
  meet(partner);
  CU(cuEventSynchronize(event));
  CHECK(read_word(data + 4 * (WORDS - 1)) == 1111);
  meet(partner);
  meet(partner);
  CU(cuEventDestroy(event));
  CU(cuMemFree(data));
}

static void open_allocation(int partner) {
  CUipcMemHandle memory, nonsense = {{1, 2, 3}};
  CUipcEventHandle signal;
  CUdeviceptr data = 0, again = 0, base = 0;
  CUevent event = NULL;
  size_t size = 0;
  CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
  hear(partner, &memory, sizeof memory);
  hear(partner, &signal, sizeof signal);
  CU(cuIpcOpenMemHandle(&data, memory, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
  CU(cuIpcOpenMemHandle(&again, memory, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
  CU(cuIpcCloseMemHandle(again));
  CU(cuIpcOpenEventHandle(&event, signal));
  CU(cuMemGetAddressRange(&base, &size, data + 8));
  CHECK(again == data && base == data && size >= 4 * WORDS && read_word(data + 8) == 1);
  CHECK(pointer_attribute(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, data) == CU_MEMORYTYPE_DEVICE);
  REJECTED(cuIpcOpenMemHandle(&again, nonsense, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
  REJECTED(cuIpcOpenMemHandle(&again, memory, 8));
  fflush(stdout);
  launch_add(stream, data, WORDS, 0);
  CU(cuStreamSynchronize(stream));
  meet(partner);

  meet(partner);
  EXPECT(CUDA_ERROR_NOT_READY, cuEventQuery(event));
  CU(cuStreamWaitEvent(stream, event, 0));
  launch_add(stream, data, WORDS, 100);
  EXPECT(CUDA_ERROR_NOT_READY, cuStreamQuery(stream));
  meet(partner);
  CU(cuStreamSynchronize(stream));
  CHECK(read_word(data) == 111);
  meet(partner);

  launch_linger(stream, 10);
  launch_add(stream, data, WORDS, 1000);
  CU(cuEventRecord(event, stream));
  meet(partner);
  meet(partner);
  CU(cuEventDestroy(event));
  CU(cuIpcCloseMemHandle(data));
  REJECTED(cuMemsetD8(data, 0, 4));
  meet(partner);
}

static void export_descriptors(int partner) {
  CUmemPoolPtrExportData ticket;
  CUdeviceptr pooled = 0, ordinary = 0;
  int descriptor = -1;
  CHECK(device_attribute(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED) == 1);
  CHECK(device_attribute(CU_DEVICE_ATTRIBUTE_MEMPOOL_SUPPORTED_HANDLE_TYPES) & BY_DESCRIPTOR);

  /* The descriptor alone keeps the memory. */
  CUmemGenericAllocationHandle handle = new_granule(BY_DESCRIPTOR);
  const CUdeviceptr mapped = map_granule(reserve_granules(1), handle);
  CHECK(pointer_attribute(CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES, mapped) == BY_DESCRIPTOR);
  CU(cuMemsetD32(mapped, 21, 1));
  CU(cuCtxSynchronize());
  CU(cuMemExportToShareableHandle(&descriptor, handle, BY_DESCRIPTOR, 0));
  CU(cuMemUnmap(mapped, granule()));
  CU(cuMemRelease(handle));
  CU(cuMemImportFromShareableHandle(&handle, (void*)(intptr_t)descriptor, BY_DESCRIPTOR));
  map_granule(mapped, handle);
  pass_descriptor(partner, descriptor);

  CUmemoryPool pool = new_pool(BY_DESCRIPTOR, 0);
  CU(cuMemPoolExportToShareableHandle(&descriptor, pool, BY_DESCRIPTOR, 0));
  pass_descriptor(partner, descriptor);
  CU(cuMemAllocFromPoolAsync(&pooled, 4, pool, NULL));
  CU(cuMemsetD32(pooled, 31, 1));
  CU(cuCtxSynchronize());
  CU(cuMemPoolExportPointer(&ticket, pooled));
  tell(partner, &ticket, sizeof ticket);
  meet(partner);
  CHECK(read_word(mapped) == 22 && read_word(pooled) == 33);

  CU(cuMemAllocAsync(&ordinary, 4, NULL));
  REJECTED(cuMemPoolExportPointer(&ticket, ordinary));
  REJECTED(cuMemPoolExportToShareableHandle(NULL, pool, BY_DESCRIPTOR, 0));
  CU(cuMemFreeAsync(pooled, NULL));
  CU(cuMemPoolDestroy(pool));
}

static void import_descriptors(int partner) {
  CUmemGenericAllocationHandle handle = 0;
  CUmemPoolPtrExportData ticket;
  CUmemoryPool pool = NULL;
  CUdeviceptr pooled = 0;
  int descriptor = pass_descriptor(partner, -1);
  CU(cuMemImportFromShareableHandle(&handle, (void*)(intptr_t)descriptor, BY_DESCRIPTOR));
  CHECK(close(descriptor) == 0);
  launch_add(NULL, map_granule(reserve_granules(1), handle), 1, 1);
  REJECTED(cuMemImportFromShareableHandle(&handle, (void*)(intptr_t)partner, BY_DESCRIPTOR));
  REJECTED(cuMemImportFromShareableHandle(&handle, (void*)(intptr_t)-1, BY_DESCRIPTOR));

  descriptor = pass_descriptor(partner, -1);
  CU(cuMemPoolImportFromShareableHandle(&pool, (void*)(intptr_t)descriptor, BY_DESCRIPTOR, 0));
  hear(partner, &ticket, sizeof ticket);
  REJECTED(cuMemAllocFromPoolAsync(&pooled, 4, pool, NULL));
  REJECTED(cuMemPoolImportPointer(&pooled, pool, NULL));
  CU(cuMemPoolImportPointer(&pooled, pool, &ticket));
  CHECK(read_word(pooled) == 31);
  launch_add(NULL, pooled, 1, 2);
  CU(cuMemFreeAsync(pooled, NULL));
  CU(cuCtxSynchronize());
  CU(cuMemPoolDestroy(pool));
  fflush(stdout);
  meet(partner);
}

static void export_all(int partner) {
  export_allocation(partner);
  export_descriptors(partner);
}

static void import_all(int partner) {
  open_allocation(partner);
  import_descriptors(partner);
}

CASE(sharing_between_processes) { in_two_processes(export_all, import_all); }

static void free_after_work(int partner) {
  CUipcMemHandle handle;
  const CUdeviceptr shared = device_zeros(4), scratch = device_zeros(4);
  void* pinned = pinned_zeros(4);
  CU(cuIpcGetMemHandle(&handle, shared));
  tell(partner, &handle, sizeof handle);
  for (int round = 0; round < 2; round++) {
    meet(partner);
    launch_linger(NULL, 200);
    launch_add(NULL, shared, 1, 1);
    CU(round == 0 ? cuMemFree(scratch) : cuMemFreeHost(pinned));
    meet(partner);
  }
  meet(partner);
}

static void read_after_the_free(int partner) {
  CUipcMemHandle handle;
  CUdeviceptr shared = 0;
  hear(partner, &handle, sizeof handle);
  CU(cuIpcOpenMemHandle(&shared, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
  for (unsigned round = 0; round < 2; round++) {
    meet(partner);
    meet(partner);
    CHECK(read_word(shared) == round + 1);
  }
  meet(partner);
}

CASE(a_free_waits_for_work_that_another_process_can_see) {
  in_two_processes(free_after_work, read_after_the_free);
}
