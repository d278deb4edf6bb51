#include "server/simulator/device/copy.hpp"

#include <cstring>

#include "server/simulator/device/arrays/arrays.hpp"
#include "server/simulator/device/graphs/capture.hpp"
#include "server/simulator/device/graphs/work.hpp"

namespace rgpu::cpu {
namespace {

Strides valid(const std::optional<Strides>& strides) {
  if (!strides) throw Failure{CUDA_ERROR_INVALID_VALUE};
  return *strides;
}

}  // namespace

Rows locate(Call& call, const CopyEnd& end, const StridedCopy& copy, bool is_written) {
  require(end.type >= CU_MEMORYTYPE_HOST && end.type <= CU_MEMORYTYPE_UNIFIED && end.place != 0);
  if (end.is_array()) {
    const auto array = arrays().arrays.at(end.array());
    require(array->region && array->parts.empty());
    const Strides strides = valid(array_strides(end, copy, array->descriptor));
    return {array->region->bytes + array->offset + strides.offset, strides, array->region};
  }
  const Strides strides = valid(linear_strides(end, copy));
  const std::uint64_t start = end.place + strides.offset;
  const Memory& memory = call.driver.memory;
  const auto region = memory.find(start);
  if (!region) {
    require(end.type != CU_MEMORYTYPE_DEVICE && !memory.is_device_address(start));
    return {reinterpret_cast<std::byte*>(start), strides, nullptr};
  }
  require(region->holds(start, strides.span) &&
          (end.type != CU_MEMORYTYPE_HOST || region->host_can_use()) &&
          (!is_written || memory.is_writable(start, strides.span)));
  return {region->at(start), strides, region};
}

Transfer::Transfer(Call& call, const StridedCopy& copy)
    : width_(copy.width),
      height_(copy.height),
      depth_(copy.depth),
      to_(locate(call, copy.to, copy, true)),
      from_(locate(call, copy.from, copy, false)) {}

void Transfer::take_source() {
  taken_ = std::make_shared<std::vector<std::byte>>(width_ * height_ * depth_);
  const Rows packed{taken_->data(), {0, width_, width_ * height_, taken_->size()}, from_.region};
  move_rows(packed, from_);
  from_ = packed;
}

void Transfer::move_rows(const Rows& to, const Rows& from) const {
  for (std::size_t z = 0; z < depth_; ++z) {
    for (std::size_t y = 0; y < height_; ++y) {
      std::memmove(to.first + to.strides.row(y, z), from.first + from.strides.row(y, z), width_);
    }
  }
}

void submit_copy(Call& call, const StridedCopy& copy, CUstream handle, Timing timing) {
  const auto stream = call.stream(handle);
  if (copy.is_empty()) return;
  if (is_capturing(*stream) && timing == kAsync) {
    CUgraphNodeParams node{};
    node.type = CU_GRAPH_NODE_TYPE_MEMCPY;
    node.memcpy.copyParams = as_memcpy3d(copy);
    return capture(call, *stream, node);
  }
  Transfer transfer(call, copy);
  const bool waits = timing == kBlocking || transfer.must_be_awaited();
  if (!waits && transfer.reads_pageable()) call.unlocked([&] { transfer.take_source(); });
  const Marker done = call.submit(stream, {std::move(transfer)});
  if (!waits) return;
  call.wait({done});
  require_no_fault(*stream->context);
}

Work copy_work(Call& call, const CUDA_MEMCPY3D& copy) {
  require(!strided(copy).is_empty());
  return Transfer(call, strided(copy));
}

}  // namespace rgpu::cpu
