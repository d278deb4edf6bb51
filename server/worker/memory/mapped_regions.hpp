// The client's pinned memory on a shared-memory link: mapped here, and registered with the driver,
// so that the device copies straight to and from it.
#pragma once

#include <map>
#include <mutex>

#include "proto/base/fd.hpp"
#include "proto/base/mapping.hpp"
#include "proto/wire/handle_kind.hpp"
#include "proto/wire/wire.hpp"
#include "server/worker/driver.hpp"
#include "server/worker/share/share.hpp"

namespace rgpu::worker {

class MappedRegions {
 public:
  explicit MappedRegions(Fd file) : file_(std::move(file)) {}

  // The context must be current. False if the memory cannot be mapped or registered, or if
  // the tenant may pin no more.
  bool map(const Driver& driver, const RegionSpan& span, HandleId context);
  CUresult unmap(const Driver& driver, const RegionSpan& span);

  // A second view, at this address if it is free.
  Mapping map_again(const RegionSpan& span, std::uint64_t place) const;

  // For a copy in this context. Null unless all of the span is inside one that is mapped.
  std::byte* find(const RegionSpan& span, HandleId context);

  // The context is gone, and with it the registration of its memory.
  void forget(HandleId context);

 private:
  struct Entry {
    Mapping memory;
    HandleId context = 0;
    Charge pinned;
    bool used_elsewhere = false;  // by another context, which may still be copying
  };

  Fd file_;
  std::mutex mutex_;
  std::map<std::uint64_t, Entry> entries_;
};

}  // namespace rgpu::worker
