#include "proto/link/shm/stream.hpp"

#include <immintrin.h>
#include <sched.h>
#include <sys/socket.h>

#include <cerrno>
#include <chrono>

#include "proto/link/tcp/socket.hpp"

namespace rgpu::shm {
namespace {

// A long write is published in steps, so that both ends copy at once.
constexpr std::size_t kStep = 64 << 10;

constexpr std::chrono::microseconds kSpin{200};

bool can_advance(Ring& ring, std::size_t lead) {
  ring.limit = ring.other->position.load() + lead;
  if (ring.limit - ring.position > ring.bytes.size()) {
    throw ProtocolError("the peer has written nonsense to the shared memory");
  }
  return ring.limit != ring.position;
}

void advance(Ring& ring, std::size_t count) {
  ring.position += count;
  ring.own->cpu.store(sched_getcpu() + 1, std::memory_order_relaxed);
  ring.own->position.store(ring.position);
  if (ring.other->asleep.load() != 0 && ring.other->asleep.exchange(0) != 0) {
    // If this fails, the socket is full of such bytes, or the next wait finds it closed.
    send(ring.socket.get(), "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
  }
}

}  // namespace

// Spinning on the peer's own CPU would only keep it from running.
bool Stream::spin(Ring& ring, std::size_t lead) const {
  if (urgency_ != Urgency::kSpinFirst) return false;
  const auto end = std::chrono::steady_clock::now() + kSpin;
  while (ring.other->cpu.load(std::memory_order_relaxed) != sched_getcpu() + 1 &&
         std::chrono::steady_clock::now() < end) {
    for (int look = 0; look < 16; ++look) {
      if (can_advance(ring, lead)) return true;
      _mm_pause();
    }
  }
  return false;
}

std::span<std::byte> Stream::await(Ring& ring, std::size_t lead) {
  if (shut_.load(std::memory_order_relaxed)) throw LinkError(kConnectionClosed);
  if (ring.limit == ring.position && !can_advance(ring, lead) && !spin(ring, lead)) {
    for (ring.own->asleep.store(1); !can_advance(ring, lead); ring.own->asleep.store(1)) {
      std::array<char, 64> nudges;
      const ssize_t count = recv(ring.socket.get(), nudges.data(), nudges.size(), 0);
      const int error = count < 0 ? errno : 0;
      if (can_advance(ring, lead)) break;
      // A peer that closes with nudges unread resets the socket.
      if (count == 0 || error == ECONNRESET) throw LinkError(kConnectionClosed);
      if (error != 0 && error != EINTR) tcp::throw_link_error(error);
    }
    ring.own->asleep.store(0);
  }
  const std::size_t offset = ring.position & (ring.bytes.size() - 1);
  return ring.bytes.subspan(
      offset, std::min({ring.limit - ring.position, ring.bytes.size() - offset, kStep}));
}

void Stream::write(std::initializer_list<Bytes> parts) {
  for (Gather source(parts); source.left() != 0;) {
    advance(out_, source.copy_to(await(out_, out_.bytes.size())));
  }
}

void Stream::fill(std::span<std::byte>& destination) {
  while (!destination.empty()) {
    const Bytes source = await(in_, 0);
    const std::size_t count = std::min(source.size(), destination.size());
    std::memcpy(destination.data(), source.data(), count);
    destination = destination.subspan(count);
    advance(in_, count);
  }
}

void Stream::shut_down() {
  shut_ = true;
  shutdown(out_.socket.get(), SHUT_RDWR);
  shutdown(in_.socket.get(), SHUT_RDWR);
}

void Stream::abandon() {
  out_.socket = Fd();
  in_.socket = Fd();
}

}  // namespace rgpu::shm
