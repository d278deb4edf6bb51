// Loading modules, and finding what they define.
#include <algorithm>
#include <cstdio>
#include <cstring>

#include "proto/image.hpp"
#include "proto/say.hpp"
#include "proto/text.hpp"
#include "server/cpu_device/call.hpp"
#include "server/cpu_device/extract.hpp"

using namespace rgpu;
using namespace rgpu::cpu;

namespace {

using Image = std::span<const std::byte>;

// The options of a load. Those that steer a compiler mean nothing to an interpreter.
struct JitOptions {
  std::span<CUjit_option> names;
  void** values = nullptr;

  void** find(CUjit_option name) const {
    const auto found = std::find(names.begin(), names.end(), name);
    return found == names.end() ? nullptr : values + (found - names.begin());
  }

  void write_log(CUjit_option buffer_name, CUjit_option size_name, std::string_view log) const {
    void** buffer = find(buffer_name);
    void** size = find(size_name);
    if (size == nullptr) return;
    const auto capacity = static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(*size));
    std::size_t length = 0;
    if (buffer != nullptr && *buffer != nullptr && capacity != 0) {
      length = log.copy(static_cast<char*>(*buffer), capacity - 1);
      static_cast<char*>(*buffer)[length] = '\0';
    }
    *size = reinterpret_cast<void*>(length);
  }

  void report(std::string_view info, std::string_view error, float milliseconds) const {
    write_log(CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, info);
    write_log(CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, error);
    if (void** time = find(CU_JIT_WALL_TIME)) std::memcpy(time, &milliseconds, sizeof milliseconds);
  }
};

// Runs without the lock, which it takes for each variable.
ptx::Program translate(Image image, const std::shared_ptr<Context>& context,
                       std::vector<std::shared_ptr<Region>>& variables) {
  const std::string source = extract_ptx(image);
  try {
    return ptx::parse(source, [&](std::size_t size) -> ptx::Storage {
      const std::lock_guard lock(driver().mutex);
      return *variables.emplace_back(
          driver().memory.allocate(context, Region::kModuleVariable, size));
    });
  } catch (const ptx::SyntaxError& error) {
    throw LoadError{source.find(".version") == std::string::npos ? CUDA_ERROR_INVALID_IMAGE
                                                                 : CUDA_ERROR_INVALID_PTX,
                    text("line ", error.line, ": ", error.message)};
  }
}

void check_limits(const ptx::Program& program) {
  auto check = [](std::size_t used, std::size_t limit, std::string_view user, const char* space) {
    if (used <= limit) return;
    throw LoadError{CUDA_ERROR_INVALID_PTX, text(user, " declares ", used, " bytes of ", space,
                                                 " memory, and the limit is ", limit)};
  };
  check(program.constant_bytes, kConstantBytes, "the module", "constant");
  for (const ptx::Function& function : program.functions) {
    check(function.static_shared_bytes, kSharedBytes, function.name, "shared");
  }
}

std::shared_ptr<Module> build_module(Call& call, Image image) {
  auto module = std::make_shared<Module>();
  const auto context = module->context = call.context();
  const std::uint64_t context_id = context->id;
  call.synchronize(*context);
  std::vector<std::shared_ptr<Region>> variables;
  try {
    module->program = std::make_shared<ptx::Program>(
        call.unlocked([&] { return translate(image, context, variables); }));
    check_limits(*module->program);
    require(context->id == context_id, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  } catch (...) {
    for (const auto& variable : variables) {
      Memory& memory = call.driver.memory;
      if (memory.find(variable->address) == variable) memory.release(variable->address);
    }
    throw;
  }
  for (const auto& variable : variables) module->variables.push_back(variable->address);
  for (const ptx::Function& function : module->program->functions) {
    if (!function.is_kernel || function.code.empty()) continue;
    const int spare_shared = kSharedBytes - static_cast<int>(function.static_shared_bytes);
    module->kernels[function.name] = call.driver.kernels.add(
        std::make_shared<Kernel>(Kernel{context, module.get(), &function, spare_shared}));
  }
  return module;
}

CUmodule load(Call& call, Image image, const JitOptions& options = {}) {
  const auto start = std::chrono::steady_clock::now();
  auto elapsed = [start] {
    return std::chrono::duration<float, std::milli>(std::chrono::steady_clock::now() - start)
        .count();
  };
  try {
    const auto module = build_module(call, image);
    void** verbose = options.find(CU_JIT_LOG_VERBOSE);
    options.report(verbose != nullptr && *verbose != nullptr
                       ? text("kernels decoded for the CPU device: ", module->kernels.size())
                       : "",
                   "", elapsed());
    return call.driver.modules.add(module);
  } catch (const LoadError& error) {
    options.report("", error.message, elapsed());
    if (error.code == CUDA_ERROR_NO_BINARY_FOR_GPU ||
        options.find(CU_JIT_ERROR_LOG_BUFFER) == nullptr) {
      call.unlocked(
          [&] { say_once(text("the CPU device cannot load a module: ", error.message)); });
    }
    throw Failure{error.code};
  }
}

std::vector<std::byte> read_file(const char* path) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path, "rbe"), std::fclose);
  require(file != nullptr, CUDA_ERROR_FILE_NOT_FOUND);
  std::vector<std::byte> bytes;
  std::array<std::byte, 4096> chunk{};
  while (const std::size_t count = std::fread(chunk.data(), 1, chunk.size(), file.get())) {
    require(bytes.size() + count <= kMaxImageBytes, CUDA_ERROR_INVALID_IMAGE);
    bytes.insert(bytes.end(), chunk.begin(), chunk.begin() + count);
  }
  return bytes;
}

