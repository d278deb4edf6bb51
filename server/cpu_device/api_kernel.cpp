// Kernels: their attributes and their launches.
#include <algorithm>
#include <span>

#include "proto/say.hpp"
#include "proto/text.hpp"
#include "server/cpu_device/call.hpp"
#include "server/cpu_device/ptx/launch.hpp"

using namespace rgpu;
using namespace rgpu::cpu;

namespace {

// Registers are never allocated here. This many lets any block that PTX allows be launched.
constexpr int kReportedRegisters = 32;

int attribute_of(const Kernel& kernel, CUfunction_attribute attribute) {
  const ptx::Function& function = *kernel.function;
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return static_cast<int>(function.max_threads);
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES:
      return static_cast<int>(function.static_shared_bytes);
    case CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES:
      return static_cast<int>(kernel.module->program->constant_bytes);
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES:
      return static_cast<int>(function.frame_bytes);
    case CU_FUNC_ATTRIBUTE_NUM_REGS:
      return kReportedRegisters;
    case CU_FUNC_ATTRIBUTE_PTX_VERSION:
      return kernel.module->program->target;
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION:
      return kArchitecture;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      return kernel.max_dynamic_shared_bytes;
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
      return kernel.shared_carveout;
    default:
      require(static_cast<unsigned>(attribute) < CU_FUNC_ATTRIBUTE_MAX);
      return 0;
  }
}

void check_block(const ptx::Function& function, const ptx::Dim3& block) {
  for (std::size_t axis = 0; axis < block.size(); ++axis) {
    require(block[axis] != 0 && block[axis] <= static_cast<unsigned>(kMaxBlock[axis]));
  }
  require(block[0] * block[1] * block[2] <= function.max_threads);
  require(function.required_block == ptx::Dim3{} || function.required_block == block);
}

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
    // A caller that packs a struct may include the padding at its end.
    const auto buffer = buffer_in(extra);
    require(buffer.size() >= bytes.size());
    require(buffer.size() <= ptx::round_up(bytes.size(), 16), CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
    std::copy_n(buffer.begin(), bytes.size(), bytes.begin());
    return bytes;
  }
  for (const ptx::Slot& slot : function.signature.parameters) {
    require(each != nullptr && *each != nullptr);
    std::copy_n(static_cast<const std::byte*>(*each++), slot.size, bytes.begin() + slot.offset);
  }
  return bytes;
}

// A kernel reaches its own context's device memory, and all pinned memory.
void connect(ptx::Launch& launch, const std::shared_ptr<Context>& context) {
  launch.is_cancelled = [context] { return context->error != CUDA_SUCCESS; };
  launch.find_memory = [context](std::uint64_t address) {
    const std::lock_guard lock(driver().mutex);
    auto region = driver().memory.find(address);
    return region && (region->is_host() || region->context == context) ? region : nullptr;
  };
}

void execute(const ptx::Launch& launch) {
  try {
    ptx::run(launch);
  } catch (const ptx::Fault& fault) {
    say(text("the CPU device stopped kernel ", launch.kernel->name, ": ", fault.message));
    throw Failure{fault.code};
  }
}

}  // namespace

CUresult cuLaunchKernel(CUfunction handle, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream_handle, void** parameters, void** extra) {
  return api([&](Call& call) {
    const auto stream = call.stream(stream_handle);
    const auto kernel = call.driver.kernels.at(handle);
    require(kernel->context == stream->context, CUDA_ERROR_INVALID_HANDLE);
    const ptx::Function& function = *kernel->function;

    ptx::Launch launch;
    launch.program = kernel->module->program;
    launch.kernel = &function;
    launch.grid = {grid_x, grid_y, grid_z};
    launch.block = {block_x, block_y, block_z};
    launch.dynamic_shared_bytes = shared_bytes;
    for (std::size_t axis = 0; axis < launch.grid.size(); ++axis) {
      require(launch.grid[axis] != 0 && launch.grid[axis] <= static_cast<unsigned>(kMaxGrid[axis]));
    }
    check_block(function, launch.block);
    require(shared_bytes <= static_cast<unsigned>(kernel->max_dynamic_shared_bytes));
    launch.parameters = gather_parameters(function, parameters, extra);
    if (!function.refusal.empty()) {
      call.unlocked([&] {
        say_once(text("the CPU device cannot run kernel ", function.name, ", which uses ",
                      function.refusal, "; run it on a server with a GPU"));
      });
      throw Failure{CUDA_ERROR_NOT_SUPPORTED};
    }
    connect(launch, stream->context);
    call.submit(stream, {[launch = std::move(launch)] { execute(launch); }});
  });
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction handle) {
  return api(
      [&](Call& call) { out(value) = attribute_of(*call.driver.kernels.at(handle), attribute); });
}

