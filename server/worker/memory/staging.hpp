// Pinned memory between the link and the device. Bytes are received into it and sent from it, so
// the worker's CPU copies nothing large.
//
// A block's copy is followed, in its stream, by a write to the block's flag. Whether a copy is
// done is therefore read from memory, which a host function may do and which cannot wait for a
// lock of the driver's; an event would need a CUDA call.
#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>

#include "proto/link/verbs/rdma_engine.hpp"
#include "proto/wire/handle_kind.hpp"
#include "server/worker/driver.hpp"

namespace rgpu::worker {

class Block {
 public:
  struct Slot;
  struct GiveBack {
    void operator()(Slot* slot) const;
  };

  Block() = default;
  Block(Slot* slot, std::size_t size) : slot_(slot), size_(size) {}

  explicit operator bool() const { return slot_ != nullptr; }
  std::span<std::byte> bytes() const;
  HandleId context() const;

  // Leaves the block empty. Its memory is free again when the stable buffer is released.
  StableBuffer give_as_stable();

  // For a transfer by this card. Makes no CUDA call.
  verbs::LocalPiece piece(verbs::Device& card) const;

  // Makes the block usable for a copy, and not done. Its context must be current.
  CUresult pin(const Driver& driver);

  // The block becomes done when the stream gets to this point.
  CUresult done_after(const Driver& driver, CUstream stream);
  bool done() const;

 private:
  std::unique_ptr<Slot, GiveBack> slot_;
  std::size_t size_ = 0;
};

class Staging {
 public:
  // Past this many bytes in use, a lane lets its stream catch up before it takes more.
  static constexpr std::size_t kBudget = 256 << 20;

  Staging() = default;
  Staging(const Staging&) = delete;
  ~Staging();

  // Registers the first blocks of each size, so that ordinary copies need not: the driver makes a
  // registration wait while another thread's launch does. The context must be current.
  void prepare(const Driver& driver, HandleId context);

  // At most kMaxBulk bytes. Makes no CUDA call.
  Block take(HandleId context, std::size_t size);

  // Has this many bytes of the largest blocks, or the budget's worth, registered with the card.
  void reserve(HandleId context, std::size_t bytes, verbs::Device& card);

  // Keeps a block until it is done.
  void release_when_done(Block block);
  void reclaim();

  std::size_t in_use() const { return in_use_; }

  // The context is gone, and with it the registration of its memory.
  void forget(HandleId context);

 private:
  friend struct Block::GiveBack;
  friend struct Block::Slot;
  struct Pool;

  // These two need pools_mutex_.
  const std::shared_ptr<Pool>& pool_of(HandleId context);
  static void grow(const std::shared_ptr<Pool>& pool, std::size_t size_class);

  Block::Slot* take_free(HandleId context, std::size_t size_class, bool may_grow);

  std::mutex pools_mutex_;  // taken after in_flight_mutex_
  std::unordered_map<HandleId, std::shared_ptr<Pool>> pools_;
  std::mutex in_flight_mutex_;
  std::deque<Block> in_flight_;
  std::atomic<std::size_t> in_use_ = 0;
};

}  // namespace rgpu::worker
