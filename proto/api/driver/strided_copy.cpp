#include "proto/api/driver/strided_copy.hpp"

#include <type_traits>

#include "proto/api/driver/array_format.hpp"

namespace rgpu {
namespace {

// CU_DEVICE_ATTRIBUTE_MAX_PITCH, on every device.
constexpr std::uint64_t kGreatestPitch = 0x7FFF'FFFF;

bool fits(std::uint64_t start, std::uint64_t length, std::uint64_t room) {
  return start <= room && length <= room - start;
}

bool add_product(std::uint64_t& sum, std::uint64_t count, std::uint64_t size) {
  std::uint64_t product = 0;
  return !__builtin_mul_overflow(count, size, &product) &&
         !__builtin_add_overflow(sum, product, &sum);
}

std::optional<Strides> lay_out(const CopyEnd& end, const StridedCopy& copy, std::uint64_t pitch,
                               std::uint64_t height) {
  Strides strides{.offset = end.x, .pitch = pitch, .span = copy.width};
  const bool has_slices = copy.depth > 1 || end.z != 0;
  if (end.level == 0 && (!has_slices || add_product(strides.slice, height, pitch)) &&
      add_product(strides.offset, end.y, pitch) &&
      add_product(strides.offset, end.z, strides.slice) &&
      add_product(strides.span, copy.height - 1, pitch) &&
      add_product(strides.span, copy.depth - 1, strides.slice)) {
    return strides;
  }
  return std::nullopt;
}

std::uint64_t place_of(CUmemorytype type, const void* host, CUdeviceptr device, CUarray array) {
  if (type == CU_MEMORYTYPE_HOST) return reinterpret_cast<std::uintptr_t>(host);
  return type == CU_MEMORYTYPE_ARRAY ? reinterpret_cast<std::uintptr_t>(array) : device;
}

template <class Host>
void name_place(const CopyEnd& end, CUmemorytype& type, Host& host, CUdeviceptr& device,
                CUarray& array) {
  const bool exists = end.type <= CU_MEMORYTYPE_UNIFIED;
  type = static_cast<CUmemorytype>(exists ? end.type : 0);
  if (type == CU_MEMORYTYPE_HOST) {
    host = reinterpret_cast<Host>(end.place);
  } else if (type == CU_MEMORYTYPE_ARRAY) {
    array = end.array();
  } else {
    device = end.place;
  }
}

// Calls `pair` with each number that the two forms have in common.
template <class Ours, class Theirs, class Pair>
void pair_numbers(Ours& ours, Theirs& theirs, Pair pair) {
  pair(ours.to.x, theirs.dstXInBytes);
  pair(ours.to.y, theirs.dstY);
  pair(ours.to.pitch, theirs.dstPitch);
  pair(ours.from.x, theirs.srcXInBytes);
  pair(ours.from.y, theirs.srcY);
  pair(ours.from.pitch, theirs.srcPitch);
  pair(ours.width, theirs.WidthInBytes);
  pair(ours.height, theirs.Height);
  if constexpr (!std::is_same_v<std::remove_const_t<Theirs>, CUDA_MEMCPY2D>) {
    pair(ours.to.z, theirs.dstZ);
    pair(ours.to.level, theirs.dstLOD);
    pair(ours.to.height, theirs.dstHeight);
    pair(ours.from.z, theirs.srcZ);
    pair(ours.from.level, theirs.srcLOD);
    pair(ours.from.height, theirs.srcHeight);
    pair(ours.depth, theirs.Depth);
  }
}

template <class Theirs>
StridedCopy from_driver(const Theirs& c) {
  StridedCopy copy{
      {c.dstMemoryType, place_of(c.dstMemoryType, c.dstHost, c.dstDevice, c.dstArray)},
      {c.srcMemoryType, place_of(c.srcMemoryType, c.srcHost, c.srcDevice, c.srcArray)}};
  pair_numbers(copy, c, [](std::uint64_t& ours, std::size_t theirs) { ours = theirs; });
  return copy;
}

template <class Theirs>
Theirs to_driver(const StridedCopy& copy) {
  Theirs c{};
  name_place(copy.to, c.dstMemoryType, c.dstHost, c.dstDevice, c.dstArray);
  name_place(copy.from, c.srcMemoryType, c.srcHost, c.srcDevice, c.srcArray);
  pair_numbers(copy, c, [](std::uint64_t ours, std::size_t& theirs) { theirs = ours; });
  return c;
}

}  // namespace

// A pitch or a height is checked only where the copy steps by it.
std::optional<Strides> linear_strides(const CopyEnd& end, const StridedCopy& copy) {
  const bool has_rows = copy.height > 1 || copy.depth > 1;
  if ((has_rows && end.pitch != 0 &&
       (end.pitch > kGreatestPitch || !fits(end.x, copy.width, end.pitch))) ||
      (copy.depth > 1 && end.height != 0 && !fits(end.y, copy.height, end.height))) {
    return std::nullopt;
  }
  const auto strides = lay_out(end, copy, end.pitch != 0 ? end.pitch : copy.width,
                               end.height != 0 ? end.height : copy.height);
  if (!strides || !fits(strides->offset, strides->span, ~end.place)) return std::nullopt;
  return strides;
}

std::optional<Strides> array_strides(const CopyEnd& end, const StridedCopy& copy,
                                     const CUDA_ARRAY3D_DESCRIPTOR& array) {
  const std::size_t element = array_format(array).bytes;
  const CUextent3D room = array_extent(array);
  if (element == 0 || end.x % element != 0 || copy.width % element != 0 ||
      !fits(end.x, copy.width, room.width) || !fits(end.y, copy.height, room.height) ||
      !fits(end.z, copy.depth, room.depth)) {
    return std::nullopt;
  }
  return lay_out(end, copy, room.width, room.height);
}

StridedCopy spelled_out(StridedCopy copy) {
  for (CopyEnd* end : {&copy.to, &copy.from}) {
    if (end->is_array() || copy.is_empty()) continue;
    const auto strides = linear_strides(*end, copy);
    if (!strides ||
        (fits(end->x, copy.width, end->pitch) && fits(end->y, copy.height, end->height)))
      continue;
    *end = {.type = end->type,
            .place = end->place + strides->offset,
            .pitch = copy.height > 1 || copy.depth > 1 ? strides->pitch : copy.width,
            .height = copy.depth > 1 ? strides->slice / strides->pitch : copy.height};
  }
  return copy;
}

CopyEnd host_end(const void* pointer) {
  return {CU_MEMORYTYPE_HOST, reinterpret_cast<std::uintptr_t>(pointer)};
}

CopyEnd device_end(CUdeviceptr address) { return {CU_MEMORYTYPE_DEVICE, address}; }

CopyEnd unified_end(CUdeviceptr address) { return {CU_MEMORYTYPE_UNIFIED, address}; }

CopyEnd array_end(CUarray array, std::size_t offset) {
  return {CU_MEMORYTYPE_ARRAY, reinterpret_cast<std::uintptr_t>(array), offset};
}

StridedCopy strided(const CUDA_MEMCPY2D& copy) { return from_driver(copy); }

StridedCopy strided(const CUDA_MEMCPY3D& copy) { return from_driver(copy); }

StridedCopy strided(const CUDA_MEMCPY3D_PEER& copy) { return from_driver(copy); }

CUDA_MEMCPY2D as_memcpy2d(const StridedCopy& copy) { return to_driver<CUDA_MEMCPY2D>(copy); }

CUDA_MEMCPY3D as_memcpy3d(const StridedCopy& copy) { return to_driver<CUDA_MEMCPY3D>(copy); }

CUDA_MEMCPY3D_PEER as_memcpy3d_peer(const StridedCopy& copy, CUcontext to, CUcontext from) {
  auto peer = to_driver<CUDA_MEMCPY3D_PEER>(copy);
  peer.dstContext = to;
  peer.srcContext = from;
  return peer;
}

}  // namespace rgpu
