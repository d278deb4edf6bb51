// What each link implements: ordered bytes in both directions, with flow control.
#pragma once

#include <initializer_list>
#include <span>
#include <stdexcept>

#include "proto/wire/codec.hpp"

namespace rgpu {

// The link has ended, or could not be made.
class LinkError : public std::runtime_error {
  using runtime_error::runtime_error;
};

// The program's fault, which another link would not mend.
class BadMemory : public LinkError {
 public:
  BadMemory() : LinkError("a copy was given host memory that it cannot access") {}
};

inline constexpr const char* kConnectionClosed = "the connection was closed";

// One thread at a time may write, and one may read. Both throw LinkError or ProtocolError.
class ByteStream {
 public:
  virtual ~ByteStream() = default;

  // At most four parts. Returns when they may be reused.
  virtual void write(std::initializer_list<Bytes> parts) = 0;

  // Both fill all of the destination. If the second throws, it leaves what is still unfilled.
  void read(std::span<std::byte> destination) { fill(destination); }
  virtual void fill(std::span<std::byte>& destination) = 0;

  // For the writer: returns when what was written would outlive this process.
  virtual void drain() {}

  // Makes every write and read, present or future, fail. Any thread may call it.
  virtual void shut_down() = 0;

  // Before shut_down(), so that the peer sees a broken link and not the end of this process.
  virtual void reset() {}

  // In a forked child: lets go of the link without disturbing the parent's use of it.
  virtual void abandon() = 0;
};

// Takes the bytes of several parts in order, for a stream that writes in pieces of its own size.
class Gather {
 public:
  explicit Gather(std::span<const Bytes> parts) : next_(parts.data()) {
    for (const Bytes part : parts) left_ += part.size();
  }

  std::size_t left() const { return left_; }

  // Returns how many bytes it copied: as many as fit, or all that were left.
  std::size_t copy_to(std::span<std::byte> destination) {
    const std::size_t total = std::min(left_, destination.size());
    for (std::size_t done = 0; done < total;) {
      while (part_.empty()) part_ = *next_++;
      const std::size_t count = std::min(part_.size(), total - done);
      std::memcpy(destination.data() + done, part_.data(), count);
      part_ = part_.subspan(count);
      done += count;
    }
    left_ -= total;
    return total;
  }

 private:
  const Bytes* next_;
  Bytes part_;
  std::size_t left_ = 0;
};

// Whether a thread that waits on a stream spins before it sleeps.
enum class Urgency { kSpinFirst, kSleepAtOnce };

}  // namespace rgpu
