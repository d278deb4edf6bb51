#include "server/worker/memory/staging.hpp"

#include <array>
#include <vector>

#include "proto/base/mapping.hpp"
#include "proto/wire/wire.hpp"
#include "server/worker/config.hpp"

namespace rgpu::worker {
namespace {

constexpr std::size_t kSmallest = 1 << 10;
constexpr std::size_t kSizeClasses = 6;
constexpr std::size_t kSlabBytes = 2 << 20;
constexpr std::size_t kFlagBytes = kSlabBytes / kSmallest * sizeof(std::uint32_t);

constexpr std::size_t block_bytes(std::size_t size_class) { return kSmallest << 2 * size_class; }
static_assert(block_bytes(kSizeClasses - 1) == kMaxBulk);

// Blocks of one size, then their flags: registered with the driver at once, when first used.
class Slab {
 public:
  Slab() {
    if (!memory_) throw std::bad_alloc();
    madvise(memory_.data(), kSlabBytes, MADV_HUGEPAGE);
  }

  std::byte* at(std::size_t offset) const { return memory_.data() + offset; }
  CUdeviceptr on_device(const void* pointer) const {
    return on_device_ + (static_cast<const std::byte*>(pointer) - memory_.data());
  }

  CUresult pin(const Driver& driver) {
    const std::lock_guard lock(pinning_);
    if (!registered_) {
      constexpr unsigned kFlags = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP;
      if (const CUresult result =
              driver.cuMemHostRegister_v2(memory_.data(), memory_.size(), kFlags)) {
        return result;
      }
      registered_ = true;
    }
    return on_device_ != 0 ? CUDA_SUCCESS
                           : driver.cuMemHostGetDevicePointer_v2(&on_device_, memory_.data(), 0);
  }

  // Null if the card would not have it.
  const verbs::Registration* registration(verbs::Device& card) {
    std::call_once(registering_, [&] {
      registration_ = card.try_register(memory_.bytes().first(kSlabBytes), IBV_ACCESS_LOCAL_WRITE);
      if (!registration_) card.warn_of_limit("some transfers are copied through small buffers");
    });
    return registration_.get();
  }

