// Mapped and managed memory.

#include "server/worker/api/driver/memory/mirrors.hpp"

#include "generated/mirrors/worker_calls.hpp"
#include "generated/worker_calls.hpp"
#include "proto/base/say.hpp"

namespace rgpu::worker {
namespace {

constexpr std::size_t kMaxAttributeBytes = 4096;

// The worker reads and writes a mirror whatever other streams do, which elsewhere would crash it.
void require_concurrent_access(const Driver& driver) {
  CUdevice device = 0;
  int is_concurrent = 1;
  driver.cuCtxGetDevice(&device);
  driver.cuDeviceGetAttribute(&is_concurrent, CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS,
                              device);
  if (is_concurrent != 0) return;
  say_once(
      "managed memory is not served on this GPU, whose host may not touch it while a kernel runs. "
      "Use another server, or plain and pinned memory");
  throw Rejection{CUDA_ERROR_NOT_SUPPORTED};
}

CUdeviceptr mirror_managed(Request& request, Mirrors::Entry entry) {
  const auto [address, size] = entry.extent;
  require_concurrent_access(request.driver());
  for (const CUdeviceptr end : {address, address + size - 1}) {
    unsigned managed = 0;
    check(request.driver().cuPointerGetAttribute(&managed, CU_POINTER_ATTRIBUTE_IS_MANAGED, end));
    if (managed == 0) throw Rejection{CUDA_ERROR_INVALID_VALUE};
  }
  entry.memory = reinterpret_cast<std::byte*>(address);
  request.worker().mirrors.add(std::move(entry));
  request.worker().mirrors.send_contents(address, request.audience());
  return address;
}

CUresult register_mirror(const Driver& driver, std::span<std::byte> memory) {
  return driver.cuMemHostRegister_v2(memory.data(), memory.size(),
                                     CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
}

// A registration ends with the context that it is made in.
CUresult change_registration(Request& request, const Mirrors::Registration& registration) {
  const Driver& driver = request.driver();
  auto* context =
      static_cast<CUcontext>(request.worker().handles.find(registration.context, Kind::kContext));
  if (context == nullptr) return CUDA_SUCCESS;
  if (const CUresult result = driver.cuCtxPushCurrent_v2(context)) return result;
  const CUresult result = registration.is_wanted
                              ? register_mirror(driver, registration.memory)
                              : driver.cuMemHostUnregister(registration.memory.data());
  driver.cuCtxPopCurrent_v2(&context);
  return result;
}

CUdeviceptr mirror_host(Request& request, Mirrors::Entry entry, rgpuMirrorKind kind,
                        const RegionSpan& span) {
  const Driver& driver = request.driver();
  const auto [address, size] = entry.extent;
  entry.is_shared = span.size != 0;
  entry.mapping = entry.is_shared ? request.mapped_regions().map_again(span, address)
                                  : request.worker().mirrors.map(entry.extent);
  const std::size_t offset = address % kPageBytes;
  if (!entry.mapping || size > entry.mapping.size() - offset)
    throw Rejection{CUDA_ERROR_OUT_OF_MEMORY};
  entry.memory = entry.mapping.data() + offset;
  const CUdeviceptr device = address_of(entry.memory);
  if (kind == RGPU_MIRROR_PINNED && device != address) return 0;
  const bool is_counted =
      entry.is_shared && request.mapped_regions().find(span, entry.context) != nullptr;
  if (!is_counted && !entry.pinned.set(entry.mapping.size()))
    throw Rejection{CUDA_ERROR_OUT_OF_MEMORY};

  // Entered first, since that clears the pages, which the driver then holds on to.
  std::byte* memory = entry.memory;
  request.worker().mirrors.add(std::move(entry));

  CUdeviceptr seen = 0;
  CUresult result = register_mirror(driver, {memory, size});
  if (result == CUDA_SUCCESS) {
    if (driver.cuMemHostGetDevicePointer_v2(&seen, memory, 0) == CUDA_SUCCESS && seen == device)
      return device;
    driver.cuMemHostUnregister(memory);
    result = CUDA_ERROR_NOT_SUPPORTED;
  }
  request.worker().mirrors.take(address);
  throw Rejection{result};
}

}  // namespace

bool is_safe_operand(Request& request, CUdeviceptr address, std::size_t size) {
  CUmemorytype type{};
  return size == 0 || request.worker().mirrors.client_address(address, size) ||
         request.driver().cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address) ==
             CUDA_SUCCESS;
}

CUresult free_with_mirror(Request& request, CUdeviceptr address) {
  CUresult result = CUDA_SUCCESS;
  request.worker().mirrors.while_ending(
      [](const Mirrors::Entry& entry) { return !entry.mapping; },
      [&] { return (result = request.driver().cuMemFree_v2(address)) == CUDA_SUCCESS; }, address);
  return result;
}

CUresult unload_with_mirrors(Request& request, const std::function<CUresult()>& unload) {
  const HandleId owner = request.subject();
  CUresult result = CUDA_SUCCESS;
  request.worker().mirrors.while_ending(
      [owner](const Mirrors::Entry& entry) { return owner != 0 && entry.owner == owner; },
      [&] { return (result = unload()) == CUDA_SUCCESS; });
  return result;
}

CUresult by_hand::cuModuleUnload(Request& request, CUmodule hmod) {
  return unload_with_mirrors(request, [&] { return request.driver().cuModuleUnload(hmod); });
}

CUresult by_hand::rgpuAwaitChanges(Request& request, cuuint64_t frames) {
  request.worker().mirrors.await_frames(frames);
  return request.worker().mirrors.update_registrations(
      [&](const Mirrors::Registration& wanted) { return change_registration(request, wanted); });
}

CUresult by_hand::rgpuMirror(Request& request, CUdeviceptr* device, cuuint64_t address, size_t size,
                             rgpuMirrorKind kind, rgpuRegionSpan span, cuuint64_t context,
                             cuuint64_t owner) {
  Mirrors::Entry entry;
  entry.extent = {address, size};
  entry.context = context;
  entry.owner = owner;
  if (kind == RGPU_MIRROR_PAGEABLE) {
    required(device) = id_of(request.worker().mirrors.window_on(entry.extent));
    return *device != 0 ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
  }
  required(device) = kind == RGPU_MIRROR_MANAGED ? mirror_managed(request, std::move(entry))
                                                 : mirror_host(request, std::move(entry), kind,
                                                               std::bit_cast<RegionSpan>(span));
  return CUDA_SUCCESS;
}

CUresult by_hand::rgpuUnmirror(Request& request, cuuint64_t address) {
  std::optional<Mirrors::Entry> entry = request.worker().mirrors.take(address);
  if (!entry || !entry->mapping || !entry->is_registered) return CUDA_SUCCESS;
  const CUresult result = request.driver().cuMemHostUnregister(entry->memory);
  // While the driver knows the addresses, nothing else may get them.
  if (result != CUDA_SUCCESS) entry->mapping.release();
  return result;
}

CUresult by_hand::rgpuWaitLikeFree(Request& request) {
  Mapping page = Mapping::anonymous(kPageBytes);
  if (!page) return CUDA_ERROR_OUT_OF_MEMORY;
  check(request.driver().cuMemHostRegister_v2(page.data(), kPageBytes, 0));
  const CUresult result = request.driver().cuMemHostUnregister(page.data());
  if (result != CUDA_SUCCESS) page.release();
  return result;
}

CUresult by_hand::rgpuFreeUnused(Request& request, CUdeviceptr address) {
  return by_hand::cuMemFree_v2(request, address);
}

CUresult by_hand::rgpuCopy(Request& request, CUdeviceptr destination, CUdeviceptr source,
                           size_t size, rgpuDirection direction, CUstream stream, int synchronize) {
  const Driver& driver = request.driver();
  if (size == 0) return synchronize != 0 ? driver.cuStreamSynchronize(stream) : CUDA_SUCCESS;
  if ((direction != RGPU_TO_DEVICE && !is_safe_operand(request, destination, size)) ||
      (direction != RGPU_TO_HOST && !is_safe_operand(request, source, size))) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  check(
      direction == RGPU_TO_DEVICE
          ? driver.cuMemcpyHtoDAsync_v2(destination, reinterpret_cast<void*>(source), size, stream)
      : direction == RGPU_TO_HOST
          ? driver.cuMemcpyDtoHAsync_v2(reinterpret_cast<void*>(destination), source, size, stream)
          : driver.cuMemcpyAsync(destination, source, size, stream));
  return synchronize != 0 ? driver.cuStreamSynchronize(stream) : CUDA_SUCCESS;
}

CUresult by_hand::rgpuGetRangeAttributes(Request& request, rgpuBytes* values,
                                         const rgpuRangeAttribute* attributes, size_t count,
                                         CUdeviceptr address, size_t size, int plural) {
  std::vector<CUmem_range_attribute> names;
  std::vector<std::size_t> sizes;
  Buffer& out = request.lane().outputs;
  if (attributes == nullptr || count == 0) return CUDA_ERROR_INVALID_VALUE;
  for (const rgpuRangeAttribute& wanted : std::span(attributes, count)) {
    if (wanted.size > kMaxAttributeBytes || out.size() > kMaxArrayBytes)
      return CUDA_ERROR_INVALID_VALUE;
    names.push_back(static_cast<CUmem_range_attribute>(wanted.attribute));
    sizes.push_back(wanted.size);
    const auto room = out.extend(wanted.size);
    std::fill(room.begin(), room.end(), std::byte{});
  }
  std::vector<void*> places;
  places.reserve(count);
  for (std::size_t offset = 0; const std::size_t bytes : sizes) {
    places.push_back(out.data() + std::exchange(offset, offset + bytes));
  }
  *values = {out.data(), out.size()};
  const Driver& driver = request.driver();
  return plural != 0 ? driver.cuMemRangeGetAttributes(places.data(), sizes.data(), names.data(),
                                                      count, address, size)
                     : driver.cuMemRangeGetAttribute(places[0], sizes[0], names[0], address, size);
}

}  // namespace rgpu::worker
