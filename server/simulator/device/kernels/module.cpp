#include "server/simulator/device/kernels/module.hpp"

#include <cstdio>

#include "proto/api/driver/image.hpp"
#include "proto/base/text.hpp"
#include "server/simulator/device/quirks.hpp"

namespace rgpu::cpu {
namespace {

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

}  // namespace

ptx::Program translate(std::string_view source, const ptx::Allocator& allocate) try {
  ptx::Program program = ptx::parse(source, allocate);
  check_limits(program);
  return program;
} catch (const ptx::NewerVersion& version) {
  throw LoadError{CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
                  text("its PTX has version ", version.found, ", and the newest known is ",
                       version.newest, "; compile it with an older toolkit")};
} catch (const ptx::SyntaxError& error) {
  throw LoadError{source.find(".version") == std::string::npos ? CUDA_ERROR_INVALID_IMAGE
                                                               : CUDA_ERROR_INVALID_PTX,
                  text("line ", error.line, ": ", error.message)};
}

ptx::Program outline(std::string_view source) {
  return translate(source, [](const ptx::Variable& variable) {
    return ptx::Storage{0, variable.size, nullptr};
  });
}

std::shared_ptr<Module> add_module(Call& call, const std::shared_ptr<Context>& context,
                                   std::string_view source, const ptx::Variables& shared) {
  auto module = std::make_shared<Module>();
  module->context = home_of(context);
  auto allocate = [&](const ptx::Variable& variable) -> ptx::Storage {
    const auto found = variable.is_managed ? shared.find(variable.name) : shared.end();
    if (found != shared.end()) return found->second;
    const auto region = call.driver.memory.allocate(
        module->context, variable.is_managed ? Region::kManagedVariable : Region::kModuleVariable,
        variable.size);
    module->variables.push_back(region->address);
    return *region;
  };
  try {
    if (has(Quirk::kOverheads)) {
      module->variables.push_back(
          call.driver.memory.allocate(module->context, Region::kModuleVariable, kModuleBytes)
              ->address);
    }
    module->program = std::make_shared<ptx::Program>(translate(source, allocate));
  } catch (...) {
    remove_module(call, *module);
    throw;
  }
  for (const ptx::Function& function : module->program->functions) {
    if (!function.is_kernel || function.code.empty() || module->kernels.contains(function.name)) {
      continue;
    }
    module->kernels[function.name] = call.driver.kernels.add(
        std::make_shared<Kernel>(Kernel{module->context, module.get(), &function}));
  }
  call.driver.modules.add(module);
  return module;
}

void remove_module(Call& call, Module& module) {
  for (const auto& [name, kernel] : module.kernels) call.driver.kernels.remove(kernel);
  for (const CUdeviceptr variable : module.variables) call.driver.memory.release(variable);
  call.driver.modules.remove(reinterpret_cast<CUmodule>(&module));
}

void find_variable(const ptx::Variables& variables, const char* name, CUdeviceptr* address,
                   std::size_t* size) {
  require(name != nullptr && (address != nullptr || size != nullptr));
  const auto found = variables.find(name);
  require(found != variables.end(), CUDA_ERROR_NOT_FOUND);
  if (address != nullptr) *address = found->second.address;
  if (size != nullptr) *size = found->second.size;
}

std::span<const std::byte> image_at(const void* image) {
  require(image != nullptr);
  const auto bytes = image_bytes(image);
  if (!bytes) throw Failure{CUDA_ERROR_INVALID_IMAGE};
  return *bytes;
}

std::vector<std::byte> read_file(const char* path) {
  require(path != nullptr);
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

}  // namespace rgpu::cpu