 private:
  Mapping memory_ = Mapping::anonymous(kSlabBytes + kFlagBytes);
  std::once_flag registering_;
  std::unique_ptr<verbs::Registration> registration_;
  std::mutex pinning_;
  bool registered_ = false;
  CUdeviceptr on_device_ = 0;
};

}  // namespace

// A context's free blocks. The last one freed is the next one taken, while it is still in cache.
struct Staging::Pool {
  Staging* staging = nullptr;
  HandleId context = 0;
  std::atomic<bool> forgotten = false;
  std::array<std::vector<std::unique_ptr<Block::Slot>>, kSizeClasses> free;
  std::vector<std::shared_ptr<Slab>> largest;  // the slabs of the largest blocks
  std::size_t reserved = 0;                    // how many of them reserve() has seen to
};

struct Block::Slot {
  std::shared_ptr<Staging::Pool> pool;
  std::shared_ptr<Slab> slab;
  std::size_t size_class = 0;
  std::byte* data = nullptr;
  std::uint32_t* flag = nullptr;
  std::uint32_t awaited = 0;
};

void Block::GiveBack::operator()(Slot* slot) const {
  std::unique_ptr<Slot> owned(slot);
  Staging& staging = *slot->pool->staging;
  staging.in_use_ -= block_bytes(slot->size_class);
  const std::lock_guard lock(staging.pools_mutex_);
  if (!slot->pool->forgotten) slot->pool->free[slot->size_class].push_back(std::move(owned));
}

std::span<std::byte> Block::bytes() const { return {slot_->data, size_}; }

HandleId Block::context() const { return slot_->pool->context; }

StableBuffer Block::give_as_stable() {
  return {slot_.release(), Redeem{[](void* slot) { GiveBack()(static_cast<Slot*>(slot)); }}};
}

verbs::LocalPiece Block::piece(verbs::Device& card) const {
  return {bytes(), slot_->slab->registration(card)};
}

CUresult Block::pin(const Driver& driver) {
  if (slot_->pool->forgotten) return CUDA_ERROR_CONTEXT_IS_DESTROYED;
  ++slot_->awaited;
  return slot_->slab->pin(driver);
}

// A driver whose stream memory operations are missing or out of order is waited for, which is slow
// but right.
CUresult Block::done_after(const Driver& driver, CUstream stream) {
  CUresult result = config().distrusts_flags ? CUDA_ERROR_NOT_SUPPORTED
                                             : driver.cuStreamWriteValue32_v2(
                                                   stream, slot_->slab->on_device(slot_->flag),
                                                   slot_->awaited, CU_STREAM_WRITE_VALUE_DEFAULT);
  if (result == CUDA_ERROR_NOT_SUPPORTED &&
      (result = driver.cuStreamSynchronize(stream)) == CUDA_SUCCESS) {
    std::atomic_ref(*slot_->flag).store(slot_->awaited, std::memory_order_release);
  }
  return result;
}

bool Block::done() const {
  return std::atomic_ref(*slot_->flag).load(std::memory_order_acquire) == slot_->awaited;
}

// A pool and its free blocks hold each other.
Staging::~Staging() {
  while (!pools_.empty()) forget(pools_.begin()->first);
}

const std::shared_ptr<Staging::Pool>& Staging::pool_of(HandleId context) {
  std::shared_ptr<Pool>& pool = pools_[context];
  if (!pool) {
    pool = std::make_shared<Pool>();
    pool->staging = this;
    pool->context = context;
  }
  return pool;
}

void Staging::grow(const std::shared_ptr<Pool>& pool, std::size_t size_class) {
  const auto slab = std::make_shared<Slab>();
  auto* flags = reinterpret_cast<std::uint32_t*>(slab->at(kSlabBytes));
  for (std::size_t i = kSlabBytes / block_bytes(size_class); i-- != 0;) {
    pool->free[size_class].push_back(std::make_unique<Block::Slot>(
        Block::Slot{pool, slab, size_class, slab->at(i * block_bytes(size_class)), &flags[i]}));
  }
  if (size_class == kSizeClasses - 1) pool->largest.push_back(slab);
}

// A lane looks at the budget between batches, and so may pass it by a few slabs.
void Staging::reserve(HandleId context, std::size_t bytes, verbs::Device& card) {
  const std::size_t wanted =
      (std::min(bytes, kBudget + 8 * kSlabBytes) + kSlabBytes - 1) / kSlabBytes;
  if (bytes <= kMaxBulk) return;
  std::unique_lock lock(pools_mutex_);
  const std::shared_ptr<Pool> pool = pool_of(context);
  while (pool->largest.size() < wanted) grow(pool, kSizeClasses - 1);
  const std::vector fresh(pool->largest.begin() + static_cast<std::ptrdiff_t>(pool->reserved),
                          pool->largest.end());
  pool->reserved = pool->largest.size();
  lock.unlock();
  for (const std::shared_ptr<Slab>& slab : fresh) slab->registration(card);
}

Block::Slot* Staging::take_free(HandleId context, std::size_t size_class, bool may_grow) {
  const std::lock_guard lock(pools_mutex_);
  const std::shared_ptr<Pool>& pool = pool_of(context);
  auto& free = pool->free[size_class];
  if (free.empty()) {
    if (!may_grow) return nullptr;
    grow(pool, size_class);
  }
  Block::Slot* slot = free.back().release();
  free.pop_back();
  in_use_ += block_bytes(size_class);
  return slot;
}

void Staging::prepare(const Driver& driver, HandleId context) {
  for (std::size_t size_class = 0; size_class < kSizeClasses; ++size_class) {
    Block::Slot* slot = take_free(context, size_class, true);
    const Block given_back(slot, 0);
    slot->slab->pin(driver);
  }
}

// Copies mostly finish in order, so all of them are looked at only before memory would grow.
Block Staging::take(HandleId context, std::size_t size) {
  std::size_t size_class = 0;
  while (block_bytes(size_class) < size) ++size_class;
  {
    const std::lock_guard lock(in_flight_mutex_);
    while (!in_flight_.empty() && in_flight_.front().done()) in_flight_.pop_front();
  }
  if (Block::Slot* slot = take_free(context, size_class, false)) return {slot, size};
  reclaim();
  return {take_free(context, size_class, true), size};
}

void Staging::release_when_done(Block block) {
  const std::lock_guard lock(in_flight_mutex_);
  in_flight_.push_back(std::move(block));
}

void Staging::reclaim() {
  const std::lock_guard lock(in_flight_mutex_);
  std::erase_if(in_flight_, [](const Block& block) { return block.done(); });
}

void Staging::forget(HandleId context) {
  const std::lock_guard in_flight_lock(in_flight_mutex_);
  std::erase_if(in_flight_, [context](const Block& block) { return block.context() == context; });
  const std::lock_guard lock(pools_mutex_);
  if (const auto pool = pools_.extract(context)) {
    pool.mapped()->forgotten = true;
    pool.mapped()->free = {};
    pool.mapped()->largest.clear();
  }
}

}  // namespace rgpu::worker
