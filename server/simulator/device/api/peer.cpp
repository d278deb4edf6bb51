// What a device can do with the memory of its peers and of the host. All share one memory.
#include "server/simulator/device/call.hpp"

using namespace rgpu::cpu;

namespace {

void require_two_devices(Call& call, CUdevice one, CUdevice other) {
  require(call.primary_context(one) != call.primary_context(other), CUDA_ERROR_INVALID_DEVICE);
}

// Those that the PTX interpreter performs with the host's own atomics.
void list_atomics(unsigned* capabilities, const CUatomicOperation* operations, unsigned count) {
  require(capabilities != nullptr && operations != nullptr && count != 0);
  for (unsigned i = 0; i < count; ++i) {
    require(static_cast<unsigned>(operations[i]) < CU_ATOMIC_OPERATION_MAX);
    capabilities[i] = operations[i] > CU_ATOMIC_OPERATION_FLOAT_ADD
                          ? 0
                          : CU_ATOMIC_CAPABILITY_SIGNED | CU_ATOMIC_CAPABILITY_UNSIGNED |
                                CU_ATOMIC_CAPABILITY_REDUCTION | CU_ATOMIC_CAPABILITY_SCALAR_32 |
                                CU_ATOMIC_CAPABILITY_SCALAR_64;
  }
}

std::shared_ptr<Context> peer_context(Call& call, CUcontext handle) {
  require(handle != nullptr, CUDA_ERROR_INVALID_CONTEXT);
  return home_of(call.live_context(handle));
}

}  // namespace

CUresult cuDeviceCanAccessPeer(int* can_access, CUdevice device, CUdevice peer) {
  return api([&](Call& call) {
    out(can_access) = call.primary_context(device) != call.primary_context(peer) ? 1 : 0;
  });
}

CUresult cuCtxEnablePeerAccess(CUcontext handle, unsigned flags) {
  return api([&](Call& call) {
    const auto context = home_of(call.context());
    const auto peer = peer_context(call, handle);
    require(flags == 0);
    require(peer->device != context->device, CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
    require(context->peers.insert(peer->id).second, CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
  });
}

CUresult cuCtxDisablePeerAccess(CUcontext handle) {
  return api([&](Call& call) {
    const auto context = call.context();
    const auto peer = peer_context(call, handle);
    call.synchronize(*context);
    require(home_of(context)->peers.erase(peer->id) != 0, CUDA_ERROR_PEER_ACCESS_NOT_ENABLED);
  });
}

CUresult cuDeviceGetP2PAttribute(int* value, CUdevice_P2PAttribute attribute, CUdevice source,
                                 CUdevice destination) {
  return api([&](Call& call) {
    require_two_devices(call, source, destination);
    require(attribute >= CU_DEVICE_P2P_ATTRIBUTE_PERFORMANCE_RANK &&
            attribute <= CU_DEVICE_P2P_ATTRIBUTE_ONLY_PARTIAL_NATIVE_ATOMIC_SUPPORTED);
    out(value) = attribute == CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED ||
                 attribute == CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED;
  });
}

CUresult cuDeviceGetP2PAtomicCapabilities(unsigned* capabilities,
                                          const CUatomicOperation* operations, unsigned count,
                                          CUdevice source, CUdevice destination) {
  return api([&](Call& call) {
    require_two_devices(call, source, destination);
    list_atomics(capabilities, operations, count);
  });
}

CUresult cuDeviceGetHostAtomicCapabilities(unsigned* capabilities,
                                           const CUatomicOperation* operations, unsigned count,
                                           CUdevice device) {
  return api([&](Call& call) {
    call.primary_context(device);
    list_atomics(capabilities, operations, count);
  });
}

// No adapter writes to this device, so there is never anything to wait for.
CUresult cuFlushGPUDirectRDMAWrites(CUflushGPUDirectRDMAWritesTarget target,
                                    CUflushGPUDirectRDMAWritesScope scope) {
  return api([&](Call& call) {
    call.context();
    require(target == CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX &&
            (scope == CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_OWNER ||
             scope == CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_ALL_DEVICES));
  });
}
