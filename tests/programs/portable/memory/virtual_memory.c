/* Reserved addresses, and memory that is mapped into them. */

#include "../../mappings.h"

static void check_attributes(CUdeviceptr start, size_t unit) {
  CUdeviceptr base = 0;
  size_t size = 0;
  CU(cuMemGetAddressRange(&base, &size, start + unit + 8));
  CHECK(base == start + unit && size == unit);
  CHECK(pointer_attribute(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, base) == start);
  CHECK(pointer_attribute(CU_POINTER_ATTRIBUTE_RANGE_SIZE, base) == 4 * unit);
  CHECK(pointer_attribute(CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR, base + 8) == base);
  CHECK(pointer_attribute(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, base) == CU_MEMORYTYPE_DEVICE);
  CHECK(pointer_attribute(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, base) == 0);
  OBSERVE(pointer_attribute(CU_POINTER_ATTRIBUTE_CONTEXT, base) != 0);
  REJECTED(cuMemFree(start));
}

/* Copies, fills and kernels go from one mapping on into the next, and no further. */
static void check_crossings(CUdeviceptr seam, size_t unit) {
  unsigned words[4] = {1, 2, 3, 4};
  check_copies_of(pinned_zeros(64 * KIB), seam - 32 * KIB, 64 * KIB, 3);
  CU(cuMemcpyHtoD(seam - 8, words, sizeof words));
  launch_add(NULL, seam - 8, 4, 10);
  CU(cuMemsetD16(seam - 2, 1, 2));
  CU(cuMemcpy((uintptr_t)words, seam - 8, sizeof words));
  CHECK(words[0] == 11 && words[1] == 0x1000c && words[2] == 1 && words[3] == 14);
  REJECTED(cuMemcpyHtoD(seam + unit - 8, words, sizeof words));
  UNDEFINED(cuMemcpy(seam + unit, seam, 4));
  REJECTED(cuMemsetD8(seam + unit - 1, 0, 2));
}

/* A mapping keeps its memory, and can give the handle back. */
static void check_references(CUdeviceptr address, CUmemGenericAllocationHandle handle) {
  CUmemGenericAllocationHandle found = 0;
  CUmemAllocationProp properties;
  CU(cuMemRetainAllocationHandle(&found, (void*)(address + 100)));
  CHECK(found == handle);
  CU(cuMemRelease(handle));
  CU(cuMemRelease(handle));
  CU(cuMemRetainAllocationHandle(&found, (void*)address));
  CHECK(found == handle);
  CU(cuMemGetAllocationPropertiesFromHandle(&properties, found));
  CHECK(properties.type == CU_MEM_ALLOCATION_TYPE_PINNED &&
        properties.win32HandleMetaData == NULL &&
        properties.location.type == CU_MEM_LOCATION_TYPE_DEVICE && properties.location.id == 0);
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemGetAllocationPropertiesFromHandle(NULL, found));
  CU(cuMemRelease(found));
}

static void check_bad_input(CUdeviceptr vacant, size_t unit, CUmemGenericAllocationHandle handle) {
  CUmemAllocationProp properties = allocation_of(CU_MEM_HANDLE_TYPE_NONE);
  const CUmemAccessDesc access = {on_device(0), CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemGenericAllocationHandle other = 0;
  CUdeviceptr address = 0;
  size_t size = 0;
  int descriptor = -1;
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemAddressReserve(&address, 100, 0, 0, 0));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemAddressReserve(&address, unit, 3, 0, 0));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemAddressReserve(NULL, unit, 0, 0, 0));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemAddressFree(vacant, unit));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemCreate(&other, unit + 1, &properties, 0));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemCreate(&other, unit, NULL, 0));
  EXPECT(CUDA_ERROR_OUT_OF_MEMORY, cuMemCreate(&other, unit << 24, &properties, 0));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemGetAllocationGranularity(&size, &properties, 7));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemRetainAllocationHandle(&other, (void*)vacant));
  REJECTED(cuMemExportToShareableHandle(&descriptor, handle, BY_DESCRIPTOR, 0));
  REJECTED(cuMemMap(vacant + 512, unit, 0, handle, 0));
  REJECTED(cuMemMap(vacant - unit, unit, 0, handle, 0));
  REJECTED(cuMemSetAccess(vacant, unit, &access, 1));
  REJECTED(cuMemSetAccess(vacant - unit, unit, NULL, 1));
  REJECTED(cuMemUnmap(vacant - unit, unit / 2));
  properties.location.id = 99;
  REJECTED(cuMemCreate(&other, unit, &properties, 0));
}

CASE(virtual_memory) {
  unsigned long long flags = 9;
  const CUmemLocation here = on_device(0);
  start();
  CHECK(device_attribute(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) == 1);
  const size_t unit = granule();
  const CUdeviceptr first = reserve_granules(4), second = first + unit, alias = first + 3 * unit;
  const CUmemGenericAllocationHandle a = new_granule(0), b = new_granule(0);
  CU(cuMemMap(first, unit, 0, a, 0));
  CU(cuMemMap(second, unit, 0, b, 0));
  CU(cuMemGetAccess(&flags, &here, first));
  CHECK(flags == CU_MEM_ACCESS_FLAGS_PROT_NONE);
  REJECTED(cuMemsetD8(first, 0, 4));
  allow(0, first, 2 * unit, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
  CU(cuMemGetAccess(&flags, &here, second));
  CHECK(flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
  check_attributes(first, unit);
  check_crossings(second, unit);
  check_bad_input(second + unit, unit, a);

  CHECK(read_word(map_granule(alias, b) + 4) == 14);
  check_references(alias, b);
  allow(0, alias, unit, CU_MEM_ACCESS_FLAGS_PROT_READ);
  CHECK(pointer_attribute(CU_POINTER_ATTRIBUTE_ACCESS_FLAGS, alias) ==
        CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READ);
  CU(cuMemsetD32(second + 4, 15, 1));
  CU(cuMemUnmap(first, 2 * unit));
  CHECK(read_word(alias + 4) == 15);
  REJECTED(cuMemsetD8(first, 0, 4));

  /* Memory that is mapped somewhere else has the same contents. */
  CHECK(read_word(map_granule(second, a) + unit - 8) == 11);
  CU(cuMemRelease(a));
  CU(cuMemUnmap(second, unit));
  CU(cuMemUnmap(alias, unit));
  CU(cuMemAddressFree(first, 4 * unit));

  /* As caching allocators do: more addresses than there is memory. */
  CUdeviceptr vast = 0;
  CU(cuMemAddressReserve(&vast, 32 * KIB * MIB, 8 * unit, 0, 0));
  CHECK(vast % (8 * unit) == 0);
  CU(cuMemAddressFree(vast, 32 * KIB * MIB));
}
