// Shareable handles. The program gets one end of a socket pair, in which a ticket for the server's
// descriptor waits to be peeked at. It passes between processes as any descriptor does, and the
// other end shows when the last copy has been closed.

#include "shim/driver/memory/shareable.hpp"

#include <poll.h>
#include <sys/socket.h>

#include "client/call/entry.hpp"
#include "generated/memory/shim_calls.hpp"
#include "proto/base/say.hpp"
#include "proto/base/text.hpp"
#include "proto/link/unix_socket.hpp"

namespace rgpu::shim {
namespace {

// Other releases read this, in other processes.
struct Note {
  static constexpr std::array<char, 8> kMagic{'r', 'g', 'p', 'u', '-', 'f', 'd', '1'};

  std::array<char, 8> magic = kMagic;
  rgpuFileTicket ticket{};
};

struct Exports : Part {
  std::vector<std::pair<Fd, rgpuFileTicket>> all;
};

CUresult check_handle_types(const Call& call, unsigned types) {
  if (types >= 2 * CU_MEM_HANDLE_TYPE_FABRIC || (types & CU_MEM_HANDLE_TYPE_FABRIC) == 0) {
    return CUDA_SUCCESS;
  }
  return call.refuse("fabric handles are not forwarded; ask for a POSIX file descriptor");
}

CUresult check_handle_type(const Call& call, CUmemAllocationHandleType type) {
  if (const CUresult result = check_handle_types(call, type)) return result;
  return type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

template <class Ask>
CUresult give_descriptor(Call& call, void* out, CUmemAllocationHandleType type, Ask ask) {
  if (const CUresult result = check_handle_type(call, type)) return result;
  if (out == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const Uncancellable uncancellable;
  withdraw_closed_descriptors(call);
  std::pair<Fd, Fd> ends = unix_socket::pair();
  Fd& kept = ends.first;
  Fd& given = ends.second;
  Note note;
  call.session().shares_memory = true;
  if (const CUresult result = ask(&note.ticket)) return result;
  const bool sent = send(kept.get(), &note, sizeof note, MSG_NOSIGNAL) == sizeof note;
  call.session().parts.get<Exports>().all.emplace_back(std::move(kept), note.ticket);
  return sent ? answer(static_cast<int*>(out), given.release()) : CUDA_ERROR_OPERATING_SYSTEM;
}

template <class Ask>
CUresult take_descriptor(Call& call, void* descriptor, CUmemAllocationHandleType type, Ask ask) {
  if (const CUresult result = check_handle_type(call, type)) return result;
  const Uncancellable uncancellable;
  Note note;
  if (recv(static_cast<int>(id_of(descriptor)), &note, sizeof note, MSG_PEEK | MSG_DONTWAIT) !=
          sizeof note ||
      note.magic != Note::kMagic) {
    return CUDA_ERROR_UNKNOWN;  // the driver's answer to any file that is not its own
  }
  call.session().shares_memory = true;
  const CUresult result = ask(note.ticket);
  if (result != CUDA_ERROR_NOT_FOUND) return result;
  say(text(export_name(call.origin()),
           " was given a descriptor whose exporter has exited, or uses ",
           "another server. Keep it running until the import, and run both on one server"));
  return CUDA_ERROR_INVALID_VALUE;
}

}  // namespace

CUresult check_properties(const Call& call, const rgpuMemoryProperties& properties) {
  if (properties.type == CU_MEM_ALLOCATION_TYPE_MANAGED ||
      properties.location.type == CU_MEM_LOCATION_TYPE_HOST ||
      properties.location.type == CU_MEM_LOCATION_TYPE_HOST_NUMA) {
    return call.refuse(
        "host or managed memory from a pool or a mapping would lie on the server; use "
        "cuMemHostAlloc or cuMemAllocManaged");
  }
  return check_handle_types(call, properties.handle_types);
}

void withdraw_closed_descriptors(Call& call) {
  auto& exports = call.session().parts.get<Exports>().all;
  if (exports.empty()) return;
  const Uncancellable uncancellable;
  std::vector<pollfd> ends;
  ends.reserve(exports.size());
  for (const auto& [end, ticket] : exports) ends.push_back({end.get(), 0, 0});
  if (poll(ends.data(), ends.size(), 0) <= 0) return;
  std::vector<rgpuFileTicket> closed;
  for (std::size_t i = ends.size(); i-- > 0;) {
    if ((ends[i].revents & POLLHUP) == 0) continue;
    closed.push_back(exports[i].second);
    exports.erase(exports.begin() + static_cast<std::ptrdiff_t>(i));
  }
  for (const rgpuFileTicket& ticket : closed) remote::rgpuWithdrawFile(call, ticket);
}

CUresult by_hand::cuMemExportToShareableHandle(Call& call, void* shareableHandle,
                                               CUmemGenericAllocationHandle handle,
                                               CUmemAllocationHandleType handleType,
                                               unsigned long long flags) {
  return give_descriptor(call, shareableHandle, handleType, [&](rgpuFileTicket* ticket) {
    return remote::rgpuExportAllocation(call, ticket, handle, flags);
  });
}

CUresult by_hand::cuMemPoolExportToShareableHandle(Call& call, void* handle_out, CUmemoryPool pool,
                                                   CUmemAllocationHandleType handleType,
                                                   unsigned long long flags) {
  return give_descriptor(call, handle_out, handleType, [&](rgpuFileTicket* ticket) {
    return remote::rgpuExportPool(call, ticket, pool, flags);
  });
}

CUresult by_hand::cuMemImportFromShareableHandle(Call& call, CUmemGenericAllocationHandle* handle,
                                                 void* osHandle,
                                                 CUmemAllocationHandleType shHandleType) {
  return take_descriptor(call, osHandle, shHandleType, [&](const rgpuFileTicket& ticket) {
    return remote::rgpuImportAllocation(call, handle, ticket);
  });
}

CUresult by_hand::cuMemPoolImportFromShareableHandle(Call& call, CUmemoryPool* pool_out,
                                                     void* handle,
                                                     CUmemAllocationHandleType handleType,
                                                     unsigned long long flags) {
  return take_descriptor(call, handle, handleType, [&](const rgpuFileTicket& ticket) {
    return remote::rgpuImportPool(call, pool_out, ticket, flags);
  });
}

}  // namespace rgpu::shim
