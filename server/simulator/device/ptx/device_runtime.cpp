// The functions of cuda_device_runtime_api.h that need the driver: the barrier of a whole grid, and
// launches from a kernel.
#include <algorithm>

#include "proto/base/text.hpp"
#include "server/simulator/device/limits.hpp"
#include "server/simulator/device/ptx/block.hpp"
#include "server/simulator/device/ptx/system_calls.hpp"

namespace rgpu::cpu::ptx {
namespace {

using U64 = std::uint64_t;

constexpr U64 kGridScope = 1;             // cudaCGScopeGrid
constexpr U64 kTailStream = 3;            // cudaStreamTailLaunch
constexpr U64 kInvalidConfiguration = 9;  // cudaErrorInvalidConfiguration

void get_grid_handle(Thread& thread, const Instruction& instruction) {
  const Frame frame(thread, instruction);
  frame.give(frame.argument(0) == kGridScope ? thread.block->grid().workspace().address : 0);
}

void synchronize_grid(Thread& thread, const Instruction& instruction) {
  const Frame frame(thread, instruction);
  if (frame.argument(0) == 0 || frame.argument(0) != thread.block->grid().workspace().address) {
    throw Fault{CUDA_ERROR_LAUNCH_FAILED, "a grid's barrier in a launch that is not cooperative"};
  }
  frame.give(0);
  thread.state = Thread::kAtGridBarrier;
}

bool fits(const Dim3& shape, const std::array<int, 3>& limits) {
  return std::equal(shape.begin(), shape.end(), limits.begin(),
                    [](std::uint32_t size, std::uint32_t limit) { return size - 1 < limit; });
}

// Gives no buffer for a bad shape; the launch that follows reports it.
void get_parameter_buffer(Thread& thread, const Instruction& instruction) {
  const Frame frame(thread, instruction);
  Launch child = thread.block->launch();
  const U64 index = frame.argument(0) - kFunctionWindow;
  const auto& functions = child.program->functions;
  if (index >= functions.size() || !functions[index].is_kernel || functions[index].code.empty()) {
    throw Fault{CUDA_ERROR_INVALID_PC, "a launch of an address that is not a kernel's"};
  }
  const Function& kernel = functions[index];
  if (!kernel.refusal.empty()) {
    throw Fault{CUDA_ERROR_NOT_SUPPORTED, text("a launch of a kernel that uses ", kernel.refusal)};
  }
  child.kernel = &kernel;
  child.grid = frame.argument<Dim3>(1);
  child.block = frame.argument<Dim3>(2);
  child.dynamic_shared_bytes = frame.argument(3);
  child.is_cooperative = false;
  const auto [x, y, z] = child.block;
  const bool is_valid = fits(child.grid, kMaxGrid) && fits(child.block, kMaxBlock) &&
                        x * y * z <= kernel.max_threads &&
                        child.dynamic_shared_bytes <= kSharedBytes - kernel.static_shared_bytes;
  const U64 buffer = is_valid ? child.allocate(kernel.parameter_bytes) : 0;
  if (buffer != 0) thread.block->grid().prepared[buffer] = std::move(child);
  frame.give(buffer);
}

void launch_child(Thread& thread, const Instruction& instruction) {
  const Frame frame(thread, instruction);
  Grid& grid = thread.block->grid();
  auto entry = grid.prepared.extract(frame.argument(0));
  if (entry.empty()) return frame.give(kInvalidConfiguration);
  Launch& child = entry.mapped();
  child.parameters.resize(child.kernel->parameter_bytes);
  U64 next = entry.key();
  for (std::byte& byte : child.parameters) {
    byte = *thread.block->locate(thread, Space::kGlobal, next++, 1);
  }
  child.release(entry.key());
  (frame.argument(1) == kTailStream ? grid.tails : grid.children).push_back(std::move(child));
  frame.give(0);
}

}  // namespace

Handler device_runtime_call(std::string_view name, std::size_t arguments) {
  if (name == "cudaCGGetIntrinsicHandle" && arguments == 1) return get_grid_handle;
  if (name == "cudaCGSynchronize" && arguments == 2) return synchronize_grid;
  if (name == "cudaCGSynchronizeGrid" && arguments == 2) return synchronize_grid;
  if (name == "__cudaCDP2GetParameterBufferV2" && arguments == 4) return get_parameter_buffer;
  if (name == "__cudaCDP2LaunchDeviceV2" && arguments == 2) return launch_child;
  return nullptr;
}

}  // namespace rgpu::cpu::ptx
