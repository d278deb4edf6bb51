// Registered regions: pinned memory that the worker reaches directly, so that no CPU has to copy
// it.
#pragma once

#include <memory>

#include "proto/wire/codec.hpp"

namespace rgpu {

// The worker has access for as long as this exists.
class Region {
 public:
  virtual ~Region() = default;

  // As much of the start of `part` as one span can name.
  virtual RegionSpan span(Bytes part) const = 0;

  // False once the program has unmapped or replaced any of the memory.
  virtual bool intact() const { return true; }
};

// Any thread may use it.
class Registrar {
 public:
  virtual ~Registrar() = default;

  enum class Owner {
    kRgpu,     // a mapping that we have just made, and alone will unmap
    kProgram,  // any other
  };

  // Null if this memory must travel in frames.
  virtual std::shared_ptr<Region> register_region(std::span<std::byte> memory, Owner owner) = 0;

  // Shorter copies are quicker in frames.
  virtual std::size_t shortest_span() const = 0;

  // True if the worker maps a region, and the device uses it in stream order. Otherwise the worker
  // reads a span when it runs the command, and writes one when the device has finished.
  virtual bool worker_maps() const = 0;

  // The body of a thread that helps the worker's transfers along, if the link needs one. It ends
  // with the link, and throws if it is the one to notice a failure.
  virtual bool needs_thread() const { return false; }
  virtual void serve() {}

  // False while the link has no regions, as after it has broken. Regions stay registered.
  virtual bool has_link() const { return true; }
  virtual void leave_link() {}

  // The memory of a span, for a worker whose card cannot reach it. It stays registered for as long
  // as the pointer is held. Throws ProtocolError.
  virtual std::shared_ptr<std::byte> find(const RegionSpan&) {
    throw ProtocolError("the worker asked for memory that it has mapped");
  }

  // Whether the kernel gives a forked child its own copy of a region. Otherwise the child shares
  // it with its parent, or lacks it.
  virtual bool fork_copies_regions() const = 0;

  // In a forked child.
  virtual void abandon() = 0;
};

}  // namespace rgpu
