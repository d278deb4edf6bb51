// Linear copies, and fills.
#include <algorithm>

#include "server/simulator/device/copy.hpp"
#include "server/simulator/device/graphs/capture.hpp"
#include "server/simulator/device/graphs/work.hpp"

using namespace rgpu;
using namespace rgpu::cpu;

namespace {

CUresult copy(const CopyEnd& to, const CopyEnd& from, std::size_t size, CUstream stream,
              Timing timing) {
  return api([&](Call& call) { submit_copy(call, {to, from, size}, stream, timing); });
}

template <class T>
CUresult fill(CUdeviceptr address, std::size_t pitch, T value, std::size_t width,
              std::size_t height, CUstream handle, Timing timing) {
  return api([&](Call& call) {
    const auto stream = call.stream(handle);
    if (width == 0 || height == 0) return;
    CUgraphNodeParams node{};
    node.type = CU_GRAPH_NODE_TYPE_MEMSET;
    node.memset = {address, pitch, value, sizeof value, width, height, nullptr};
    if (is_capturing(*stream)) return capture(call, *stream, node);
    const auto region = call.driver.memory.find(address);
    Task task;
    task.work = fill_work(call, node.memset);
    const Marker done = call.submit(stream, std::move(task));
    // The blocking form waits only for memory that the host can see.
    if (timing == kBlocking && region->host_can_use()) call.wait({done});
  });
}

}  // namespace

Work rgpu::cpu::fill_work(Call& call, const CUDA_MEMSET_NODE_PARAMS_v2& fill) {
  const std::size_t element = fill.elementSize;
  std::size_t row = 0;
  std::size_t extent = 0;
  require((element == 1 || element == 2 || element == 4) && fill.width != 0 && fill.height != 0 &&
          !__builtin_mul_overflow(fill.width, element, &row) &&
          !__builtin_mul_overflow(fill.pitch, fill.height - 1, &extent) &&
          !__builtin_add_overflow(extent, row, &extent));
  require(fill.dst % element == 0 &&
          (fill.height == 1 || (fill.pitch >= row && fill.pitch % element == 0)));
  return [fill, to = locate(call, device_end(fill.dst), {{}, {}, extent}, true)] {
    auto rows_of = [&]<class T>(T value) {
      for (std::size_t y = 0; y < fill.height; ++y) {
        std::fill_n(reinterpret_cast<T*>(to.first + y * fill.pitch), fill.width, value);
      }
    };
    if (fill.elementSize == 1) rows_of(static_cast<std::uint8_t>(fill.value));
    if (fill.elementSize == 2) rows_of(static_cast<std::uint16_t>(fill.value));
    if (fill.elementSize == 4) rows_of(fill.value);
  };
}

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

#define RGPU_FILL_FORM(bits, T, suffix, stream, timing, ...)                          \
  CUresult cuMemsetD##bits##suffix(CUdeviceptr address, T value,                      \
                                   std::size_t count __VA_OPT__(, ) __VA_ARGS__) {    \
    return fill(address, 0, value, count, 1, stream, timing);                         \
  }                                                                                   \
  CUresult cuMemsetD2D##bits##suffix(CUdeviceptr address, std::size_t pitch, T value, \
                                     std::size_t width,                               \
                                     std::size_t height __VA_OPT__(, ) __VA_ARGS__) { \
    return fill(address, pitch, value, width, height, stream, timing);                \
  }

#define RGPU_FILLS(bits, T)                                          \
  RGPU_FILL_FORM(bits, T, _v2, CU_STREAM_LEGACY, kBlocking)          \
  RGPU_FILL_FORM(bits, T, _v2_ptds, CU_STREAM_PER_THREAD, kBlocking) \
  RGPU_FILL_FORM(bits, T, Async, stream, kAsync, CUstream stream)
// NOLINTEND(bugprone-macro-parentheses)

RGPU_COPIES(cuMemcpy, cuMemcpyAsync, CUdeviceptr, unified_end, CUdeviceptr, unified_end)
RGPU_COPIES(cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, CUdeviceptr, device_end, const void*, host_end)
RGPU_COPIES(cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2, void*, host_end, CUdeviceptr, device_end)
RGPU_COPIES(cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, CUdeviceptr, device_end, CUdeviceptr, device_end)

RGPU_FILLS(8, unsigned char)
RGPU_FILLS(16, unsigned short)
RGPU_FILLS(32, unsigned)
