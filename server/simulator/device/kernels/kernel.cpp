// From a request to a launch that can run.
#include "server/simulator/device/kernels/kernel.hpp"

#include <algorithm>
#include <span>

#include "proto/base/say.hpp"
#include "proto/base/text.hpp"
#include "server/simulator/device/arrays/hooks.hpp"
#include "server/simulator/device/graphs/work.hpp"
#include "server/simulator/device/kernels/native.hpp"
#include "server/simulator/device/memory/residency.hpp"
#include "server/simulator/device/ptx/launch.hpp"
#include "server/simulator/device/usage.hpp"

namespace rgpu::cpu {
namespace {

constexpr std::uint64_t kHeapAlignment = 16;

std::span<const std::byte> buffer_in(void** extra) {
  const std::byte* buffer = nullptr;
  const std::size_t* size = nullptr;
  for (; extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) {
      buffer = static_cast<const std::byte*>(extra[1]);
    } else {
      require(extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE);
      size = static_cast<const std::size_t*>(extra[1]);
    }
  }
  if (buffer == nullptr || size == nullptr) return {};
  return {buffer, *size};
}

std::vector<std::byte> gather_parameters(const ptx::Function& function, void** each, void** extra) {
  require(each == nullptr || extra == nullptr);
  std::vector<std::byte> bytes(function.parameter_bytes);
  if (extra != nullptr) {
    const auto buffer = buffer_in(extra);
    require(buffer.size() >= bytes.size());
    require(buffer.size() == bytes.size(), CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
    std::copy_n(buffer.begin(), bytes.size(), bytes.begin());
    return bytes;
  }
  for (const ptx::Slot& slot : function.signature.parameters) {
    require(each != nullptr && *each != nullptr);
    std::copy_n(static_cast<const std::byte*>(*each++), slot.size, bytes.begin() + slot.offset);
  }
  return bytes;
}

// The heap is made at the first malloc, with the size that the limit has then.
std::uint64_t allocate_on_heap(const std::shared_ptr<Context>& context, std::uint64_t size) {
  const std::lock_guard lock(driver().mutex);
  Heap& heap = context->heap;
  if (heap.context_id != context->id) {
    const std::size_t limit = context->limits[CU_LIMIT_MALLOC_HEAP_SIZE];
    if (limit == 0 || limit > driver().memory.free_bytes(context->device)) return 0;
    const auto start = driver().memory.allocate(context, Region::kModuleVariable, limit)->address;
    heap = {context->id, start, start + limit, {}};
  }
  if (size > heap.end - heap.start) return 0;
  size = ptx::round_up(std::max<std::uint64_t>(size, 1), kHeapAlignment);
  std::uint64_t place = heap.ends.empty() ? heap.start : heap.ends.rbegin()->second;
  if (size > heap.end - place) {
    place = heap.start;
    for (const auto& [start, end] : heap.ends) {
      if (size <= start - place) break;
      place = end;
    }
    if (size > heap.end - place) return 0;
  }
  heap.ends[place] = place + size;
  return place;
}

std::shared_ptr<const ptx::Storage> memory_for(const Context& context, std::uint64_t address) {
  const std::lock_guard lock(driver().mutex);
  const auto region = driver().memory.reach(context, address);
  if (!region || rights(context, *region) == CU_MEM_ACCESS_FLAGS_PROT_READWRITE) return region;
  const auto copy = std::make_shared<Region>(*region);
  copy->is_read_only = true;
  return copy;
}

void connect(ptx::Launch& launch, const std::shared_ptr<Context>& context) {
  launch.is_cancelled = [context] { return context->error != CUDA_SUCCESS; };
  launch.find_memory = [context](std::uint64_t address) { return memory_for(*context, address); };
  connect_textures(launch, context);
  launch.allocate = [home = home_of(context)](std::uint64_t size) {
    return allocate_on_heap(home, size);
  };
  launch.release = [home = home_of(context)](std::uint64_t address) {
    const std::lock_guard lock(driver().mutex);
    return home->heap.context_id == home->id && home->heap.ends.erase(address) != 0;
  };
}

void execute(const ptx::Launch& launch) {
  try {
    if (!run_native(launch)) ptx::run(launch);
  } catch (const ptx::Fault& fault) {
    say(text("the CPU device stopped kernel ", launch.kernel->name, ": ", fault.message));
    throw Failure{fault.code};
  }
}

}  // namespace

void check_block(const ptx::Function& function, const ptx::Dim3& block) {
  for (std::size_t axis = 0; axis < block.size(); ++axis) {
    require(block[axis] != 0 && block[axis] <= static_cast<unsigned>(kMaxBlock[axis]));
  }
  require(block[0] * block[1] * block[2] <= function.max_threads);
  require(function.required_block == ptx::Dim3{} || function.required_block == block);
}

KernelWork kernel_work(Call& call, const std::shared_ptr<Context>& context,
                       const CUDA_KERNEL_NODE_PARAMS_v3& request, bool is_cooperative) {
  const auto kernel = kernel_in(
      call, request.func != nullptr ? request.func : reinterpret_cast<CUfunction>(request.kern),
      context);
  require(kernel->context == home_of(context), CUDA_ERROR_INVALID_HANDLE);
  const ptx::Function& function = *kernel->function;

  ptx::Launch launch;
  launch.program = kernel->module->program;
  launch.kernel = &function;
  launch.grid = {request.gridDimX, request.gridDimY, request.gridDimZ};
  launch.block = {request.blockDimX, request.blockDimY, request.blockDimZ};
  launch.dynamic_shared_bytes = request.sharedMemBytes;
  launch.is_cooperative = is_cooperative;
  std::uint64_t blocks = 1;
  for (std::size_t axis = 0; axis < launch.grid.size(); ++axis) {
    require(launch.grid[axis] != 0 && launch.grid[axis] <= static_cast<unsigned>(kMaxGrid[axis]));
    blocks *= launch.grid[axis];
  }
  check_block(function, launch.block);
  require(request.sharedMemBytes <= static_cast<unsigned>(attribute_of(
                                        *kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)));
  if (is_cooperative) {
    const auto [x, y, z] = launch.block;
    const unsigned room =
        context->processors * resident_blocks(*kernel, x * y * z, request.sharedMemBytes);
    require(blocks <= room, CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
  }
  launch.parameters = gather_parameters(function, request.kernelParams, request.extra);
  if (!function.refusal.empty()) {
    say_once(text("the CPU device cannot run kernel ", function.name, ", which uses ",
                  function.refusal, "; run it on a server with a GPU"));
    throw Failure{CUDA_ERROR_NOT_SUPPORTED};
  }
  connect(launch, context);
  KernelWork made{nullptr, function.name, launch.parameters, {}};
  for (const ptx::Slot& slot : function.signature.parameters) made.offsets.push_back(slot.offset);
  made.work = [launch = std::move(launch), device = context->device] {
    const Busy busy(device);
    const ManagedOnDevice managed;
    execute(launch);
  };
  return made;
}

}  // namespace rgpu::cpu
