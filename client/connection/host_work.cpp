#include "client/connection/host_work.hpp"

namespace rgpu::client {
namespace {

thread_local bool inside_function = false;

// The gaps between rows count too, which at worst makes a copy take a slower way.
bool overlap(const Rows& rows, Bytes b) { return rgpu::overlap(rows.extent(), b); }

void invoke(Lock& lock, const HostWork::Function& function, std::optional<int> status) RGPU_LOCKED {
  const Unlocked unlocked(lock);
  inside_function = true;
  function(status);
  inside_function = false;
}

}  // namespace

Ticket HostWork::expect_download(const Rows& destination, std::uint64_t context) {
  transfers_[++last_] = {.memory = destination, .context = context, .download = true};
  return last_;
}

Ticket HostWork::expect_late_upload(const Rows& source, std::uint64_t context) {
  transfers_[++last_] = {.memory = source, .context = context};
  return last_;
}

Ticket HostWork::expect_span(std::shared_ptr<Region> region, Bytes memory, std::uint64_t context,
                             bool download) {
  (download ? transfers_ : spans_)[++last_] = {
      .memory = memory, .context = context, .download = download, .region = std::move(region)};
  return last_;
}

Ticket HostWork::expect_function(Function function) {
  functions_[++last_] = std::move(function);
  return last_;
}

Ticket HostWork::keep_function(Function function) {
  kept_[++last_] = std::move(function);
  return last_;
}

void HostWork::cancel(Lock& lock, Ticket ticket) {
  connection_.changed().wait(lock, [&]() RGPU_LOCKED {
    const auto found = transfers_.find(ticket);
    return found == transfers_.end() || !found->second.busy;
  });
  transfers_.erase(ticket);
  spans_.erase(ticket);
  kept_.erase(ticket);
  functions_.erase(ticket);
}

bool HostWork::has_function_up_to(Ticket ticket) const {
  return !functions_.empty() && functions_.begin()->first <= ticket;
}

bool HostWork::will_write(Bytes range) const {
  return std::any_of(transfers_.begin(), transfers_.end(), [&](const auto& entry) {
    return entry.second.download && overlap(entry.second.memory, range);
  });
}

bool HostWork::will_deliver(Bytes range) const {
  return std::any_of(transfers_.begin(), transfers_.end(), [&](const auto& entry) {
    return entry.second.download && !entry.second.region && overlap(entry.second.memory, range);
  });
}

bool HostWork::will_deliver_any() const {
  return std::any_of(transfers_.begin(), transfers_.end(), [](const auto& entry) {
    return entry.second.download && !entry.second.region;
  });
}

bool HostWork::awaits_direct_download() const {
  return std::ranges::any_of(
      transfers_, [](const auto& entry) { return entry.second.download && entry.second.region; });
}

std::optional<HostWork::Use> HostWork::find_use(Bytes range) const {
  for (const auto* list : {&transfers_, &spans_}) {
    for (const auto& [ticket, transfer] : *list) {
      if (overlap(transfer.memory, range)) return Use{ticket, transfer.context};
    }
  }
  return std::nullopt;
}

void HostWork::receive_delivery(Lock& lock, const Piece& piece, std::size_t size) {
  const auto found = transfers_.find(piece.ticket);
  arrived_.clear();
  if (found == transfers_.end()) {  // cancelled
    connection_.receive_bulk(lock, arrived_.extend(size));
    return;
  }
  Transfer& transfer = found->second;
  if (!transfer.download || piece.offset != transfer.received ||
      size > transfer.memory.size() - transfer.received) {
    throw ProtocolError("downloaded bytes do not fit their destination");
  }
  transfer.busy = true;
  const Rows part = transfer.memory.part(piece.offset, size);
  if (part.is_contiguous()) {
    connection_.receive_bulk(lock, part.extent());
  } else {
    connection_.receive_bulk(lock, arrived_.extend(size));
    count(connection_.counters(), &Counters::bytes_copied_by_cpu, size);
    const Unlocked unlocked(lock);
    part.scatter(arrived_.bytes());
  }
  transfer.busy = false;
  transfer.received += size;
  if (transfer.received == transfer.memory.size()) transfers_.erase(found);
  connection_.changed().notify_all();
}

void HostWork::start(Lock& lock, const HostCall& call) {
  pool_.run(lock, [this, call](Lock& held) RGPU_LOCKED {
    run_function(held, call.ticket, static_cast<int>(call.status));
    send_late_bytes(held, call.ticket);
    mirrors_.send(held, Mirror::Reader::kGraphs);
    connection_.send_side(held, {FrameType::kHostDone, bytes_of(call.ticket)});
  });
}

void HostWork::run_function(Lock& lock, Ticket ticket, std::optional<int> status) {
  if (const auto kept = kept_.find(ticket); kept != kept_.end()) {
    return invoke(lock, Function(kept->second), status);
  }
  const auto found = functions_.find(ticket);
  if (found == functions_.end() || !found->second) return;
  invoke(lock, std::exchange(found->second, nullptr), status);
  functions_.erase(ticket);
  connection_.changed().notify_all();
}

Bytes HostWork::packed(Lock& lock, const Rows& rows, Buffer& room) {
  if (rows.is_contiguous()) return rows.extent();
  count(connection_.counters(), &Counters::bytes_copied_by_cpu, rows.size());
  const Unlocked unlocked(lock);
  room.clear();
  rows.gather(room.extend(rows.size()));
  return room.bytes();
}

void HostWork::send_late_bytes(Lock& lock, Ticket ticket) {
  const auto found = transfers_.find(ticket);
  if (found == transfers_.end() || found->second.download || found->second.busy) return;
  found->second.busy = true;
  const Rows source = found->second.memory;
  Buffer room;
  for (Piece piece{ticket, 0}; piece.offset < source.size(); piece.offset += kUploadPiece) {
    const std::size_t size = std::min(kUploadPiece, source.size() - piece.offset);
    const Bytes bytes = packed(lock, source.part(piece.offset, size), room);
    connection_.send_side(lock, {FrameType::kLateBytes, bytes_of(piece), bytes});
  }
  transfers_.erase(found);
  connection_.changed().notify_all();
}

// In order, and after any that is running, as a stream would.
void HostWork::link_lost(Lock& lock) {
  while (!functions_.empty()) {
    if (functions_.begin()->second) {
      run_function(lock, functions_.begin()->first, std::nullopt);
    } else {
      connection_.changed().wait(lock);
    }
  }
}

bool HostWork::in_function() { return inside_function; }

}  // namespace rgpu::client
