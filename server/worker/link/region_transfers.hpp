// Moves the bytes of regions: by the card, or in frames once its link has broken. A move that was
// cut short is made again, which is safe because the client learns of none until it is whole.
#pragma once

#include "server/worker/link/link.hpp"
#include "server/worker/memory/staging.hpp"

namespace rgpu::worker {

// Any thread may use it, and none of it makes a CUDA call.
class RegionTransfers {
 public:
  using Pieces = std::span<const verbs::LocalPiece>;

  RegionTransfers(Link& link, std::unique_ptr<verbs::RdmaEngine> engine);

  // That of a new link, or null if it has none.
  void use(std::unique_ptr<verbs::RdmaEngine> engine);

  // With which memory is registered. The second is null while no link uses it.
  const std::shared_ptr<verbs::Device>& first_card() const { return card_; }
  verbs::Device* card() const { return has_engine_ ? card_.get() : nullptr; }

  const verbs::Path& first_path() const { return first_path_; }

  verbs::LocalPiece piece_of(const Block& block) const;

  struct Move {
    verbs::Direction direction{};
    RegionSpan span;
    std::array<verbs::LocalPiece, verbs::kMaxPieces> pieces{};
    std::size_t count = 0;
    std::shared_ptr<verbs::RdmaEngine> engine{};  // null if it has not begun
    std::uint64_t number = 0;
  };

  // At most kMaxPieces, which lie one after another in the span, and stay until finish() returns.
  Move begin(verbs::Direction direction, const RegionSpan& span, Pieces pieces);
  void finish(const Move& move);

  // Both at once, for any number of pieces.
  void move(verbs::Direction direction, RegionSpan span, Pieces pieces);

  // The same for memory that only the card can reach. False if it did not.
  bool move_by_card(verbs::Direction direction, const RegionSpan& span, Pieces pieces);

  // For the thread that reads the side channel.
  void take_answer(std::size_t bulk_size);

 private:
  std::shared_ptr<verbs::RdmaEngine> engine();
  template <class Work>
  bool attempt(const std::shared_ptr<verbs::RdmaEngine>& used, Work work);
  void move_in_frames(verbs::Direction direction, const RegionSpan& span, Pieces pieces);
  void move_piece(verbs::Direction direction, const RegionSpan& span, std::span<std::byte> bytes);

  Link& link_;
  const std::shared_ptr<verbs::Device> card_;
  const verbs::Path first_path_;
  std::atomic<bool> has_engine_ = false;

  std::mutex asking_;  // taken before mutex_
  std::mutex mutex_;
  std::shared_ptr<verbs::RdmaEngine> engine_;
  std::optional<std::span<std::byte>> awaited_;  // where the answer's bulk goes
  std::condition_variable answered_;
};

}  // namespace rgpu::worker
