// How a client lets its worker reach pinned memory, so that no CPU has to copy it.
#pragma once

#include <memory>

#include "proto/wire/codec.hpp"

namespace rgpu {

// The worker has access for as long as this exists.
class Region {
 public:
  virtual ~Region() = default;

  // As much of the start of `part` as one loan can name.
  virtual Loan loan(Bytes part) const = 0;

  // False once the program has unmapped or replaced any of the memory.
  virtual bool intact() const { return true; }
};

// Any thread may use it.
class Lender {
 public:
  virtual ~Lender() = default;

  enum class Owner {
    kRgpu,     // a mapping that we have just made, and alone will unmap
    kProgram,  // any other
  };

  // Null if this memory must travel in frames.
  virtual std::shared_ptr<Region> lend(std::span<std::byte> memory, Owner owner) = 0;

  // Shorter copies are quicker in frames.
  virtual std::size_t shortest_loan() const = 0;

  // True if the worker maps a region, and the device uses it in stream order. Otherwise the worker
  // reads a loan when it runs the command, and writes one when the device has finished.
  virtual bool worker_maps() const = 0;

  // The body of a thread that helps the worker's transfers along, if the link needs one. It ends
  // with the link, and throws if it is the one to notice a failure.
  virtual bool needs_thread() const { return false; }
  virtual void serve() {}

  // False while the link has no loans, as after it has broken. What is lent stays so.
  virtual bool has_link() const { return true; }
  virtual void leave_link() {}

  // The memory of a loan, for a worker whose card cannot reach it. It stays lent for as long as the
  // pointer is held. Throws ProtocolError.
  virtual std::shared_ptr<std::byte> find(const Loan&) {
    throw ProtocolError("the worker asked for memory that it has mapped");
  }

  // Whether the kernel gives a forked child its own copy of lent memory. Otherwise the child shares
  // it with its parent, or lacks it.
  virtual bool fork_copies_loans() const = 0;

  // In a forked child.
  virtual void abandon() = 0;
};

}  // namespace rgpu
