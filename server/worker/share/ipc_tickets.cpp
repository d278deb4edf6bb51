// A driver's IPC handle may open for anyone who has its bytes, or can guess them. So a tenant's
// client gets a random ticket instead, for which the exporting worker gives the handle to the
// tenant's other workers. The driver never sees a handle that a client made.

#include <map>
#include <mutex>

#include "proto/wire/handle_kind.hpp"
#include "server/common/file_exchange.hpp"
#include "server/common/log.hpp"
#include "server/worker/share/meter.hpp"

namespace rgpu::worker {
namespace {

const Driver* inner;  // the table without tickets

struct IpcOffers {
  std::mutex mutex;
  // By the allocation's base or the event, and then by the driver's handle.
  std::map<std::uint64_t, std::map<std::string, FileOffer>> by_object;
};

// Never destroyed, as other threads run until the process ends.
IpcOffers& ipc_offers() {
  static auto* const instance = new IpcOffers;
  return *instance;
}

// The same handle gets the same ticket, since programs compare them.
template <class Handle>
CUresult replace_with_ticket(Handle& handle, std::uint64_t object) {
  const Handle drivers = std::exchange(handle, {});
  try {
    const std::lock_guard lock(ipc_offers().mutex);
    const FileOffer& offer = ipc_offers()
                                 .by_object[object]
                                 .try_emplace(string_of(drivers), bytes_of(drivers))
                                 .first->second;
    static_assert(sizeof(FileTicket) <= sizeof handle);
    std::memcpy(&handle, &offer.ticket(), sizeof(FileTicket));
    return CUDA_SUCCESS;
  } catch (const std::runtime_error& error) {
    log::info("cannot offer an IPC handle to other workers: ", error.what());
    return CUDA_ERROR_OPERATING_SYSTEM;
  }
}

template <class Handle>
bool redeem_in_place(Handle& handle) {
  return fetch_bytes(Reader(bytes_of(handle)).get<FileTicket>(),
                     std::as_writable_bytes(std::span(&handle, 1)));
}

// Taken out first, since another thread may get the same address as soon as the object has ended.
template <class End>
CUresult withdraw_tickets(std::uint64_t object, End end) {
  std::unique_lock lock(ipc_offers().mutex);
  auto withdrawn = ipc_offers().by_object.extract(object);
  lock.unlock();
  const CUresult result = end();
  if (result == CUDA_SUCCESS || withdrawn.empty()) return result;
  lock.lock();
  ipc_offers().by_object[object].merge(withdrawn.mapped());
  return result;
}

}  // namespace

// A pointer of a pool is of no use without the pool, which has a ticket of its own.
void meter::use_ipc_tickets(Driver& table) {
  inner = new Driver(table);
  table.cuIpcGetMemHandle = [](CUipcMemHandle* handle, CUdeviceptr address) {
    if (const CUresult result = inner->cuIpcGetMemHandle(handle, address)) return result;
    inner->cuPointerGetAttribute(&address, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, address);
    return handle != nullptr ? replace_with_ticket(*handle, address) : CUDA_SUCCESS;
  };
  table.cuIpcGetEventHandle = [](CUipcEventHandle* handle, CUevent event) {
    if (const CUresult result = inner->cuIpcGetEventHandle(handle, event)) return result;
    return handle != nullptr ? replace_with_ticket(*handle, id_of(event)) : CUDA_SUCCESS;
  };
  table.cuIpcOpenMemHandle_v2 = [](CUdeviceptr* opened, CUipcMemHandle handle, unsigned flags) {
    return redeem_in_place(handle) ? inner->cuIpcOpenMemHandle_v2(opened, handle, flags)
                                   : CUDA_ERROR_INVALID_VALUE;
  };
  table.cuIpcOpenEventHandle = [](CUevent* opened, CUipcEventHandle handle) {
    return redeem_in_place(handle) ? inner->cuIpcOpenEventHandle(opened, handle)
                                   : CUDA_ERROR_INVALID_VALUE;
  };
  table.cuMemFree_v2 = [](CUdeviceptr address) {
    return withdraw_tickets(address, [=] { return inner->cuMemFree_v2(address); });
  };
  table.cuEventDestroy_v2 = [](CUevent event) {
    return withdraw_tickets(id_of(event), [=] { return inner->cuEventDestroy_v2(event); });
  };
}

}  // namespace rgpu::worker
