// The driver's shareable descriptors. They stay on the server, and go from worker to worker.

#include "generated/memory/worker_calls.hpp"
#include "server/common/file_exchange.hpp"
#include "server/common/log.hpp"
#include "server/worker/share/meter.hpp"

namespace rgpu::worker {
namespace {

constexpr CUmemAllocationHandleType kType = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

// A descriptor keeps its memory alive, and so its charge too.
struct Offer {
  std::shared_ptr<const Charge> charge;
  std::unique_ptr<FileOffer> file;
};

struct Offers : Part {
  std::mutex mutex;
  std::map<FileTicket::Key, Offer> by_secret;
};

CUresult offer(Request& request, Fd file, rgpuFileTicket& ticket,
               std::shared_ptr<const Charge> charge = {}) try {
  auto made = std::make_unique<FileOffer>(std::move(file), charge ? charge->bytes() : 0);
  const FileTicket own = made->ticket();
  ticket = std::bit_cast<rgpuFileTicket>(own);
  auto& offers = request.worker().parts.get<Offers>();
  const std::lock_guard lock(offers.mutex);
  offers.by_secret[own.secret] = {std::move(charge), std::move(made)};
  return CUDA_SUCCESS;
} catch (const std::runtime_error& error) {
  log::info("cannot offer a shareable handle to other workers: ", error.what());
  return CUDA_ERROR_OPERATING_SYSTEM;
}

Fd redeem(const rgpuFileTicket& ticket, std::uint64_t* bytes = nullptr) {
  Fd file = fetch_file(std::bit_cast<FileTicket>(ticket), bytes);
  if (!file) throw Rejection{CUDA_ERROR_NOT_FOUND};
  return file;
}

}  // namespace

CUresult by_hand::rgpuExportAllocation(Request& request, rgpuFileTicket* ticket,
                                       CUmemGenericAllocationHandle handle,
                                       unsigned long long flags) {
  rgpuFileTicket& given = required(ticket);
  int descriptor = -1;
  check(request.driver().cuMemExportToShareableHandle(&descriptor, handle, kType, flags));
  return offer(request, Fd(descriptor), given, meter::charge_of(handle));
}

CUresult by_hand::rgpuExportPool(Request& request, rgpuFileTicket* ticket, CUmemoryPool pool,
                                 unsigned long long flags) {
  rgpuFileTicket& given = required(ticket);
  int descriptor = -1;
  check(request.driver().cuMemPoolExportToShareableHandle(&descriptor, pool, kType, flags));
  return offer(request, Fd(descriptor), given);
}

CUresult by_hand::rgpuImportAllocation(Request& request, CUmemGenericAllocationHandle* handle,
                                       rgpuFileTicket ticket) {
  std::uint64_t bytes = 0;
  const Fd file = redeem(ticket, &bytes);
  check(request.driver().cuMemImportFromShareableHandle(&required(handle),
                                                        as_handle<void*>(file.get()), kType));
  return meter::count_imported(*handle, bytes);
}

CUresult by_hand::rgpuImportPool(Request& request, CUmemoryPool* pool, rgpuFileTicket ticket,
                                 unsigned long long flags) {
  const Fd file = redeem(ticket);
  return request.driver().cuMemPoolImportFromShareableHandle(pool, as_handle<void*>(file.get()),
                                                             kType, flags);
}

CUresult by_hand::rgpuWithdrawFile(Request& request, rgpuFileTicket ticket) {
  auto& offers = request.worker().parts.get<Offers>();
  const std::lock_guard lock(offers.mutex);
  return offers.by_secret.erase(std::bit_cast<FileTicket>(ticket).secret) != 0
             ? CUDA_SUCCESS
             : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace rgpu::worker
