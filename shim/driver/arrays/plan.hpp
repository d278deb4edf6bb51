// A strided copy whose ends have been examined, and the way that it then takes.
#pragma once

#include "client/memory/transfers.hpp"
#include "proto/api/driver/strided_copy.hpp"

namespace rgpu::shim {

class Plan {
 public:
  // The stream must have been through enter_stream(), and the copy must not be empty.
  Plan(Call& call, const StridedCopy& copy, CUstream stream)
      : call_(call), copy_(copy), stream_(stream) {}

  // Fails for what the driver is sure to reject. With `thoroughly`, the server is asked about
  // device memory that the client does not know, even where it would check that by itself.
  CUresult examine(bool thoroughly = false);

  bool reads_host() const { return from_.on_host; }
  bool writes_host() const { return to_.on_host; }
  bool writes_pageable() const { return to_.on_host && !to_.pinned; }

  // Makes the host's end be used during the call, or in stream order, whatever memory it is.
  void use_host_in_stream_order(bool later) { to_.pinned = from_.pinned = later; }

  CUresult run(Returns returns);
  CUresult run_between(HandleId to_context, HandleId from_context, Returns returns);

 private:
  struct End {
    bool on_host = false;  // its bytes must cross the link
    bool pinned = false;
    bool mapped = false;   // pinned memory that the worker has too
    HandleId context = 0;  // if the client knows that the driver will accept this end
    Strides strides;
    std::size_t element = 0;  // 0 in linear memory
  };

  CUresult examine_array(const CopyEnd& named, End& end);
  CUresult examine_memory(CopyEnd& named, End& end);
  bool is_accepted(HandleId to_context, HandleId from_context) const;
  bool is_contiguous(const End& end) const;
  Rows rows_of(const CopyEnd& named, const End& end) const;
  CUresult run_on_host();

  Call& call_;
  StridedCopy copy_;
  CUstream stream_;
  End to_, from_;
};

// The worker stages a copy in its stream's context, which need not be the current one.
CUresult enter_stream(Call& call, CUstream stream);

}  // namespace rgpu::shim
