#include "server/worker/link/region_transfers.hpp"

namespace rgpu::worker {

using verbs::Direction;

Carrier::Carrier(Link& link, std::unique_ptr<verbs::Mover> mover)
    : link_(link), card_(mover->shared_device()), first_path_(mover->path()) {
  use(std::move(mover));
}

void Carrier::use(std::unique_ptr<verbs::Mover> mover) {
  if (mover) mover->count_copies(link_.copies());
  const std::lock_guard lock(mutex_);
  mover_ = std::move(mover);
  has_mover_ = mover_ != nullptr;
}

std::shared_ptr<verbs::Mover> Carrier::mover() {
  const std::lock_guard lock(mutex_);
  return mover_;
}

verbs::LocalPiece Carrier::piece_of(const Block& block) const {
  return has_mover_ ? block.piece(*card_) : verbs::LocalPiece{block.bytes()};
}

// After a failure the card touches none of the memory any more.
template <class Work>
bool Carrier::attempt(const std::shared_ptr<verbs::Mover>& used, Work work) {
  if (!used) return false;
  const Stopwatch::OnLink on_link(link_.stopwatch());
  try {
    work();
    return true;
  } catch (const LinkError& error) {
    if (link_.resumption() == nullptr) throw;
    if (used == mover()) link_.resumption()->note_break(error.what());
    used->shut_down();
    return false;
  }
}

Carrier::Move Carrier::begin(Direction direction, const Loan& loan, Pieces pieces) {
  Move move{.direction = direction, .loan = loan, .count = pieces.size(), .mover = mover()};
  std::ranges::copy(pieces, move.pieces.begin());
  if (!attempt(move.mover, [&] { move.number = move.mover->begin(direction, loan, pieces); })) {
    move.mover.reset();
  }
  return move;
}

void Carrier::finish(const Move& move) {
  if (attempt(move.mover, [&] { move.mover->finish(move.number); })) return;
  move_in_frames(move.direction, move.loan, std::span(move.pieces).first(move.count));
}

void Carrier::move(Direction direction, Loan loan, Pieces pieces) {
  if (!move_by_card(direction, loan, pieces)) move_in_frames(direction, loan, pieces);
}

bool Carrier::move_by_card(Direction direction, const Loan& loan, Pieces pieces) {
  const std::shared_ptr<verbs::Mover> used = mover();
  return attempt(used, [&] { used->finish(used->begin(direction, loan, pieces)); });
}

void Carrier::move_in_frames(Direction direction, const Loan& loan, Pieces pieces) {
  std::uint64_t offset = 0;
  for (const verbs::LocalPiece& piece : pieces) {
    move_piece(direction, loan.part(offset, piece.bytes.size()), piece.bytes);
    offset += piece.bytes.size();
  }
}

// One at a time, since only what was under way at a break comes this way.
void Carrier::move_piece(Direction direction, const Loan& loan, std::span<std::byte> bytes) {
  if (bytes.empty()) return;
  const bool writes = direction == Direction::kToClient;
  const std::lock_guard one_asker(asking_);
  std::unique_lock lock(mutex_);
  awaited_ = writes ? bytes.first(0) : bytes;
  lock.unlock();
  link_.send_side({FrameType::kLoanAsked, bytes_of(loan), writes ? bytes : Bytes()});
  lock.lock();
  answered_.wait(lock, [this] { return !awaited_; });
}

void Carrier::take_answer(std::size_t bulk_size) {
  std::unique_lock lock(mutex_);
  if (!awaited_ || awaited_->size() != bulk_size) {
    throw ProtocolError("a loan is served that was not asked for");
  }
  const std::span<std::byte> destination = *awaited_;
  lock.unlock();
  link_.side().receive_bulk(destination);
  lock.lock();
  awaited_.reset();
  answered_.notify_all();
}

}  // namespace rgpu::worker
