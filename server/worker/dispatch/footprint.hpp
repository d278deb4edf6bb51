// What a lane's unfinished deferred commands touch, and so which commands of other lanes must
// wait for them. The rule is that of CommandHeader in proto/wire/wire.hpp.
#pragma once

#include <algorithm>
#include <array>
#include <unordered_map>

#include "proto/wire/wire.hpp"

namespace rgpu::worker {

class Footprint {
 public:
  // A waiting command leaves no footprint: its call has not returned, so nothing comes after it.
  void add(const CommandHeader& header, std::uint64_t serial) {
    if (header.waits != 0) return;
    for (std::size_t group = 0; group < by_group_.size(); ++group) {
      if ((header.joins >> group & 1) != 0) by_group_[group] = serial;
    }
    for (const std::uint32_t key : header.keys) {
      if (key != 0) by_key_[key] = serial;
    }
  }

  void finish(const CommandHeader& header, std::uint64_t serial) {
    finished_ = serial;
    if (by_key_.empty()) return;
    for (const std::uint32_t key : header.keys) {
      const auto found = by_key_.find(key);
      if (found != by_key_.end() && found->second == serial) by_key_.erase(found);
    }
  }

  // The serial of the last unfinished command that this one must follow, or 0.
  std::uint64_t blocker_of(const CommandHeader& header) const {
    std::uint64_t last = 0;
    for (std::size_t group = 0; group < by_group_.size(); ++group) {
      if ((header.awaits >> group & 1) != 0) last = std::max(last, by_group_[group]);
    }
    for (const std::uint32_t key : header.keys) {
      if (const auto found = by_key_.find(key); found != by_key_.end()) {
        last = std::max(last, found->second);
      }
    }
    return has_finished(last) ? 0 : last;
  }

  bool has_finished(std::uint64_t serial) const { return serial <= finished_; }

 private:
  std::array<std::uint64_t, 8> by_group_{};
  std::unordered_map<std::uint32_t, std::uint64_t> by_key_;
  std::uint64_t finished_ = 0;
};

}  // namespace rgpu::worker
