// The stream-ordered allocator. Its memory belongs to a device, and to no context.

#include "client/call/objects/memory.hpp"
#include "client/memory/coherence.hpp"
#include "client/memory/device_memory.hpp"
#include "client/memory/spare/spare_memory.hpp"
#include "generated/memory/shim_calls.hpp"
#include "generated/shim_calls.hpp"
#include "proto/api/driver/memory_properties.hpp"
#include "shim/driver/memory/shareable.hpp"

namespace rgpu::shim {
namespace {

CUresult note_device(Call& call, const CUmemoryPool* handle, CUdevice device, CUresult result) {
  if (result != CUDA_SUCCESS || handle == nullptr) return result;
  if (auto* pool = call.session().find<Pool>(*handle)) pool->device = device;
  return CUDA_SUCCESS;
}

CUresult get_pool(Call& call, CUmemoryPool* pool, CUmemLocation* location, CUmemAllocationType type,
                  decltype(&remote::cuMemGetMemPool) ask) {
  if (location == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (const CUresult result =
          check_properties(call, {type, CU_MEM_HANDLE_TYPE_NONE, *location, 0, 0, 0, 0})) {
    return result;
  }
  return note_device(call, pool, location->id, ask(call, pool, location, type, {}));
}

// A pool's own device can always read and write it.
Range pooled(CUdeviceptr address, std::size_t size, CUdevice device) {
  Range range{address, size, Memory::kPooled};
  range.set_writable(device, true);
  range.device = device;
  return range;
}

// What a capture allocates is the graph's, and comes and goes with its launches.
CUresult record(Call& call, const Range& block, CUstream stream) {
  if (is_capturing(call, stream)) {
    return claim_addresses(call, block.base, block.size) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
  }
  if (record_range(call, block)) {
    count_as_allocated(call, block, true);
    return CUDA_SUCCESS;
  }
  remote::cuMemFreeAsync(call, block.base, stream);
  return CUDA_ERROR_OUT_OF_MEMORY;
}

// `pool` is 0 if only the driver can tell which it is.
CUresult allocate_in_order(Call& call, CUdeviceptr* address, std::size_t size, HandleId pool,
                           CUdevice device, CUstream stream, const std::function<CUresult()>& ask) {
  if (address == nullptr || size == 0) return ask();
  Range block = pooled(take_freed_block(call, pool, size, stream), size, device);
  block.pool = pool;
  if (block.base != 0) {
    call.session().ranges.add(block);
    count_as_allocated(call, block, false);
    return answer(address, block.base);
  }
  CUresult result = ask();
  if (result == CUDA_ERROR_OUT_OF_MEMORY && call.session().has_spare_memory) {
    give_back_spare_memory(call);
    result = ask();
  }
  if (result != CUDA_SUCCESS) return result;
  block.base = *address;
  return record(call, block, stream);
}

}  // namespace

CUresult by_hand::cuDeviceGetDefaultMemPool(Call& call, CUmemoryPool* pool_out, CUdevice dev) {
  return note_device(call, pool_out, dev, remote::cuDeviceGetDefaultMemPool(call, pool_out, dev));
}

CUresult by_hand::cuDeviceGetMemPool(Call& call, CUmemoryPool* pool, CUdevice dev) {
  return note_device(call, pool, dev, remote::cuDeviceGetMemPool(call, pool, dev));
}

CUresult by_hand::cuMemGetDefaultMemPool(Call& call, CUmemoryPool* pool_out,
                                         CUmemLocation* location, CUmemAllocationType type) {
  return get_pool(call, pool_out, location, type, remote::cuMemGetDefaultMemPool);
}

CUresult by_hand::cuMemGetMemPool(Call& call, CUmemoryPool* pool, CUmemLocation* location,
                                  CUmemAllocationType type) {
  return get_pool(call, pool, location, type, remote::cuMemGetMemPool);
}

CUresult by_hand::cuMemPoolCreate(Call& call, CUmemoryPool* pool, const CUmemPoolProps* poolProps) {
  if (poolProps == nullptr || poolProps->win32SecurityAttributes != nullptr) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const rgpuMemoryProperties properties = on_wire(*poolProps);
  if (const CUresult result = check_properties(call, properties)) return result;
  return note_device(call, pool, properties.location.id,
                     remote::rgpuCreatePool(call, pool, properties));
}

CUresult by_hand::cuMemPoolDestroy(Call& call, CUmemoryPool pool) {
  withdraw_closed_descriptors(call);
  return remote::cuMemPoolDestroy(call, pool);
}

CUresult by_hand::cuMemPoolGetAttribute(Call& call, CUmemoryPool pool, CUmemPool_attribute attr,
                                        void* value) {
  if (value == nullptr) return CUDA_ERROR_INVALID_VALUE;
  cuuint64_t figure = 0;
  if (const CUresult result = remote::rgpuGetPoolAttribute(call, &figure, pool, attr))
    return result;
  if (const auto* known = call.session().find<Pool>(pool);
      known != nullptr && known->has_grown_beside_spare && attr == CU_MEMPOOL_ATTR_USED_MEM_HIGH)
    figure = known->most_used;
  std::memcpy(value, &figure, pool_attribute_size(attr));
  return CUDA_SUCCESS;
}

CUresult by_hand::cuMemPoolSetAttribute(Call& call, CUmemoryPool pool, CUmemPool_attribute attr,
                                        void* value) {
  if (value == nullptr) return CUDA_ERROR_INVALID_VALUE;
  cuuint64_t setting = 0;
  std::memcpy(&setting, value, pool_attribute_size(attr));
  if (const CUresult result = remote::rgpuSetPoolAttribute(call, pool, attr, setting))
    return result;
  auto* known = call.session().find<Pool>(pool);
  if (known != nullptr && attr == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD)
    known->release_threshold = setting;
  if (known != nullptr && attr == CU_MEMPOOL_ATTR_USED_MEM_HIGH) {
    known->most_used = known->used;
    known->has_grown_beside_spare = false;
  }
  return CUDA_SUCCESS;
}

CUresult by_hand::cuMemAllocAsync(Call& call, CUdeviceptr* dptr, size_t bytesize,
                                  CUstream hStream) {
  const StreamView view = call.stream(hStream);
  const CUdevice device = view ? view.context->device : CU_DEVICE_INVALID;
  CUmemoryPool pool = nullptr;
  if (view && call.shortcuts().allow(Shortcut::kPool) && call.may_answer())
    cuDeviceGetMemPool(call, &pool, device);
  return allocate_in_order(call, dptr, bytesize, id_of(pool), device, hStream,
                           [&] { return remote::cuMemAllocAsync(call, dptr, bytesize, hStream); });
}

CUresult by_hand::cuMemAllocFromPoolAsync(Call& call, CUdeviceptr* dptr, size_t bytesize,
                                          CUmemoryPool pool, CUstream hStream) {
  const auto* known = call.session().find<Pool>(pool);
  return allocate_in_order(
      call, dptr, bytesize, id_of(pool), known != nullptr ? known->device : CU_DEVICE_INVALID,
      hStream,
      [&] { return remote::cuMemAllocFromPoolAsync(call, dptr, bytesize, pool, hStream); });
}

CUresult by_hand::cuMemFreeAsync(Call& call, CUdeviceptr dptr, CUstream hStream) {
  Ranges& ranges = call.session().ranges;
  const Range* found = ranges.find(dptr);
  // The driver's answer, given here because the worker must not lose memory that it reads.
  if (found != nullptr && found->memory == Memory::kManaged) return CUDA_ERROR_NOT_SUPPORTED;
  if (found == nullptr || found->base != dptr ||
      (found->memory != Memory::kPooled && found->memory != Memory::kDevice)) {
    give_back_spare_memory(call);  // so that a second free of a block fails
    return remote::cuMemFreeAsync(call, dptr, hStream, {Why::kUnsure});
  }
  const Terms terms = wait_if(found->memory != Memory::kPooled || !call.covers(dptr, 1));
  // Erased first, as another thread may be given the address before this call has its reply.
  const Range range = *found;
  ranges.erase(dptr);
  const bool is_kept = !terms.must_wait && keep_freed_block(call, range, hStream);
  const CUresult result =
      is_kept ? CUDA_SUCCESS : remote::cuMemFreeAsync(call, dptr, hStream, terms);
  result == CUDA_SUCCESS ? count_as_freed(call, range) : ranges.add(range);
  return result;
}

CUresult by_hand::cuMemPoolImportPointer(Call& call, CUdeviceptr* ptr_out, CUmemoryPool pool,
                                         CUmemPoolPtrExportData* shareData) {
  CUresult result = remote::cuMemPoolImportPointer(call, ptr_out, pool, shareData);
  if (result != CUDA_SUCCESS || ptr_out == nullptr) return result;
  cuuint64_t size = 0;
  cuuint64_t device = 0;
  result =
      remote::rgpuGetPointerAttribute(call, &size, CU_POINTER_ATTRIBUTE_RANGE_SIZE, *ptr_out, 0);
  if (result == CUDA_SUCCESS) {
    result = remote::rgpuGetPointerAttribute(call, &device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                             *ptr_out, 0);
  }
  if (result == CUDA_SUCCESS &&
      !record_range(call, pooled(*ptr_out, size, static_cast<CUdevice>(device)))) {
    result = CUDA_ERROR_OUT_OF_MEMORY;
  }
  if (result != CUDA_SUCCESS) by_hand::cuMemFree_v2(call, *ptr_out);
  return result;
}

}  // namespace rgpu::shim
