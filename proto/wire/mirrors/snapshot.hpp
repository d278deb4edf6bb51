// The changes to mapped memory, taken and ordered for a reader at the other end who may be polling
// a flag there. That reader must not see the flag before the data that was written ahead of it.
//
// So the memory is read until a pass finds nothing new, which gives its state at one moment. The
// other end cannot store all of that at once. It stores the bulk first, and then in one burst what
// may be a flag: short runs of changed bytes, and the ends of long ones. Known flags come last.
#pragma once

#include "proto/wire/mirrors/changes.hpp"

namespace rgpu {

class Snapshot {
 public:
  struct Part {
    std::uint64_t address;  // in the last synced copy
    Bytes memory;
  };

  // Gives `read` the pieces of the part with this index that may have changed, in order.
  using Read = std::function<void(Bytes)>;
  using Select = std::function<void(std::size_t part, bool is_first_pass, const Read& read)>;

  // The last synced copy takes the changes. The parts do not overlap, and come in the order of
  // their addresses. Without `select`, each pass reads all of them.
  Snapshot(SyncedCopy& synced, std::span<const Part> parts, const Select& select = {});

  bool empty() const { return bulk_.empty() && burst_.empty() && flags_.empty(); }

  // Uses neither the last synced copy nor the memory.
  void put(Buffer& body, const SyncedCopy::Send& send_full) const;

 private:
  struct Run {
    std::uint64_t start;
    std::uint64_t end;
    std::uint64_t gap = 0;  // to the next change, on the side where that is further
  };

  std::vector<Run> runs(std::span<const Part> parts) const;
  void hold_back(SyncedCopy& synced, const Run& run, const SyncedCopy::Differences& later);
  void order(const std::vector<Run>& runs, const std::set<std::uint64_t>& flags);
  void put_run(const Run& run, Buffer& body, const SyncedCopy::Send& send_full) const;

  SyncedCopy::Differences changes_;
  std::vector<Run> bulk_;
  std::vector<Run> burst_;
  std::vector<Run> flags_;
};

}  // namespace rgpu
