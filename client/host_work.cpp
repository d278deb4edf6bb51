#include "client/host_work.hpp"

namespace rgpu::client {
namespace {

thread_local bool inside_function = false;

bool overlap(Bytes a, Bytes b) {
  return a.data() < b.data() + b.size() && b.data() < a.data() + a.size();
}

}  // namespace

Ticket HostWork::expect_download(std::span<std::byte> destination, std::uint64_t context) {
  transfers_[++last_] = {.memory = destination, .context = context, .download = true};
  return last_;
}

Ticket HostWork::expect_late_upload(Bytes source, std::uint64_t context) {
  const std::span memory(const_cast<std::byte*>(source.data()), source.size());
  transfers_[++last_] = {.memory = memory, .context = context};
  return last_;
}

Ticket HostWork::expect_loan(std::shared_ptr<Region> region, Bytes memory, std::uint64_t context,
                             bool download) {
  (download ? transfers_ : loans_)[++last_] = {
      .memory = {const_cast<std::byte*>(memory.data()), memory.size()},
      .context = context,
      .download = download,
      .region = std::move(region)};
  return last_;
}

Ticket HostWork::expect_function(Function function) {
  functions_[++last_] = std::move(function);
  return last_;
}

void HostWork::cancel(Lock& lock, Ticket ticket) {
  connection_.changed().wait(lock, [&] {
    const auto found = transfers_.find(ticket);
    return found == transfers_.end() || !found->second.busy;
  });
  transfers_.erase(ticket);
  loans_.erase(ticket);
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

std::optional<HostWork::Use> HostWork::find_use(Bytes range) const {
  for (const auto* list : {&transfers_, &loans_}) {
    for (const auto& [ticket, transfer] : *list) {
      if (overlap(transfer.memory, range)) return Use{ticket, transfer.context};
    }
  }
  return std::nullopt;
}

void HostWork::receive_delivery(Lock& lock, const Piece& piece, std::size_t size) {
  const auto found = transfers_.find(piece.ticket);
  if (found == transfers_.end()) {  // cancelled
    discarded_.clear();
    connection_.receive_bulk(lock, discarded_.extend(size));
    return;
  }
  Transfer& transfer = found->second;
  if (!transfer.download || piece.offset != transfer.received ||
      size > transfer.memory.size() - transfer.received) {
    throw ProtocolError("downloaded bytes do not fit their destination");
  }
  transfer.busy = true;
  connection_.receive_bulk(lock, transfer.memory.subspan(piece.offset, size));
  transfer.busy = false;
  transfer.received += size;
  if (transfer.received == transfer.memory.size()) transfers_.erase(found);
  connection_.changed().notify_all();
}

void HostWork::start(Lock& lock, const HostCall& call) {
  pool_.run(lock, [this, call](Lock& held) {
    run_function(held, call.ticket, static_cast<int>(call.status));
    send_late_bytes(held, call.ticket);
    connection_.send_side(held, {FrameType::kHostDone, bytes_of(call.ticket)});
  });
}

void HostWork::run_function(Lock& lock, Ticket ticket, std::optional<int> status) {
  const auto found = functions_.find(ticket);
  if (found == functions_.end() || !found->second) return;
  {
    const Function function = std::exchange(found->second, nullptr);
    const Unlocked unlocked(lock);
    inside_function = true;
    function(status);
    inside_function = false;
  }
  functions_.erase(ticket);
  connection_.changed().notify_all();
}

void HostWork::send_late_bytes(Lock& lock, Ticket ticket) {
  const auto found = transfers_.find(ticket);
  if (found == transfers_.end() || found->second.download || found->second.busy) return;
  found->second.busy = true;
  const Bytes source = found->second.memory;
  for (Piece piece{ticket, 0}; piece.offset < source.size(); piece.offset += kUploadPiece) {
    const std::size_t size = std::min(kUploadPiece, source.size() - piece.offset);
    connection_.send_side(
        lock, {FrameType::kLateBytes, bytes_of(piece), source.subspan(piece.offset, size)});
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