CUresult cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value) {
  return api([&](Call& call) {
    const auto kernel = call.driver.kernels.at(handle);
    if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) {
      require(value >= 0 && value + kernel->function->static_shared_bytes <= kSharedBytesOptIn);
      kernel->max_dynamic_shared_bytes = value;
    } else {
      require(attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT && value >= -1 &&
              value <= 100);
      kernel->shared_carveout = value;
    }
  });
}

// These two state preferences, which a driver is free to ignore.
CUresult cuFuncSetCacheConfig(CUfunction handle, CUfunc_cache config) {
  return api([&](Call& call) {
    call.driver.kernels.at(handle);
    require(static_cast<unsigned>(config) <= CU_FUNC_CACHE_PREFER_EQUAL);
  });
}

CUresult cuFuncSetSharedMemConfig(CUfunction handle, CUsharedconfig config) {
  return api([&](Call& call) {
    call.driver.kernels.at(handle);
    require(static_cast<unsigned>(config) <= CU_SHARED_MEM_CONFIG_EIGHT_BYTE_BANK_SIZE);
  });
}

// Only cuLaunch and cuLaunchGrid would read the shape, and they are refused.
CUresult cuFuncSetBlockShape(CUfunction handle, int x, int y, int z) {
  return api([&](Call& call) {
    check_block(*call.driver.kernels.at(handle)->function,
                {static_cast<unsigned>(x), static_cast<unsigned>(y), static_cast<unsigned>(z)});
  });
}

CUresult cuFuncGetParamInfo(CUfunction handle, std::size_t index, std::size_t* offset,
                            std::size_t* size) {
  return api([&](Call& call) {
    const auto& slots = call.driver.kernels.at(handle)->function->signature.parameters;
    require(index < slots.size());
    out(offset) = slots[index].offset;
    if (size != nullptr) *size = slots[index].size;
  });
}

CUresult cuFuncGetName(const char** name, CUfunction handle) {
  return api(
      [&](Call& call) { out(name) = call.driver.kernels.at(handle)->function->name.c_str(); });
}

CUresult cuFuncGetModule(CUmodule* module, CUfunction handle) {
  return api([&](Call& call) {
    out(module) = reinterpret_cast<CUmodule>(call.driver.kernels.at(handle)->module);
  });
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, CUfunction handle,
                                                              int threads, std::size_t shared_bytes,
                                                              unsigned flags) {
  return api([&](Call& call) {
    const auto kernel = call.driver.kernels.at(handle);
    require(threads > 0 && flags <= CU_OCCUPANCY_DISABLE_CACHING_OVERRIDE);
    out(blocks) = 0;
    if (static_cast<unsigned>(threads) > kernel->function->max_threads ||
        shared_bytes > static_cast<unsigned>(kernel->max_dynamic_shared_bytes)) {
      return;
    }
    const std::size_t shared =
        shared_bytes + kernel->function->static_shared_bytes + kReservedSharedBytes;
    *blocks = static_cast<int>(
        std::min<std::size_t>({kProcessorBlocks, kProcessorSharedBytes / ptx::round_up(shared, 128),
                               kProcessorThreads / ptx::round_up(threads, ptx::kWarpSize)}));
  });
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction handle, int threads,
                                                     std::size_t shared_bytes) {
  return cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, handle, threads, shared_bytes,
                                                              CU_OCCUPANCY_DEFAULT);
}
