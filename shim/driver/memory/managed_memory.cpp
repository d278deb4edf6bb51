// Managed memory. It has the server's address, where the client keeps a mirror of it.

#include <sys/mman.h>

#include "client/memory/coherence.hpp"
#include "client/memory/device_memory.hpp"
#include "generated/mirrors/shim_calls.hpp"

namespace rgpu::shim {
namespace {

using client::Memory;
using client::Range;

// The addresses are reserved already. Other allocations may share the first and last page.
bool open_pages(std::span<std::byte> memory) {
  const std::uint64_t start = name_of(memory.data());
  const std::uint64_t end = start + memory.size();
  if (mprotect(reinterpret_cast<void*>(page_floor(start)), page_ceiling(end) - page_floor(start),
               PROT_READ | PROT_WRITE) != 0) {
    return false;
  }
  const std::size_t head = std::min(memory.size(), page_ceiling(start) - start);
  const std::size_t tail = (memory.size() - head) % kPageBytes;
  std::memset(memory.data(), 0, head);
  madvise(memory.data() + head, memory.size() - head - tail, MADV_DONTNEED);
  std::memset(memory.last(tail).data(), 0, tail);
  return true;
}

CUresult get_attributes(Call& call, void** data, const size_t* sizes,
                        const CUmem_range_attribute* names, size_t count, CUdeviceptr address,
                        size_t size, bool plural) {
  if (data == nullptr || sizes == nullptr || names == nullptr) return CUDA_ERROR_INVALID_VALUE;
  std::vector<rgpuRangeAttribute> wanted;
  for (std::size_t i = 0; i < count; ++i) {
    if (data[i] == nullptr) return CUDA_ERROR_INVALID_VALUE;
    wanted.push_back({static_cast<unsigned>(names[i]), sizes[i]});
  }
  rgpuBytes values{};
  if (const CUresult result = remote::rgpuGetRangeAttributes(call, &values, wanted.data(), count,
                                                             address, size, plural)) {
    return result;
  }
  Reader each(bytes_at(values.data, values.size));
  for (std::size_t i = 0; i < count; ++i)
    std::memcpy(data[i], each.take(sizes[i]).data(), sizes[i]);
  return CUDA_SUCCESS;
}

}  // namespace

CUresult record_managed(Call& call, Range range) {
  if (!claim_addresses(call, range.base, range.size)) return CUDA_ERROR_OUT_OF_MEMORY;
  range.memory = Memory::kManaged;
  call.session().has_unshared_memory = true;
  range.mirror = call.mirrors().add(range.bytes());
  if (!open_pages(range.bytes())) return CUDA_ERROR_OUT_OF_MEMORY;
  range.mirror->is_managed = true;
  if (const CUresult result = start_mirror(call, range, RGPU_MIRROR_MANAGED)) return result;
  range.mirror->reader = client::Mirror::Reader::kKernels;
  call.session().ranges.add(range);
  return CUDA_SUCCESS;
}

CUresult by_hand::cuMemAllocManaged(Call& call, CUdeviceptr* dptr, size_t bytesize,
                                    unsigned int flags) {
  if (const CUresult result = remote::cuMemAllocManaged(call, dptr, bytesize, flags)) return result;
  if (dptr == nullptr || bytesize == 0) return CUDA_SUCCESS;
  const CUresult result =
      record_managed(call, {*dptr, bytesize, Memory::kManaged, call.context_name()});
  if (result != CUDA_SUCCESS) remote::cuMemFree_v2(call, *dptr);
  return result;
}

CUresult by_hand::cuMemRangeGetAttribute(Call& call, void* data, size_t dataSize,
                                         CUmem_range_attribute attribute, CUdeviceptr devPtr,
                                         size_t count) {
  return get_attributes(call, &data, &dataSize, &attribute, 1, devPtr, count, false);
}

CUresult by_hand::cuMemRangeGetAttributes(Call& call, void** data, size_t* dataSizes,
                                          CUmem_range_attribute* attributes, size_t numAttributes,
                                          CUdeviceptr devPtr, size_t count) {
  return get_attributes(call, data, dataSizes, attributes, numAttributes, devPtr, count, true);
}

}  // namespace rgpu::shim
