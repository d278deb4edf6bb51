#include "server/worker/link/region_transfers.hpp"

namespace rgpu::worker {

using verbs::Direction;

RegionTransfers::RegionTransfers(Link& link, std::unique_ptr<verbs::RdmaEngine> engine)
    : link_(link), card_(engine->shared_device()), first_path_(engine->path()) {
  use(std::move(engine));
}

void RegionTransfers::use(std::unique_ptr<verbs::RdmaEngine> engine) {
  if (engine) engine->count_copies(link_.copies());
  const std::lock_guard lock(mutex_);
  engine_ = std::move(engine);
  has_engine_ = engine_ != nullptr;
}

std::shared_ptr<verbs::RdmaEngine> RegionTransfers::engine() {
  const std::lock_guard lock(mutex_);
  return engine_;
}

verbs::LocalPiece RegionTransfers::piece_of(const Block& block) const {
  return has_engine_ ? block.piece(*card_) : verbs::LocalPiece{block.bytes()};
}

// After a failure the card touches none of the memory any more.
template <class Work>
bool RegionTransfers::attempt(const std::shared_ptr<verbs::RdmaEngine>& used, Work work) {
  if (!used) return false;
  const Stopwatch::OnLink on_link(link_.stopwatch());
  try {
    work();
    return true;
  } catch (const LinkError& error) {
    if (link_.resumption() == nullptr) throw;
    if (used == engine()) link_.resumption()->note_break(error.what());
    used->shut_down();
    return false;
  }
}

RegionTransfers::Move RegionTransfers::begin(Direction direction, const RegionSpan& span,
                                             Pieces pieces) {
  Move move{.direction = direction, .span = span, .count = pieces.size(), .engine = engine()};
  std::ranges::copy(pieces, move.pieces.begin());
  if (!attempt(move.engine, [&] { move.number = move.engine->begin(direction, span, pieces); })) {
    move.engine.reset();
  }
  return move;
}

void RegionTransfers::finish(const Move& move) {
  if (attempt(move.engine, [&] { move.engine->finish(move.number); })) return;
  move_in_frames(move.direction, move.span, std::span(move.pieces).first(move.count));
}

void RegionTransfers::move(Direction direction, RegionSpan span, Pieces pieces) {
  if (!move_by_card(direction, span, pieces)) move_in_frames(direction, span, pieces);
}

bool RegionTransfers::move_by_card(Direction direction, const RegionSpan& span, Pieces pieces) {
  const std::shared_ptr<verbs::RdmaEngine> used = engine();
  return attempt(used, [&] { used->finish(used->begin(direction, span, pieces)); });
}

void RegionTransfers::move_in_frames(Direction direction, const RegionSpan& span, Pieces pieces) {
  std::uint64_t offset = 0;
  for (const verbs::LocalPiece& piece : pieces) {
    move_piece(direction, span.part(offset, piece.bytes.size()), piece.bytes);
    offset += piece.bytes.size();
  }
}

// One at a time, since only what was under way at a break comes this way.
void RegionTransfers::move_piece(Direction direction, const RegionSpan& span,
                                 std::span<std::byte> bytes) {
  if (bytes.empty()) return;
  const bool writes = direction == Direction::kToClient;
  const std::lock_guard one_asker(asking_);
  std::unique_lock lock(mutex_);
  awaited_ = writes ? bytes.first(0) : bytes;
  lock.unlock();
  link_.send_side({FrameType::kSpanAsked, bytes_of(span), writes ? bytes : Bytes()});
  lock.lock();
  answered_.wait(lock, [this] { return !awaited_; });
}

void RegionTransfers::take_answer(std::size_t bulk_size) {
  std::unique_lock lock(mutex_);
  if (!awaited_ || awaited_->size() != bulk_size) {
    throw ProtocolError("a span is served that was not asked for");
  }
  const std::span<std::byte> destination = *awaited_;
  lock.unlock();
  link_.side().receive_bulk(destination);
  lock.lock();
  awaited_.reset();
  answered_.notify_all();
}

}  // namespace rgpu::worker
