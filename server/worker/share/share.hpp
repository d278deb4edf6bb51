// This worker's part of its lease's memory. rgpud has the sums, and grants the bytes.
#pragma once

#include "server/common/worker_config.hpp"

namespace rgpu::worker {

// After take_config(). If this worker outlives rgpud, a thread then waits to find the next one.
void open_share(int tally_file);

Tally& tally();

// How many more bytes the account could take, or kNoLimit.
std::uint64_t room_in(Account account);

// Bytes that count against the share until this ends.
class Charge {
 public:
  explicit Charge(Account account = kPinnedAccount) : account_(account) {}
  Charge(Charge&& other) noexcept
      : account_(other.account_), bytes_(std::exchange(other.bytes_, 0)) {}
  Charge& operator=(Charge other) noexcept {
    std::swap(account_, other.account_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Charge() { lower_to(0); }

  Account account() const { return account_; }
  std::uint64_t bytes() const { return bytes_; }

  // False, with nothing changed, if the share has too little room.
  [[nodiscard]] bool set(std::uint64_t bytes) { return change_to(bytes, Petition::kTake); }

  // For what the driver has taken already. A lease that stays over its share is ended.
  void force(std::uint64_t bytes) { change_to(bytes, Petition::kForce); }

  void lower_to(std::uint64_t bytes);

 private:
  bool change_to(std::uint64_t bytes, Petition::Kind kind);

  Account account_;
  std::uint64_t bytes_ = 0;
};

}  // namespace rgpu::worker
