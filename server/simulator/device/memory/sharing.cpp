#include "server/simulator/device/memory/sharing.hpp"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <limits>

#include "proto/base/mapping.hpp"
#include "proto/base/say.hpp"
#include "server/simulator/device/devices.hpp"

namespace rgpu::cpu {
namespace {

// Pages of zeros are left out, so that what was never touched still takes no memory.
void copy_to_file(const Region& region, const Fd& file) {
  static constexpr std::array<std::byte, kPageBytes> kZeros{};
  for (std::size_t offset = 0; offset < region.size; offset += kPageBytes) {
    if (std::memcmp(region.bytes + offset, kZeros.data(), kPageBytes) == 0) continue;
    require(pwrite(file.get(), region.bytes + offset, kPageBytes, static_cast<off_t>(offset)) ==
                kPageBytes,
            CUDA_ERROR_OUT_OF_MEMORY);
  }
}

}  // namespace

SharedFile SharedFile::create(const Label& label) {
  const std::size_t end = page_ceiling(label.size);
  // Past this limit a write would raise SIGXFSZ.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && end + sizeof label > limit.rlim_cur) {
    say("the CPU device shares memory through an anonymous file; raise `ulimit -f`");
    throw Failure{CUDA_ERROR_OUT_OF_MEMORY};
  }
  Fd file = Fd::out_of_the_way(memfd_create("rgpu-cpu-device", MFD_CLOEXEC));
  require(file && pwrite(file.get(), &label, sizeof label, static_cast<off_t>(end)) == sizeof label,
          CUDA_ERROR_OUT_OF_MEMORY);
  return {std::move(file), label};
}

SharedFile SharedFile::open(int descriptor, Label::Kind kind) {
  struct stat status {};
  Label label;
  require(fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode), CUDA_ERROR_UNKNOWN);
  const off_t end = status.st_size - static_cast<off_t>(sizeof label);
  require(pread(descriptor, &label, sizeof label, end) == sizeof label && label.kind == kind &&
          page_ceiling(label.size) == static_cast<std::uint64_t>(end));
  Fd file = Fd::out_of_the_way(fcntl(descriptor, F_DUPFD_CLOEXEC, 0));
  require(static_cast<bool>(file), CUDA_ERROR_OPERATING_SYSTEM);
  return {std::move(file), label};
}

SharedFile SharedFile::fetch(Call& call, const FileTicket& ticket, Label::Kind kind) {
  const Fd fetched = call.unlocked([&] { return fetch_file(ticket); });
  require(static_cast<bool>(fetched));
  return open(fetched.get(), kind);
}

std::shared_ptr<void> SharedFile::map() const {
  return map_pages(label.size, MAP_SHARED, file.get());
}

CUdevice SharedFile::device() const {
  const CUdevice device = device_on(static_cast<int>(label.board));
  require(device != CU_DEVICE_INVALID, CUDA_ERROR_INVALID_DEVICE);
  return device;
}

int SharedFile::give_away() const {
  const int descriptor = fcntl(file.get(), F_DUPFD_CLOEXEC, 0);
  require(descriptor >= 0, CUDA_ERROR_OPERATING_SYSTEM);
  return descriptor;
}

FileTicket share(Call& call, const std::shared_ptr<Region>& region, std::uint64_t pool) {
  // Work that is touching the bytes owns the region, as do the address space and our caller.
  if (!region->share && region.use_count() > 2) {
    call.wait(work_of(region->context ? *region->context : *call.context()));
    require(call.driver.memory.allocation_at(region->address) == region);
  }
  if (region->share) return region->share->ticket;
  SharedFile made =
      SharedFile::create({Label::kAllocation, region->size, pool, board_of(region->device)});
  // A new owner sees what earlier owners wrote, which reading the count does not promise.
  copy_to_file(*std::shared_ptr(region), made.file);
  require(mmap(region->bytes, region->size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
               made.file.get(), 0) != MAP_FAILED,
          CUDA_ERROR_MAP_FAILED);
  const auto shared = std::make_shared<Share>();
  shared->ticket = shared->offer.emplace(std::move(made.file)).ticket();
  region->share = shared;
  return shared->ticket;
}

CUdeviceptr open_shared(Call& call, const FileTicket& ticket, const SharedFile& file,
                        Region region) {
  Memory& memory = call.driver.memory;
  for (const auto& other : memory.within(0, std::numeric_limits<std::size_t>::max())) {
    if (other->kind == Region::kOpened && other->share->ticket == ticket &&
        other->context == region.context) {
      ++other->share->opens;
      return other->address;
    }
  }
  region.device = file.device();
  region.size = file.label.size;
  region.backing = file.map();
  region.share = std::make_shared<Share>();
  region.share->ticket = ticket;
  region.share->opens = 1;
  return memory.allocate(std::move(region))->address;
}

}  // namespace rgpu::cpu

using namespace rgpu;
using namespace rgpu::cpu;

CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr address) {
  return api([&](Call& call) {
    call.context();
    const auto region = call.driver.memory.allocation_at(address);
    require(handle != nullptr && region && region->kind == Region::kDevice);
    *handle = handle_for<CUipcMemHandle>(share(call, region, 0));
  });
}

CUresult cuIpcOpenMemHandle_v2(CUdeviceptr* address, CUipcMemHandle handle, unsigned flags) {
  return api([&](Call& call) {
    call.context();
    const FileTicket ticket = ticket_in(handle);
    require(address != nullptr && flags <= CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    require(!is_own(ticket), CUDA_ERROR_INVALID_CONTEXT);
    const SharedFile file = SharedFile::fetch(call, ticket, Label::kAllocation);
    require(file.label.pool == 0);
    Region region;
    region.kind = Region::kOpened;
    region.context = home_of(call.context());
    require(flags != 0 || file.device() == region.context->device,
            CUDA_ERROR_PEER_ACCESS_NOT_ENABLED);
    *address = open_shared(call, ticket, file, std::move(region));
  });
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
  return api([&](Call& call) {
    call.synchronize(*call.context());
    const auto region = call.driver.memory.allocation_at(address);
    require(region && region->kind == Region::kOpened && region->address == address);
    if (--region->share->opens == 0) call.driver.memory.release(address);
  });
}
