/* What arrays, textures and strided copies cost under rgpu, and what becomes of their stale
 * handles. */

#include "../harness.h"

enum { WIDTH = 1024, HEIGHT = 200, PITCH = 4096 };

static const CUDA_ARRAY3D_DESCRIPTOR kShape = {
    WIDTH / 4, HEIGHT, 0, CU_AD_FORMAT_FLOAT, 1, CUDA_ARRAY3D_SURFACE_LDST};
static const CUDA_TEXTURE_DESC kSampler;

/* Rows go from the host to an array, to device memory, and back to the host. */
static void copy_rows_around(size_t host_pitch) {
  CUarray array = NULL;
  start();
  CU(cuArray3DCreate(&array, &kShape));
  const CUdeviceptr device = device_zeros(PITCH * HEIGHT);
  char *input = pinned_zeros(PITCH * HEIGHT), *output = pinned_zeros(PITCH * HEIGHT);
  CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
  CUDA_MEMCPY2D up = {.srcMemoryType = CU_MEMORYTYPE_HOST,
                      .srcHost = input,
                      .srcPitch = host_pitch,
                      .dstMemoryType = CU_MEMORYTYPE_ARRAY,
                      .dstArray = array,
                      .WidthInBytes = WIDTH,
                      .Height = HEIGHT};
  CUDA_MEMCPY2D across = {.srcMemoryType = CU_MEMORYTYPE_ARRAY,
                          .srcArray = array,
                          .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                          .dstDevice = device,
                          .dstPitch = PITCH,
                          .WidthInBytes = WIDTH,
                          .Height = HEIGHT};
  CUDA_MEMCPY2D down = {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                        .srcDevice = device,
                        .srcPitch = PITCH,
                        .dstMemoryType = CU_MEMORYTYPE_HOST,
                        .dstHost = output,
                        .dstPitch = host_pitch,
                        .WidthInBytes = WIDTH,
                        .Height = HEIGHT};
  const size_t last = (HEIGHT - 1) * host_pitch + WIDTH - 1;
  for (long step = 1; step <= number; step++) {
    input[last] = (char)step;
    CU(cuMemcpy2DAsync(&up, stream));
    CU(cuMemcpy2DAsync(&across, stream));
    CU(cuMemcpy2DAsync(&down, stream));
    CU(cuStreamSynchronize(stream));
    CHECK(output[last] == (char)step);
  }
}

CASE(rows_with_gaps) { copy_rows_around(PITCH); }
CASE(rows_without_gaps) { copy_rows_around(WIDTH); }

CASE(batch_to_pageable_memory) {
  enum { COPIES = 100 };
  CUdeviceptr to[COPIES], from[COPIES];
  size_t sizes[COPIES], first = 0;
  unsigned words[COPIES];
  CUmemcpyAttributes attributes = {.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
  start();
  const CUdeviceptr device = device_zeros(sizeof words);
  CUstream stream = new_stream(0);
  for (size_t i = 0; i < COPIES; i++) {
    to[i] = (CUdeviceptr)&words[i];
    from[i] = device + 4 * i;
    sizes[i] = 4;
  }
  for (unsigned step = 1; step <= number; step++) {
    CU(cuMemsetD32Async(device, step, COPIES, stream));
    CU(cuMemcpyBatchAsync(to, from, sizes, COPIES, &attributes, &first, 1, stream));
    CHECK(words[0] == step && words[COPIES - 1] == step);
  }
}

CASE(copies_to_a_peer) {
  CUcontext other = NULL;
  start();
  CU(cuCtxCreate(&other, NULL, 0, 0));
  const CUdeviceptr there = device_zeros(4);
  CU(cuCtxPopCurrent(NULL));
  const CUdeviceptr here = device_zeros(8);
  for (unsigned step = 1; step <= number; step++) {
    CU(cuMemsetD32(here, step, 1));
    CU(cuMemcpyPeerAsync(there, other, here, context, 4, NULL));
    CU(cuMemcpyPeerAsync(here + 4, context, there, other, 4, NULL));
    CHECK(read_word(here + 4) == step);
  }
}

CASE(makes_a_texture) {
  static CUtensorMap map;
  const cuuint64_t size = 64;
  const cuuint32_t box = 16, one = 1;
  CUDA_RESOURCE_DESC resource = {.resType = CU_RESOURCE_TYPE_ARRAY};
  CUDA_ARRAY3D_DESCRIPTOR shape;
  CUtexref reference = NULL;
  start();
  const CUdeviceptr tensor = device_zeros(size);
  CU(cuArray3DCreate(&resource.res.array.hArray, &kShape));
  CU(cuTexRefCreate(&reference));
  for (long step = 0; step < number; step++) {
    CUtexObject texture = 0;
    CU(cuArray3DGetDescriptor(&shape, resource.res.array.hArray));
    CU(cuTexObjectCreate(&texture, &resource, &kSampler, NULL));
    CHECK(texture != 0 && shape.Height == HEIGHT);
    CU(cuTexObjectDestroy(texture));
    CU(cuTexRefSetFilterMode(reference, CU_TR_FILTER_MODE_LINEAR));
    CU(cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_UINT8, 1, (void*)tensor, &size, NULL,
                              &box, &one, 0, 0, 0, 0));
  }
}

