// Memory that other processes can map: an anonymous file, with a label behind its pages.
#pragma once

#include <cstring>
#include <optional>

#include "server/common/file_exchange.hpp"
#include "server/simulator/device/call.hpp"

namespace rgpu::cpu {

struct Label {
  enum Kind : std::uint64_t { kAllocation = 0x7267'7075'6c61'6200, kEvent, kPhysical, kPool };

  Kind kind{};
  std::uint64_t size = 0;
  std::uint64_t pool = 0;  // a pool's identity, for the pool and for its allocations
  std::int64_t board = 0;
};

struct SharedFile {
  static SharedFile create(const Label& label);
  // Fails unless the descriptor is such a file, of that kind.
  static SharedFile open(int descriptor, Label::Kind kind);
  // The same for a ticket of another process, which the 64 bytes of an opaque handle start with.
  static SharedFile fetch(Call& call, const FileTicket& ticket, Label::Kind kind);

  std::shared_ptr<void> map() const;
  // The ordinal, in this process, of the device that it came from.
  CUdevice device() const;
  // A descriptor for the program to keep.
  int give_away() const;

  Fd file;
  Label label;
};

struct Share {
  FileTicket ticket;
  std::optional<FileOffer> offer;  // in the process that made the memory
  unsigned opens = 0;              // in the others
};

// Moves an allocation's bytes into a file, if that is still to do, and offers it.
FileTicket share(Call& call, const std::shared_ptr<Region>& region, std::uint64_t pool);

// Gives the pages of another process an address here, or counts one more use of that address.
CUdeviceptr open_shared(Call& call, const FileTicket& ticket, const SharedFile& file,
                        Region region);

template <class Handle>
Handle handle_for(const FileTicket& ticket) {
  Handle handle{};
  std::memcpy(handle.reserved, &ticket, sizeof ticket);
  return handle;
}

template <class Handle>
FileTicket ticket_in(const Handle& handle) {
  FileTicket ticket;
  std::memcpy(static_cast<void*>(&ticket), handle.reserved, sizeof ticket);
  return ticket;
}

}  // namespace rgpu::cpu
