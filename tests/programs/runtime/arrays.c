/* Arrays, their copies, textures and surfaces. */
#include "cases.h"

enum { WIDTH = 4, HEIGHT = 3, ROW = WIDTH * sizeof(float) };

static const struct cudaChannelFormatDesc FLOATS = {32, 0, 0, 0, cudaChannelFormatKindFloat};
static const float GRID[HEIGHT][WIDTH] = {{0, 1, 2, 3}, {10, 11, 12, 13}, {20, 21, 22, 23}};

static cudaArray_t grid_array(void) {
  cudaArray_t array = NULL;
  RT(cudaMallocArray(&array, &FLOATS, WIDTH, HEIGHT, cudaArraySurfaceLoadStore));
  RT(cudaMemcpy2DToArray(array, 0, 0, GRID, ROW, ROW, HEIGHT, cudaMemcpyHostToDevice));
  return array;
}

static float element(cudaArray_t array, size_t x, size_t y) {
  float value = -1;
  RT(cudaMemcpy2DFromArray(&value, 4, array, x * 4, y, 4, 1, cudaMemcpyDeviceToHost));
  return value;
}

CASE(describes_arrays) {
  const struct cudaChannelFormatDesc good[] = {
      cudaCreateChannelDesc(8, 8, 8, 8, cudaChannelFormatKindUnsigned),
      {16, 16, 0, 0, cudaChannelFormatKindSigned},
      {16, 0, 0, 0, cudaChannelFormatKindFloat}};
  const struct cudaChannelFormatDesc bad[] = {{8, 8, 8, 0, cudaChannelFormatKindUnsigned},
                                              {8, 16, 0, 0, cudaChannelFormatKindSigned},
                                              {8, 0, 0, 0, cudaChannelFormatKindFloat}};
  struct cudaChannelFormatDesc found;
  struct cudaExtent extent;
  unsigned flags = 0;
  cudaArray_t array = NULL, plane = NULL;
  for (size_t i = 0; i < COUNT(good); i++) {
    GIVES(cudaErrorInvalidChannelDescriptor, cudaMallocArray(&array, &bad[i], 4, 4, 0));
    RT(cudaMalloc3DArray(&array, &good[i], (struct cudaExtent){4, 5, 6}, cudaArrayLayered));
    RT(cudaGetChannelDesc(&found, array));
    RT(cudaArrayGetInfo(NULL, &extent, &flags, array));
    CHECK(memcmp(&found, &good[i], sizeof found) == 0 && extent.depth == 6 &&
          flags == cudaArrayLayered);
    RT(cudaFreeArray(array));
  }
  RT(cudaFreeArray(NULL));
  FAILS(cudaGetChannelDesc(&found, NULL));

  cudaMipmappedArray_t levels = NULL;
  RT(cudaMallocMipmappedArray(&levels, &FLOATS, (struct cudaExtent){16, 8, 0}, 3, 0));
  RT(cudaGetMipmappedArrayLevel(&array, levels, 2));
  RT(cudaArrayGetInfo(&found, &extent, NULL, array));
  CHECK(extent.width == 4 && extent.height == 2 && found.x == 32);
  FAILS(cudaGetMipmappedArrayLevel(&plane, levels, 3));

  /* These are for planar, sparse and deferred arrays, and this is none. */
  struct cudaArrayMemoryRequirements needs;
  struct cudaArraySparseProperties sparse;
  FAILS(cudaArrayGetPlane(&plane, array, 0));
  FAILS(cudaArrayGetMemoryRequirements(&needs, array, 0));
  FAILS(cudaArrayGetSparseProperties(&sparse, array));
  FAILS(cudaMipmappedArrayGetMemoryRequirements(&needs, levels, 0));
  FAILS(cudaMipmappedArrayGetSparseProperties(&sparse, levels));
  RT(cudaFreeMipmappedArray(levels));
}

static bool are_equal(const float* found, const float* wanted) {
  for (int i = 0; i < WIDTH * HEIGHT; i++) {
    if (found[i] != wanted[i]) return false;
  }
  return true;
}

