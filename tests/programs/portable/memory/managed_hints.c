/* Advice, prefetches and attachments of managed memory, as the range attributes report them. */

#include "../../mappings.h"

#define PAGE (64 * KIB)

static const CUmemLocation host = {CU_MEM_LOCATION_TYPE_HOST, 0};

static int hint(CUmem_range_attribute attribute, CUdeviceptr address, size_t size) {
  int value = 77;
  CU(cuMemRangeGetAttribute(&value, sizeof value, attribute, address, size));
  return value;
}

static void check_advice(CUdeviceptr data) {
  int users[3] = {7, 7, 7}, preferred = 7, type = 7;
  void* values[] = {users, &preferred, &type};
  size_t sizes[] = {sizeof users, sizeof preferred, sizeof type};
  CUmem_range_attribute names[] = {CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY,
                                   CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION,
                                   CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_TYPE};
  CU(cuMemAdvise(data + PAGE, PAGE, CU_MEM_ADVISE_SET_READ_MOSTLY, host));
  CHECK(hint(CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY, data + PAGE + 5, 100) == 1);
  CHECK(hint(CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY, data, 2 * PAGE) == 0);
  CU(cuMemAdvise(data, 4 * PAGE, CU_MEM_ADVISE_UNSET_READ_MOSTLY, host));
  CHECK(hint(CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY, data + PAGE, PAGE) == 0);

  CU(cuMemAdvise(data, 2 * PAGE, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, on_device(0)));
  CU(cuMemAdvise(data + PAGE, PAGE, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, host));
  CU(cuMemAdvise(data, 2 * PAGE, CU_MEM_ADVISE_SET_ACCESSED_BY, on_device(0)));
  CU(cuMemAdvise(data + PAGE, PAGE, CU_MEM_ADVISE_SET_ACCESSED_BY, host));
  CU(cuMemRangeGetAttributes(values, sizes, names, 3, data + PAGE, PAGE));
  CHECK(users[0] == 0 && users[1] == CU_DEVICE_CPU && users[2] == CU_DEVICE_INVALID);
  CHECK(preferred == CU_DEVICE_CPU && type == CU_MEM_LOCATION_TYPE_HOST);
  CHECK(hint(CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_ID, data, PAGE) == 0);
  CHECK(hint(CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION, data, 2 * PAGE) == CU_DEVICE_INVALID);
  CHECK(hint(CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY, data, 3 * PAGE) == CU_DEVICE_INVALID);
  CU(cuMemAdvise(data, PAGE, CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION, host));
  CU(cuMemAdvise(data, PAGE, CU_MEM_ADVISE_UNSET_ACCESSED_BY, on_device(0)));
  CHECK(hint(CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION, data, PAGE) == CU_DEVICE_INVALID);
  CHECK(hint(CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY, data, PAGE) == CU_DEVICE_INVALID);

  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemAdvise(data, PAGE, 99, host));
  REJECTED(cuMemAdvise(data, PAGE, CU_MEM_ADVISE_SET_ACCESSED_BY, on_device(99)));
  REJECTED(cuMemAdvise(device_zeros(4), 4, CU_MEM_ADVISE_SET_READ_MOSTLY, host));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemRangeGetAttribute(users, 8, names[1], data, PAGE));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemRangeGetAttribute(NULL, 4, names[1], data, PAGE));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemRangeGetAttribute(users, 4, 99, data, PAGE));
}

static void check_prefetches(CUdeviceptr data, CUstream stream) {
  const CUmem_range_attribute last = CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION;
  CUdeviceptr starts[] = {data, data + PAGE, data + 2 * PAGE};
  size_t sizes[] = {PAGE, PAGE, PAGE}, firsts[] = {0, 2};
  CUmemLocation places[] = {host, on_device(0)};
  CHECK(hint(last, data, PAGE) == CU_DEVICE_INVALID);
  *(unsigned*)data = 4;
  CU(cuMemPrefetchAsync(data, 4 * PAGE, on_device(0), 0, stream));
  launch_add(stream, data, 1, 1);
  CHECK(hint(last, data, 4 * PAGE) == 0);
  CU(cuMemPrefetchBatchAsync(starts, sizes, 3, places, firsts, 2, 0, stream));
  CU(cuStreamSynchronize(stream));
  CHECK(*(unsigned*)data == 5 && hint(last, data, 2 * PAGE) == CU_DEVICE_CPU);
  CHECK(hint(CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_TYPE, starts[2], PAGE) ==
        CU_MEM_LOCATION_TYPE_DEVICE);
  CU(cuMemDiscardBatchAsync(starts + 1, sizes, 2, 0, stream));
  CU(cuMemDiscardAndPrefetchBatchAsync(starts + 1, sizes, 1, places + 1, firsts, 1, 0, stream));
  CU(cuStreamSynchronize(stream));
  CHECK(*(unsigned*)data == 5 && hint(last, starts[1], PAGE) == 0);

  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemPrefetchAsync(data, PAGE, host, 1, stream));
  REJECTED(cuMemPrefetchAsync(data, 1024 * MIB, host, 0, stream));
  REJECTED(cuMemPrefetchAsync(data, PAGE, on_device(99), 0, stream));
  REJECTED(cuMemPrefetchBatchAsync(starts, sizes, 2, places, firsts, 2, 0, stream));
  REJECTED(cuMemDiscardBatchAsync(NULL, sizes, 1, 0, stream));
}

CASE(managed_hints) {
  CUdeviceptr data = 0;
  start();
  CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemAllocManaged(&data, PAGE, CU_MEM_ATTACH_SINGLE));
  CU(cuMemAllocManaged(&data, 4 * PAGE, CU_MEM_ATTACH_HOST));
  CU(cuStreamAttachMemAsync(stream, data, 0, CU_MEM_ATTACH_SINGLE));
  CU(cuStreamSynchronize(stream));
  REJECTED(cuStreamAttachMemAsync(stream, data, PAGE, CU_MEM_ATTACH_GLOBAL));
  REJECTED(cuStreamAttachMemAsync(NULL, data, 0, CU_MEM_ATTACH_SINGLE));
  check_advice(data);
  check_prefetches(data, stream);
  EXPECT(CUDA_ERROR_NOT_SUPPORTED, cuMemFreeAsync(data, stream));
  CU(cuMemFree(data));
  REJECTED(cuMemPrefetchAsync(data, 4 * PAGE, on_device(0), 0, stream));
}