CASE(uses_stale_arrays) {
  CUDA_RESOURCE_DESC resource = {.resType = CU_RESOURCE_TYPE_ARRAY}, back;
  CUDA_ARRAY3D_DESCRIPTOR shape;
  CUmipmappedArray mipmap = NULL;
  CUarray level = NULL, array = NULL;
  CUtexObject texture = 0;
  CUsurfObject surface = 0;
  CUtexref reference = NULL;
  CUcontext own = NULL;
  unsigned word = 0;
  start();
  CU(cuMipmappedArrayCreate(&mipmap, &kShape, 2));
  CU(cuMipmappedArrayGetLevel(&level, mipmap, 1));
  CU(cuMipmappedArrayDestroy(mipmap));
  EXPECT(CUDA_ERROR_INVALID_HANDLE, cuMipmappedArrayGetLevel(&array, mipmap, 1));
  EXPECT(CUDA_ERROR_INVALID_HANDLE, cuMipmappedArrayDestroy(mipmap));
  EXPECT(CUDA_ERROR_INVALID_HANDLE, cuArray3DGetDescriptor(&shape, level));
  EXPECT(CUDA_ERROR_INVALID_HANDLE, cuMemcpyHtoAAsync(level, 0, &word, 4, NULL));
  resource.res.array.hArray = level;
  EXPECT(CUDA_ERROR_INVALID_HANDLE, cuTexObjectCreate(&texture, &resource, &kSampler, NULL));

  CU(cuCtxCreate(&own, NULL, 0, 0));
  CU(cuArray3DCreate(&array, &kShape));
  resource.res.array.hArray = array;
  CU(cuTexObjectCreate(&texture, &resource, &kSampler, NULL));
  CU(cuSurfObjectCreate(&surface, &resource));
  CU(cuTexObjectDestroy(texture));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuTexObjectDestroy(texture));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuTexObjectGetResourceDesc(&back, texture));
  CU(cuTexRefCreate(&reference));
  CU(cuTexRefSetFlags(reference, 0));
  CU(cuCtxDestroy(own));
  EXPECT(CUDA_ERROR_INVALID_HANDLE, cuTexRefSetFlags(reference, 0));
  EXPECT(CUDA_ERROR_INVALID_HANDLE, cuArrayDestroy(array));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuSurfObjectDestroy(surface));
  const CUdeviceptr device = device_zeros(8);
  EXPECT(CUDA_ERROR_INVALID_CONTEXT, cuMemcpyPeer(device, own, device + 4, context, 4));
  CU(cuCtxSynchronize());
}

/* NUMBER 0 writes outside a surface, and 1 uses one that was destroyed. */
CASE(misuses_a_surface) {
  CUDA_RESOURCE_DESC resource = {.resType = CU_RESOURCE_TYPE_ARRAY};
  CUDA_ARRAY3D_DESCRIPTOR shape = kShape;
  CUsurfObject surface = 0;
  start();
  shape.Width = 4;
  CU(cuArray3DCreate(&resource.res.array.hArray, &shape));
  CU(cuSurfObjectCreate(&surface, &resource));
  CU(cuCtxSynchronize());
  if (number == 1) CU(cuSurfObjectDestroy(surface));
  CU(cuLaunchKernel(kernel_in("textures", "trap_at_edge"), 1, 1, 1, 1, 1, 1, 0, NULL,
                    (void*[]){&surface}, NULL));
  EXPECT(CUDA_ERROR_ILLEGAL_ADDRESS, cuCtxSynchronize());
}

CASE(samples_compressed_blocks) {
  const CUDA_ARRAY3D_DESCRIPTOR shape = {8, 8, 0, CU_AD_FORMAT_BC7_UNORM, 4, 0};
  CUDA_RESOURCE_DESC resource = {.resType = CU_RESOURCE_TYPE_ARRAY};
  CUtexObject texture = 0;
  start();
  CU(cuArray3DCreate(&resource.res.array.hArray, &shape));
  EXPECT(CUDA_ERROR_NOT_SUPPORTED, cuTexObjectCreate(&texture, &resource, &kSampler, NULL));
}
