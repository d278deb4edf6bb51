// Pinned memory in a registered region, and the copies that use it. No CPU copies their bytes.
#pragma once

#include "client/memory/device_bytes.hpp"

namespace rgpu::client {

// Gives a new range of host memory its region, if the link can register it.
CUresult register_region(Call& call, Range& range);

rgpuRegionSpan whole_span(const Range& range);

// For a range that no copy uses any more.
void take_back(Call& call, const Range& range);

// The host side of one copy.
class RegionView {
 public:
  // Empty if the bytes are better sent in frames, or must be.
  static RegionView find(Call& call, Bytes memory);

  explicit operator bool() const { return region_ != nullptr; }

  // Whether the device itself uses the memory, when its stream gets there.
  bool in_stream_order() const;

  // As much of the memory, from this offset on, as one command can name.
  rgpuRegionSpan span_at(std::size_t offset) const;

  CUresult upload(const DeviceBytes& destination, CUstream stream, rgpuUploadKind kind) const;
  CUresult download(const DeviceBytes& source, CUstream stream, bool synchronize) const;

  // For memory that is used in stream order. It is the extent of the copy's host end, whose `place`
  // is 0.
  CUresult copy_rows(const StridedCopy& copy, const DeviceBytes& device, CUstream stream,
                     bool synchronize) const;

 private:
  RegionView(Call& call, Bytes memory) : call_(call), memory_(memory) {}

  template <class Send>
  CUresult in_pieces(std::size_t longest, bool download, bool synchronize, Send send) const;

  Call& call_;
  Bytes memory_;
  std::shared_ptr<Region> region_;
};

}  // namespace rgpu::client
