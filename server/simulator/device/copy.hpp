// Every copy, whatever its shape: checked at the call, and run later without the lock.
#pragma once

#include "proto/api/driver/strided_copy.hpp"
#include "server/simulator/device/call.hpp"

namespace rgpu::cpu {

struct Rows {
  std::byte* first = nullptr;
  Strides strides;
  std::shared_ptr<Region> region;  // null for pageable memory

  bool is_host() const { return !region || region->is_host(); }
};

Rows locate(Call& call, const CopyEnd& end, const StridedCopy& copy, bool is_written);

class Transfer {
 public:
  // The copy must not be empty.
  Transfer(Call& call, const StridedCopy& copy);

  // Whether even an asynchronous call waits for it.
  bool must_be_awaited() const { return !to_.region || (to_.is_host() && from_.is_host()); }
  bool reads_pageable() const { return !from_.region; }

  // Reads the source now, so that it may change before the transfer runs.
  void take_source();
  void operator()() const { move_rows(to_, from_); }

 private:
  void move_rows(const Rows& to, const Rows& from) const;

  std::size_t width_, height_, depth_;
  Rows to_, from_;
  std::shared_ptr<std::vector<std::byte>> taken_;
};

enum Timing { kBlocking, kAsync };

// Runs the copy in a stream, or adds it to the stream's capture.
void submit_copy(Call& call, const StridedCopy& copy, CUstream handle, Timing timing);

}  // namespace rgpu::cpu
