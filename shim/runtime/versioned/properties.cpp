// The properties of devices and pointers, whose structs differ between the major versions.

#include <cstring>
#include <iterator>

#include "by_hand.hpp"
#include "shim/runtime/contexts.hpp"

namespace rgpu::runtime {
namespace {

struct Reader {
  // An attribute that an older driver does not know reads as 0.
  int value(int attribute) const;

  template <class Field>
  void operator()(Field& field, int attribute) const {
    field = static_cast<Field>(value(attribute));
  }

  // The sides of a shape are consecutive attributes.
  template <int kSides>
  void operator()(int (&sides)[kSides], int first) const {
    for (int& side : sides) side = value(first++);
  }

  int device;
};

int Reader::value(int attribute) const {
  int found = 0;
  const CUresult result = cuDeviceGetAttribute(&found, CUdevice_attribute(attribute), device);
  if (result != CUDA_ERROR_INVALID_VALUE) check(result);
  return found;
}

// The LUID stays zero: only Windows has one.
cudaDeviceProp properties_of(int device) {
  require_device(device);
  cudaDeviceProp out{};
  check(cuDeviceGetName(out.name, sizeof out.name, device));
  check(cuDeviceGetUuid_v2(&out.uuid, device));
  check(cuDeviceTotalMem_v2(&out.totalGlobalMem, device));
  const Reader read{device};
  read(out.sharedMemPerBlock, cudaDevAttrMaxSharedMemoryPerBlock);
  read(out.regsPerBlock, cudaDevAttrMaxRegistersPerBlock);
  read(out.warpSize, cudaDevAttrWarpSize);
  read(out.memPitch, cudaDevAttrMaxPitch);
  read(out.maxThreadsPerBlock, cudaDevAttrMaxThreadsPerBlock);
  read(out.maxThreadsDim, cudaDevAttrMaxBlockDimX);
  read(out.maxGridSize, cudaDevAttrMaxGridDimX);
  read(out.totalConstMem, cudaDevAttrTotalConstantMemory);
  read(out.major, cudaDevAttrComputeCapabilityMajor);
  read(out.minor, cudaDevAttrComputeCapabilityMinor);
  read(out.textureAlignment, cudaDevAttrTextureAlignment);
  read(out.texturePitchAlignment, cudaDevAttrTexturePitchAlignment);
  read(out.multiProcessorCount, cudaDevAttrMultiProcessorCount);
  read(out.integrated, cudaDevAttrIntegrated);
  read(out.canMapHostMemory, cudaDevAttrCanMapHostMemory);
  read(out.maxTexture1D, cudaDevAttrMaxTexture1DWidth);
  read(out.maxTexture1DMipmap, cudaDevAttrMaxTexture1DMipmappedWidth);
  read(out.maxTexture2D, cudaDevAttrMaxTexture2DWidth);
  read(out.maxTexture2DMipmap, cudaDevAttrMaxTexture2DMipmappedWidth);
  read(out.maxTexture2DLinear, cudaDevAttrMaxTexture2DLinearWidth);
  read(out.maxTexture2DGather, cudaDevAttrMaxTexture2DGatherWidth);
  read(out.maxTexture3D, cudaDevAttrMaxTexture3DWidth);
  read(out.maxTexture3DAlt, cudaDevAttrMaxTexture3DWidthAlt);
  read(out.maxTextureCubemap, cudaDevAttrMaxTextureCubemapWidth);
  read(out.maxTexture1DLayered, cudaDevAttrMaxTexture1DLayeredWidth);
  read(out.maxTexture2DLayered, cudaDevAttrMaxTexture2DLayeredWidth);
  read(out.maxTextureCubemapLayered, cudaDevAttrMaxTextureCubemapLayeredWidth);
  read(out.maxSurface1D, cudaDevAttrMaxSurface1DWidth);
  read(out.maxSurface2D, cudaDevAttrMaxSurface2DWidth);
  read(out.maxSurface3D, cudaDevAttrMaxSurface3DWidth);
  read(out.maxSurface1DLayered, cudaDevAttrMaxSurface1DLayeredWidth);
  read(out.maxSurface2DLayered, cudaDevAttrMaxSurface2DLayeredWidth);
  read(out.maxSurfaceCubemap, cudaDevAttrMaxSurfaceCubemapWidth);
  read(out.maxSurfaceCubemapLayered, cudaDevAttrMaxSurfaceCubemapLayeredWidth);
  read(out.surfaceAlignment, cudaDevAttrSurfaceAlignment);
  read(out.concurrentKernels, cudaDevAttrConcurrentKernels);
  read(out.ECCEnabled, cudaDevAttrEccEnabled);
  read(out.pciBusID, cudaDevAttrPciBusId);
  read(out.pciDeviceID, cudaDevAttrPciDeviceId);
  read(out.pciDomainID, cudaDevAttrPciDomainId);
  read(out.tccDriver, cudaDevAttrTccDriver);
  read(out.asyncEngineCount, cudaDevAttrAsyncEngineCount);
  read(out.unifiedAddressing, cudaDevAttrUnifiedAddressing);
  read(out.memoryBusWidth, cudaDevAttrGlobalMemoryBusWidth);
  read(out.l2CacheSize, cudaDevAttrL2CacheSize);
  read(out.persistingL2CacheMaxSize, cudaDevAttrMaxPersistingL2CacheSize);
  read(out.maxThreadsPerMultiProcessor, cudaDevAttrMaxThreadsPerMultiProcessor);
  read(out.streamPrioritiesSupported, cudaDevAttrStreamPrioritiesSupported);
  read(out.globalL1CacheSupported, cudaDevAttrGlobalL1CacheSupported);
  read(out.localL1CacheSupported, cudaDevAttrLocalL1CacheSupported);
  read(out.sharedMemPerMultiprocessor, cudaDevAttrMaxSharedMemoryPerMultiprocessor);
  read(out.regsPerMultiprocessor, cudaDevAttrMaxRegistersPerMultiprocessor);
  read(out.managedMemory, cudaDevAttrManagedMemory);
  read(out.isMultiGpuBoard, cudaDevAttrIsMultiGpuBoard);
  read(out.multiGpuBoardGroupID, cudaDevAttrMultiGpuBoardGroupID);
  read(out.hostNativeAtomicSupported, cudaDevAttrHostNativeAtomicSupported);
  read(out.pageableMemoryAccess, cudaDevAttrPageableMemoryAccess);
  read(out.concurrentManagedAccess, cudaDevAttrConcurrentManagedAccess);
  read(out.computePreemptionSupported, cudaDevAttrComputePreemptionSupported);
  read(out.canUseHostPointerForRegisteredMem, cudaDevAttrCanUseHostPointerForRegisteredMem);
  read(out.cooperativeLaunch, cudaDevAttrCooperativeLaunch);
  read(out.sharedMemPerBlockOptin, cudaDevAttrMaxSharedMemoryPerBlockOptin);
  read(out.pageableMemoryAccessUsesHostPageTables,
       cudaDevAttrPageableMemoryAccessUsesHostPageTables);
  read(out.directManagedMemAccessFromHost, cudaDevAttrDirectManagedMemAccessFromHost);
  read(out.maxBlocksPerMultiProcessor, cudaDevAttrMaxBlocksPerMultiprocessor);
  read(out.accessPolicyMaxWindowSize, cudaDevAttrMaxAccessPolicyWindowSize);
  read(out.reservedSharedMemPerBlock, cudaDevAttrReservedSharedMemoryPerBlock);
  read(out.hostRegisterSupported, cudaDevAttrHostRegisterSupported);
  read(out.sparseCudaArraySupported, cudaDevAttrSparseCudaArraySupported);
  read(out.hostRegisterReadOnlySupported, cudaDevAttrHostRegisterReadOnlySupported);
  read(out.timelineSemaphoreInteropSupported, cudaDevAttrTimelineSemaphoreInteropSupported);
  read(out.memoryPoolsSupported, cudaDevAttrMemoryPoolsSupported);
  read(out.gpuDirectRDMASupported, cudaDevAttrGPUDirectRDMASupported);
  read(out.gpuDirectRDMAFlushWritesOptions, cudaDevAttrGPUDirectRDMAFlushWritesOptions);
  read(out.gpuDirectRDMAWritesOrdering, cudaDevAttrGPUDirectRDMAWritesOrdering);
  read(out.memoryPoolSupportedHandleTypes, cudaDevAttrMemoryPoolSupportedHandleTypes);
  read(out.deferredMappingCudaArraySupported, cudaDevAttrDeferredMappingCudaArraySupported);
  read(out.ipcEventSupported, cudaDevAttrIpcEventSupport);
  read(out.clusterLaunch, cudaDevAttrClusterLaunch);
  read(out.unifiedFunctionPointers, CU_DEVICE_ATTRIBUTE_UNIFIED_FUNCTION_POINTERS);
#if CUDART_VERSION < 13000
  read(out.clockRate, cudaDevAttrClockRate);
  read(out.deviceOverlap, cudaDevAttrGpuOverlap);
  read(out.kernelExecTimeoutEnabled, cudaDevAttrKernelExecTimeout);
  read(out.computeMode, cudaDevAttrComputeMode);
  read(out.maxTexture1DLinear, cudaDevAttrMaxTexture1DLinearWidth);
  read(out.memoryClockRate, cudaDevAttrMemoryClockRate);
  read(out.singleToDoublePrecisionPerfRatio, cudaDevAttrSingleToDoublePrecisionPerfRatio);
  read(out.cooperativeMultiDeviceLaunch, cudaDevAttrCooperativeMultiDeviceLaunch);
#else
  read(out.deviceNumaConfig, cudaDevAttrNumaConfig);
  read(out.deviceNumaId, cudaDevAttrNumaId);
  read(out.mpsEnabled, cudaDevAttrMpsEnabled);
  read(out.hostNumaId, cudaDevAttrHostNumaId);
  read(out.gpuPciDeviceID, cudaDevAttrGpuPciDeviceId);
  read(out.gpuPciSubsystemID, cudaDevAttrGpuPciSubsystemId);
  read(out.hostNumaMultinodeIpcSupported, cudaDevAttrHostNumaMultinodeIpcSupported);
#endif
  return out;
}

// How many of the wanted properties a device meets. A field that is zero or negative asks for
// nothing.
int score(const cudaDeviceProp& wanted, const cudaDeviceProp& device) {
  const int capability = wanted.major * 10 + (wanted.minor > 0 ? wanted.minor : 0);
  return (wanted.name[0] != 0 && std::strncmp(wanted.name, device.name, sizeof wanted.name) == 0) +
         (wanted.major > 0 && device.major * 10 + device.minor >= capability) +
         (wanted.major > 0 && device.major == wanted.major) +
         (device.totalGlobalMem >= wanted.totalGlobalMem) +
         (device.sharedMemPerBlock >= wanted.sharedMemPerBlock) +
         (device.multiProcessorCount >= wanted.multiProcessorCount);
}

}  // namespace

#if CUDART_VERSION < 13000

Result by_hand::cudaGetDeviceProperties_v2(cudaDeviceProp* prop, int device) {
  given(prop) = properties_of(device);
  return cudaSuccess;
}

// The struct of CUDA 11 is the start of this one.
Result by_hand::cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
  std::memcpy(&given(prop), at(properties_of(device)),
              offsetof(cudaDeviceProp, hostRegisterSupported));
  return cudaSuccess;
}

