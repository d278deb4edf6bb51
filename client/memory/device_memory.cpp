#include "client/memory/device_memory.hpp"

#include <sys/mman.h>

#include "client/memory/coherence.hpp"
#include "generated/shim_calls.hpp"
#include "proto/base/say.hpp"
#include "proto/base/text.hpp"

namespace rgpu::client {
namespace {

// The addresses are reserved already. Other allocations may share the first and last page.
bool open_pages(std::span<std::byte> memory) {
  const std::uint64_t start = address_of(memory.data());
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

}  // namespace

bool claim_addresses(Call& call, CUdeviceptr address, std::size_t size) {
  if (call.session().addresses.claim(address, size)) return true;
  say(text(shim::export_name(call.origin()), " got the device address ", hex(address), ", which ",
           "this process cannot reserve: it is in use, or `ulimit -v` is too low. Lift that ",
           "limit, or initialise CUDA before the program maps memory there"));
  return false;
}

bool record_range(Call& call, const Range& range) {
  if (!claim_addresses(call, range.base, range.size)) return false;
  call.session().ranges.add(range);
  return true;
}

CUresult record_managed(Call& call, Range range) {
  if (!claim_addresses(call, range.base, range.size)) return CUDA_ERROR_OUT_OF_MEMORY;
  range.memory = Memory::kManaged;
  call.session().has_unshared_memory = true;
  range.mirror = call.mirrors().add(range.bytes());
  if (!open_pages(range.bytes())) return CUDA_ERROR_OUT_OF_MEMORY;
  range.mirror->is_managed = true;
  if (const CUresult result = start_mirror(call, range, RGPU_MIRROR_MANAGED)) return result;
  range.mirror->reader = Mirror::Reader::kKernels;
  call.session().ranges.add(range);
  return CUDA_SUCCESS;
}

// A library's managed variables are shared by all contexts, and last as long as it does.
CUresult record_variable(Call& call, CUdeviceptr address, std::size_t size, HandleId context,
                         HandleId owner) {
  const auto turn = call.take_turn(call.session().mirroring);
  if (size == 0 || call.session().ranges.find(address) != nullptr) return CUDA_SUCCESS;
  cuuint64_t managed = 0;
  remote::rgpuGetPointerAttribute(call, &managed, CU_POINTER_ATTRIBUTE_IS_MANAGED, address, 1);
  Range range{address, size, Memory::kGlobal, context, owner};
  if (managed == 0) return record_range(call, range) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
  const auto* module = call.session().find<Module>(owner);
  if (module != nullptr && module->owner != 0) range.owner = module->owner;
  if (call.session().find<Library>(range.owner) != nullptr) range.context = 0;
  return record_managed(call, range);
}

}  // namespace rgpu::client