std::shared_ptr<Module> module_of(Call& call, CUmodule handle) {
  auto module = call.driver.modules.at(handle);
  require_no_fault(*module->context);
  return module;
}

}  // namespace

CUresult cuModuleLoadDataEx(CUmodule* handle, const void* image, unsigned count,
                            CUjit_option* names, void** values) {
  return api([&](Call& call) {
    call.context();
    require(handle != nullptr && image != nullptr &&
            (count == 0 || (names != nullptr && values != nullptr)));
    const JitOptions options{{names, count}, values};
    for (const unsigned name : options.names) require(name < CU_JIT_NUM_OPTIONS);
    const auto bytes = image_bytes(image);
    if (!bytes) throw Failure{CUDA_ERROR_INVALID_IMAGE};
    *handle = load(call, *bytes, options);
  });
}

CUresult cuModuleLoadData(CUmodule* handle, const void* image) {
  return cuModuleLoadDataEx(handle, image, 0, nullptr, nullptr);
}

CUresult cuModuleLoadFatBinary(CUmodule* handle, const void* image) {
  return cuModuleLoadData(handle, image);
}

CUresult cuModuleLoad(CUmodule* handle, const char* path) {
  return api([&](Call& call) {
    call.context();
    require(handle != nullptr && path != nullptr);
    *handle = load(call, call.unlocked([path] { return read_file(path); }));
  });
}

CUresult cuModuleUnload(CUmodule handle) {
  return api([&](Call& call) {
    const auto module = module_of(call, handle);
    call.synchronize(*module->context);
    call.driver.modules.at(handle);  // another thread may have unloaded it during the wait
    for (const auto& [name, kernel] : module->kernels) call.driver.kernels.remove(kernel);
    for (const CUdeviceptr variable : module->variables) call.driver.memory.release(variable);
    call.driver.modules.remove(handle);
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule handle, const char* name) {
  return api([&](Call& call) {
    require(function != nullptr && name != nullptr);
    const auto module = module_of(call, handle);
    const auto found = module->kernels.find(name);
    require(found != module->kernels.end(), CUDA_ERROR_NOT_FOUND);
    *function = found->second;
  });
}

CUresult cuModuleGetGlobal_v2(CUdeviceptr* address, std::size_t* size, CUmodule handle,
                              const char* name) {
  return api([&](Call& call) {
    require(name != nullptr && (address != nullptr || size != nullptr));
    const auto program = module_of(call, handle)->program;
    const auto found = program->variables.find(name);
    require(found != program->variables.end(), CUDA_ERROR_NOT_FOUND);
    if (address != nullptr) *address = found->second.address;
    if (size != nullptr) *size = found->second.size;
  });
}

CUresult cuModuleGetLoadingMode(CUmoduleLoadingMode* mode) {
  return api([&](Call&) { out(mode) = CU_MODULE_EAGER_LOADING; });
}

CUresult cuModuleGetFunctionCount(unsigned* count, CUmodule handle) {
  return api([&](Call& call) { out(count) = module_of(call, handle)->kernels.size(); });
}

CUresult cuModuleEnumerateFunctions(CUfunction* functions, unsigned capacity, CUmodule handle) {
  return api([&](Call& call) {
    const auto module = module_of(call, handle);
    require(functions != nullptr);
    for (const auto& [name, kernel] : module->kernels) {
      if (capacity-- == 0) break;
      *functions++ = kernel;
    }
  });
}
