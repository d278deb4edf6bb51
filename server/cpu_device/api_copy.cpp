// Copies and fills.
#include <algorithm>
#include <cstring>

#include "server/cpu_device/call.hpp"

using namespace rgpu::cpu;

namespace {

// What a call says about one end of a copy.
struct Named {
  enum Side { kHost, kDevice, kEither };
  std::uint64_t address;
  Side side;
};

Named host(const void* pointer) {
  return {reinterpret_cast<std::uintptr_t>(pointer), Named::kHost};
}
Named device(CUdeviceptr address) { return {address, Named::kDevice}; }
Named either(CUdeviceptr address) { return {address, Named::kEither}; }

struct Place {
  std::byte* bytes;
  std::shared_ptr<Region> region;  // null for pageable memory

  bool is_host() const { return !region || region->is_host(); }
};

Place locate(Call& call, Named end, std::size_t size) {
  auto region = call.driver.memory.find(end.address);
  if (!region) {
    require(end.side != Named::kDevice && end.address != 0 &&
            !call.driver.memory.is_device_address(end.address));
    return {reinterpret_cast<std::byte*>(end.address), nullptr};
  }
  require(region->holds(end.address, size) && (end.side != Named::kHost || region->is_host()));
  return {region->at(end.address), region};
}

enum Timing { kBlocking, kAsync };

CUresult copy(Named to_end, Named from_end, std::size_t size, CUstream handle, Timing timing) {
  return api([&](Call& call) {
    const auto stream = call.stream(handle);
    if (size == 0) return;
    const Place to = locate(call, to_end, size);
    Place from = locate(call, from_end, size);
    const bool waits = timing == kBlocking || !to.region || (to.is_host() && from.is_host());
    std::shared_ptr<std::vector<std::byte>> staged;
    if (!waits && !from.region) {
      staged = call.unlocked(
          [&] { return std::make_shared<std::vector<std::byte>>(from.bytes, from.bytes + size); });
      from.bytes = staged->data();
    }
    const Marker done = call.submit(
        stream, {[to, from, size, staged] { std::memmove(to.bytes, from.bytes, size); }});
    if (!waits) return;
    call.wait({done});
    require_no_fault(*stream->context);
  });
}

template <class T>
CUresult fill(CUdeviceptr address, std::size_t pitch, T value, std::size_t width,
              std::size_t height, CUstream handle) {
  return api([&](Call& call) {
    const auto stream = call.stream(handle);
    if (width == 0 || height == 0) return;
    std::size_t row = 0;
    std::size_t extent = 0;
    require(!__builtin_mul_overflow(width, sizeof(T), &row) &&
            !__builtin_mul_overflow(pitch, height - 1, &extent) &&
            !__builtin_add_overflow(extent, row, &extent));
    require(address % sizeof(T) == 0 && (height == 1 || (pitch >= row && pitch % sizeof(T) == 0)));
    call.submit(stream, {[=, to = locate(call, device(address), extent)] {
                  for (std::size_t y = 0; y < height; ++y) {
                    std::fill_n(reinterpret_cast<T*>(to.bytes + y * pitch), width, value);
                  }
                }});
  });
}

}  // namespace

// Each direction has a blocking form for either default stream, and an asynchronous form.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define RGPU_COPIES(blocking, async, To, to_end, From, from_end)                    \
  CUresult blocking(To to, From from, std::size_t size) {                           \
    return copy(to_end(to), from_end(from), size, CU_STREAM_LEGACY, kBlocking);     \
  }                                                                                 \
  CUresult blocking##_ptds(To to, From from, std::size_t size) {                    \
    return copy(to_end(to), from_end(from), size, CU_STREAM_PER_THREAD, kBlocking); \
  }                                                                                 \
  CUresult async(To to, From from, std::size_t size, CUstream stream) {             \
    return copy(to_end(to), from_end(from), size, stream, kAsync);                  \
  }

#define RGPU_FILLS(linear, pitched, T)                                                 \
  CUresult linear(CUdeviceptr address, T value, std::size_t count, CUstream stream) {  \
    return fill(address, 0, value, count, 1, stream);                                  \
  }                                                                                    \
  CUresult pitched(CUdeviceptr address, std::size_t pitch, T value, std::size_t width, \
                   std::size_t height, CUstream stream) {                              \
    return fill(address, pitch, value, width, height, stream);                         \
  }
// NOLINTEND(bugprone-macro-parentheses)

RGPU_COPIES(cuMemcpy, cuMemcpyAsync, CUdeviceptr, either, CUdeviceptr, either)
RGPU_COPIES(cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, CUdeviceptr, device, const void*, host)
RGPU_COPIES(cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2, void*, host, CUdeviceptr, device)
RGPU_COPIES(cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, CUdeviceptr, device, CUdeviceptr, device)

RGPU_FILLS(cuMemsetD8Async, cuMemsetD2D8Async, unsigned char)
RGPU_FILLS(cuMemsetD16Async, cuMemsetD2D16Async, unsigned short)
RGPU_FILLS(cuMemsetD32Async, cuMemsetD2D32Async, unsigned)
