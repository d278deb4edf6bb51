// Pinned memory that is lent to the worker, and the copies that use it. No CPU copies their bytes.
#pragma once

#include "client/memory/device_bytes.hpp"

namespace rgpu::shim {

// Gives a new range of host memory its region, if the link can lend it.
CUresult lend(Call& call, client::Range& range);

rgpuLoan whole_loan(const client::Range& range);

// For a range that no copy uses any more.
void take_back(Call& call, const client::Range& range);

// The host side of one copy.
class Lent {
 public:
  // Empty if the bytes are better sent in frames, or must be.
  static Lent find(Call& call, Bytes memory);

  explicit operator bool() const { return region_ != nullptr; }

  // Whether the device itself uses the memory, when its stream gets there.
  bool in_stream_order() const;

  // As much of the memory, from this offset on, as one command can name.
  rgpuLoan loan_at(std::size_t offset) const;

  CUresult upload(const DeviceBytes& destination, CUstream stream, rgpuUploadKind kind) const;
  CUresult download(const DeviceBytes& source, CUstream stream, bool synchronize) const;

  // For memory that is used in stream order. It is the extent of the copy's host end, whose `place`
  // is 0.
  CUresult copy_rows(const StridedCopy& copy, bool is_accepted, CUstream stream,
                     bool synchronize) const;

 private:
  Lent(Call& call, Bytes memory) : call_(call), memory_(memory) {}

  template <class Send>
  CUresult in_pieces(std::size_t longest, bool download, bool synchronize, Send send) const;

  Call& call_;
  Bytes memory_;
  std::shared_ptr<Region> region_;
};

}  // namespace rgpu::shim
