#include "server/worker/dispatch/host_calls.hpp"

namespace rgpu::worker {

CUresult HostCalls::enqueue(const Driver& driver, CUstream stream, std::uint64_t ticket,
                            rgpuHostCallKind kind, Filling filling) {
  std::unique_lock lock(mutex_);
  const auto [place, fresh] = calls_.try_emplace(ticket, Call{this, ticket, std::move(filling)});
  if (!fresh) throw ProtocolError("a ticket is used twice");
  Call* call = &place->second;
  lock.unlock();

  const CUresult result =
      kind == RGPU_STREAM_CALLBACK
          ? driver.cuStreamAddCallback(
                stream, [](CUstream, CUresult status, void* own) { hold(own, status); }, call, 0)
          : driver.cuLaunchHostFunc(
                stream, [](void* own) { hold(own, CUDA_SUCCESS); }, call);
  if (result != CUDA_SUCCESS) {
    lock.lock();
    calls_.erase(ticket);
  }
  return result;
}

// The client's answer names only the ticket, so two calls of one function take turns.
void HostCalls::call_client(std::uint64_t ticket, int status) {
  std::unique_lock lock(mutex_);
  finished_.wait(lock, [&] { return !calls_.contains(ticket); });
  Call* call = &calls_.try_emplace(ticket, Call{this, ticket, {}}).first->second;
  lock.unlock();
  hold(call, status);
}

void HostCalls::hold(void* own, int status) {
  Call& call = *static_cast<Call*>(own);
  HostCalls& self = *call.owner;
  self.link_.guard([&] {
    std::unique_lock lock(self.mutex_);
    const HostCall message{call.ticket, status};
    call.started = true;
    lock.unlock();
    self.settle_();
    self.link_.send({FrameType::kHostCall, bytes_of(message)}, Audience::kNobody);
    lock.lock();
    self.finished_.wait(lock, [&] { return call.finished; });
    const std::function<void()> afterwards = std::move(call.filling.afterwards);
    self.calls_.erase(message.ticket);
    self.finished_.notify_all();
    lock.unlock();
    if (afterwards) afterwards();
  });
}

HostCalls::Call& HostCalls::started(std::uint64_t ticket) {
  const auto found = calls_.find(ticket);
  if (found == calls_.end() || !found->second.started || found->second.finished) {
    throw ProtocolError("a host call is answered that was not made");
  }
  return found->second;
}

std::span<std::byte> HostCalls::destination(const Piece& piece, std::size_t size) {
  const std::lock_guard lock(mutex_);
  const Pieces& pieces = started(piece.ticket).filling.pieces;
  const std::size_t index = piece.offset / kMaxBulk;
  const std::size_t offset = piece.offset % kMaxBulk;
  if (index >= pieces.size() || offset + size > pieces[index].size()) {
    throw ProtocolError("late bytes do not fit their upload");
  }
  return pieces[index].subspan(offset, size);
}

void HostCalls::finish(std::uint64_t ticket) {
  const std::lock_guard lock(mutex_);
  started(ticket).finished = true;
  finished_.notify_all();
}

}  // namespace rgpu::worker
