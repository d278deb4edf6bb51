// Each thread makes one fetch, at the four numbers that it finds in `data`, and leaves its result
// there.

enum Fetch {
  kBuffer,
  k1D,
  k2D,
  k3D,
  kLayered1D,
  kLayered2D,
  kCube,
  kLayeredCube,
  kLevel,
  kGradients,
  kGather,
  kOffset,
  kIntegers,
  kQuery
};

__device__ float4 as_floats(int4 v) { return make_float4(v.x, v.y, v.z, v.w); }

__device__ float4 with_offset(cudaTextureObject_t t, float4 p) {
  asm("tex.2d.v4.f32.f32 {%0, %1, %2, %3}, [%4, {%0, %1}], {1, -1};"
      : "+f"(p.x), "+f"(p.y), "=f"(p.z), "=f"(p.w)
      : "l"(t));
  return p;
}

__device__ float4 query(cudaTextureObject_t t) {
  int4 v;
  asm("txq.width.b32 %0, [%1];" : "=r"(v.x) : "l"(t));
  asm("txq.height.b32 %0, [%1];" : "=r"(v.y) : "l"(t));
  asm("txq.level.width.b32 %0, [%1], %2;" : "=r"(v.z) : "l"(t), "r"(1));
  asm("txq.num_mipmap_levels.b32 %0, [%1];" : "=r"(v.w) : "l"(t));
  return as_floats(v);
}

__device__ float4 fetch_one(cudaTextureObject_t t, int how, float4 p) {
  switch (how) {
    case kBuffer:
      return tex1Dfetch<float4>(t, static_cast<int>(p.x));
    case k1D:
      return tex1D<float4>(t, p.x);
    case k2D:
      return tex2D<float4>(t, p.x, p.y);
    case k3D:
      return tex3D<float4>(t, p.x, p.y, p.z);
    case kLayered1D:
      return tex1DLayered<float4>(t, p.x, static_cast<int>(p.w));
    case kLayered2D:
      return tex2DLayered<float4>(t, p.x, p.y, static_cast<int>(p.w));
    case kCube:
      return texCubemap<float4>(t, p.x, p.y, p.z);
    case kLayeredCube:
      return texCubemapLayered<float4>(t, p.x, p.y, p.z, static_cast<int>(p.w));
    case kLevel:
      return tex2DLod<float4>(t, p.x, p.y, p.w);
    case kGradients:
      return tex2DGrad<float4>(t, p.x, p.y, make_float2(p.w, 0), make_float2(0, p.w));
    case kGather:
      return tex2Dgather<float4>(t, p.x, p.y, 0);
    case kOffset:
      return with_offset(t, p);
    case kIntegers:
      return as_floats(tex1D<int4>(t, p.x));
    default:
      return query(t);
  }
}

extern "C" __global__ void fetch(cudaTextureObject_t texture, int how, float4* data) {
  data[threadIdx.x] = fetch_one(texture, how, data[threadIdx.x]);
}

// The surfaces hold 4 by 3 by 2 elements, one for each thread.
extern "C" __global__ void move_texels(cudaSurfaceObject_t volume, cudaSurfaceObject_t layers) {
  const int x = threadIdx.x * sizeof(int4), y = threadIdx.y, z = threadIdx.z;
  const int4 v = surf3Dread<int4>(volume, x, y, z);
  surf2DLayeredwrite(make_int4(v.w, v.z, v.y, v.x), layers, x, y, z);
}

// The surface holds 4 by 3 words.
extern "C" __global__ void pass_edges(cudaSurfaceObject_t surface, unsigned* out) {
  out[0] = surf2Dread<unsigned>(surface, 16, 1, cudaBoundaryModeZero);
  out[1] = surf2Dread<unsigned>(surface, 400, 1, cudaBoundaryModeClamp);
  out[2] = surf2Dread<unsigned>(surface, 4, -5, cudaBoundaryModeClamp);
  asm("suq.height.b32 %0, [%1];" : "=r"(out[3]) : "l"(surface));
  surf2Dwrite(99U, surface, 0, 3, cudaBoundaryModeZero);
  surf2Dwrite(make_uchar4(1, 2, 3, 4), surface, 8, 2);
}

extern "C" __global__ void trap_at_edge(cudaSurfaceObject_t surface) {
  surf2Dwrite(1U, surface, 16, 0, cudaBoundaryModeTrap);
}