// It converts only for a device without doubles, and CUDA 12 runs on none.
Result by_hand::cudaSetDoubleForDevice(double* d) {
  return d != nullptr ? cudaSuccess : cudaErrorInvalidValue;
}

#else

Result by_hand::cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
  given(prop) = properties_of(device);
  return cudaSuccess;
}

#endif

Result by_hand::cudaChooseDevice(int* device, const cudaDeviceProp* prop) {
  require(device != nullptr && prop != nullptr);
  for (int candidate = 0, best = -1; candidate < device_count(); ++candidate) {
    if (const int points = score(*prop, properties_of(candidate)); points > best) {
      best = points;
      *device = candidate;
    }
  }
  return cudaSuccess;
}

// For memory that it does not know, this driver call succeeds and leaves the type 0.
Result by_hand::cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* ptr) {
  cudaPointerAttributes& out = given(attributes) = {};
  unsigned type = 0;
  unsigned managed = 0;
  CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                 CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                 CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                                 CU_POINTER_ATTRIBUTE_HOST_POINTER};
  void* answers[] = {&type, &managed, &out.device, &out.devicePointer, &out.hostPointer};
  check(cuPointerGetAttributes(std::size(asked), asked, answers, address_of(ptr)));
  out.type = managed != 0 ? cudaMemoryTypeManaged : static_cast<cudaMemoryType>(type);
  if (type == 0) out.device = cudaInvalidDeviceId;
  return cudaSuccess;
}

}  // namespace rgpu::runtime