CASE(copies_arrays) {
  cudaArray_t source = grid_array(), target = grid_array();
  float back[12] = {0};
  RT(cudaMemcpy2DArrayToArray(target, 0, 0, source, 8, 1, 8, 2, cudaMemcpyDeviceToDevice));
  RT(cudaMemcpy2DToArrayAsync(target, 12, 2, GRID[1], ROW, 4, 1, cudaMemcpyDefault, NULL));
  RT(cudaMemcpy2DFromArrayAsync(back, ROW, target, 0, 0, ROW, HEIGHT, cudaMemcpyDeviceToHost,
                                NULL));
  RT(cudaStreamSynchronize(NULL));
  CHECK(are_equal(back, (float[]){12, 13, 2, 3, 22, 23, 12, 13, 20, 21, 22, 10}));
  GIVES(cudaErrorInvalidMemcpyDirection,
        cudaMemcpy2DToArray(target, 0, 0, GRID, ROW, ROW, 1, cudaMemcpyDeviceToHost));

  /* The old forms run on from the end of one row into the next. */
  RT(cudaMemcpyToArray(target, 4, 0, GRID, 9 * 4, cudaMemcpyHostToDevice));
  RT(cudaMemcpyFromArray(back, target, 0, 0, sizeof back, cudaMemcpyDeviceToHost));
  CHECK(are_equal(back, (float[]){12, 0, 1, 2, 3, 10, 11, 12, 13, 20, 22, 10}));
  RT(cudaMemcpyArrayToArray(target, 0, 0, source, 12, 0, 6 * 4, cudaMemcpyDeviceToDevice));
  RT(cudaMemcpyToArrayAsync(target, 8, 1, GRID[2], 4, cudaMemcpyHostToDevice, NULL));
  RT(cudaMemcpyFromArrayAsync(back, target, 12, 0, 4 * 4, cudaMemcpyDeviceToHost, NULL));
  RT(cudaStreamSynchronize(NULL));
  CHECK(back[0] == 12 && back[1] == 13 && back[2] == 20 && back[3] == 20);
  GIVES(cudaErrorInvalidValue,
        cudaMemcpyToArray(target, 4, 0, GRID, sizeof GRID, cudaMemcpyDefault));

  /* Here an array's position and the extent count elements, and the pointer's position bytes. */
  const struct cudaMemcpy3DParms box = {.srcPos = {4, 1, 0},
                                        {(void*)GRID, ROW, WIDTH, HEIGHT},
                                        target,
                                        {2, 0, 0},
                                        .extent = {2, 2, 1},
                                        cudaMemcpyHostToDevice};
  RT(cudaMemcpy3D(&box));
  CHECK(element(target, 2, 0) == 11 && element(target, 3, 1) == 22 && element(target, 1, 1) == 20);

  cudaGraph_t graph = NULL;
  cudaGraphNode_t node = NULL;
  struct cudaMemcpy3DParms found;
  RT(cudaGraphCreate(&graph, 0));
  RT(cudaGraphAddMemcpyNode(&node, graph, NULL, 0, &box));
  RT(cudaGraphMemcpyNodeGetParams(node, &found));
  CHECK(found.dstArray == target && found.dstPos.x == 2 && found.srcPos.x == 4);
  CHECK(found.extent.width == 2 && found.srcPtr.ptr == GRID && found.kind == box.kind);
  RT(cudaGraphDestroy(graph));
}

static float sampled(cudaTextureObject_t texture, float x, float y) {
  unsigned* out = zero_words(1);
  RT(cudaLaunchKernel(registered.sample, ONE, ONE, (void*[]){&texture, &out, &x, &y}, 0, NULL));
  float value = -1;
  RT(cudaMemcpy(&value, out, sizeof value, cudaMemcpyDeviceToHost));
  return value;
}

CASE(samples_textures_and_paints_surfaces) {
  struct cudaResourceDesc resource = {cudaResourceTypeArray, .res.array.array = grid_array()},
                          found;
  struct cudaTextureDesc reading = {{cudaAddressModeClamp, cudaAddressModeBorder},
                                    .filterMode = cudaFilterModeLinear},
                         read;
  struct cudaResourceViewDesc view = {cudaResViewFormatFloat1, .width = WIDTH, HEIGHT}, viewed;
  cudaTextureObject_t texture = 0;
  RT(cudaCreateTextureObject(&texture, &resource, &reading, &view));
  CHECK(sampled(texture, 2, 1.5F) == 11.5F && sampled(texture, 9, 0.5F) == 3 &&
        sampled(texture, 1, 9) == 0);
  RT(cudaGetTextureObjectResourceDesc(&found, texture));
  RT(cudaGetTextureObjectTextureDesc(&read, texture));
  RT(cudaGetTextureObjectResourceViewDesc(&viewed, texture));
  CHECK(found.res.array.array == resource.res.array.array && viewed.height == HEIGHT);
  CHECK(read.addressMode[1] == cudaAddressModeBorder && read.filterMode == cudaFilterModeLinear);
  RT(cudaDestroyTextureObject(texture));

  cudaSurfaceObject_t surface = 0;
  RT(cudaCreateSurfaceObject(&surface, &resource));
  void* arguments[] = {&surface, &(int){3}, &(int){1}, &(float){0.5F}};
  RT(cudaLaunchKernel(registered.paint, ONE, ONE, arguments, 0, NULL));
  RT(cudaGetSurfaceObjectResourceDesc(&found, surface));
  CHECK(element(found.res.array.array, 3, 1) == 0.5F);
  RT(cudaDestroySurfaceObject(surface));

  resource = (struct cudaResourceDesc){
      cudaResourceTypePitch2D,
      .res.pitch2D = {.desc = {8, 0, 0, 0, cudaChannelFormatKindUnsigned}, 2, 2}};
  RT(cudaMallocPitch(&resource.res.pitch2D.devPtr, &resource.res.pitch2D.pitchInBytes, 2, 2));
  RT(cudaMemset2D(resource.res.pitch2D.devPtr, resource.res.pitch2D.pitchInBytes, 255, 2, 2));
  GIVES(cudaErrorInvalidFilterSetting,
        cudaCreateTextureObject(&texture, &resource, &reading, NULL));
  reading =
      (struct cudaTextureDesc){.readMode = cudaReadModeNormalizedFloat, .normalizedCoords = 1};
  RT(cudaCreateTextureObject(&texture, &resource, &reading, NULL));
  RT(cudaGetTextureObjectResourceDesc(&found, texture));
  RT(cudaGetTextureObjectTextureDesc(&read, texture));
  CHECK(sampled(texture, 0.75F, 0.75F) == 1 && found.res.pitch2D.desc.x == 8);
  CHECK(read.readMode == cudaReadModeNormalizedFloat && read.normalizedCoords);
  resource.res.pitch2D.desc.x = 32;
  GIVES(cudaErrorInvalidNormSetting, cudaCreateTextureObject(&texture, &resource, &reading, NULL));
  GIVES(cudaErrorInvalidValue, cudaCreateTextureObject(&texture, NULL, &reading, NULL));
}
