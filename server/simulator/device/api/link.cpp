// The linker. Its output is the PTX of its inputs, one after another, which the parser joins.
#include <algorithm>

#include "proto/api/driver/image.hpp"
#include "proto/base/text.hpp"
#include "server/simulator/device/kernels/module.hpp"

using namespace rgpu;
using namespace rgpu::cpu;

namespace {

using Names = std::set<std::string>;

struct Unit {
  std::string source;
  Names exports;
  Names imports;
  bool is_wanted = false;  // an archive's member is not, until it defines what another lacks
};

struct Linker {
  std::mutex mutex;  // taken without the driver's
  JitOptions options;
  std::vector<Unit> units;
  std::deque<std::string> outputs;  // each is valid until the linker is destroyed
};

// Guarded by the driver's mutex, and like the driver never destroyed.
Handles<CUlinkState, Linker>& linkers() {
  static auto* const instance = new Handles<CUlinkState, Linker>;
  return *instance;
}

std::vector<std::string> sources_in(CUjitInputType type, std::span<const std::byte> input) {
  if (type == CU_JIT_INPUT_OBJECT) return extract_from_object(input);
  if (type == CU_JIT_INPUT_LIBRARY) return extract_from_archive(input);
  if (type == CU_JIT_INPUT_NVVM) {
    throw LoadError{CUDA_ERROR_NOT_SUPPORTED, "it is NVVM IR; compile it to PTX first"};
  }
  const ImageKind kind = input.size() < 4 ? ImageKind::kText : image_kind(input.data());
  if (type == CU_JIT_INPUT_FATBINARY && kind == ImageKind::kFatbinWrapper) {
    return {extract_ptx(image_at(input.data()))};
  }
  constexpr std::array kKinds{ImageKind::kElf, ImageKind::kText, ImageKind::kFatbin};
  // What this linker calls a cubin is text.
  if (kind != kKinds[type] && !(type == CU_JIT_INPUT_CUBIN && kind == ImageKind::kText)) {
    throw LoadError{CUDA_ERROR_INVALID_IMAGE, "it is not of the stated type"};
  }
  return {extract_ptx(input)};
}

void add(Linker& linker, CUjitInputType type, std::span<const std::byte> input,
         const char* name) try {
  std::vector<Unit> units;
  for (std::string& source : sources_in(type, input)) {
    ptx::Program program = outline(source);
    units.push_back({std::move(source), std::move(program.exports), std::move(program.imports),
                     type != CU_JIT_INPUT_LIBRARY});
  }
  std::move(units.begin(), units.end(), std::back_inserter(linker.units));
} catch (LoadError& error) {
  if (name != nullptr) error.message = text(name, ": ", error.message);
  throw;
}

std::string join(std::vector<Unit> units) {
  std::string joined;
  Names defined;
  Names needed;
  auto is_lacking = [&](const auto& name) {
    return needed.contains(name) && !defined.contains(name);
  };
  for (;;) {
    auto next =
        std::find_if(units.begin(), units.end(), [](const Unit& unit) { return unit.is_wanted; });
    if (next == units.end()) {
      next = std::find_if(units.begin(), units.end(), [&](const Unit& unit) {
        return std::any_of(unit.exports.begin(), unit.exports.end(), is_lacking);
      });
    }
    if (next == units.end()) return joined;
    joined += next->source + "\n";
    defined.merge(next->exports);
    needed.merge(next->imports);
    units.erase(next);
  }
}

// NVIDIA's driver supplies these to the device runtime. A kernel that needs one is refused by name.
bool is_left_to_driver(std::string_view name) { return name.starts_with("__cuda_syscall"); }

std::string& complete(Linker& linker) {
  std::string output = join(linker.units);
  if (output.empty()) throw LoadError{CUDA_ERROR_INVALID_IMAGE, "nothing was given to link"};
  std::string errors;
  for (const std::string& name : outline(output).undefined) {
    if (is_left_to_driver(name)) continue;
    errors += text(errors.empty() ? "" : "\n", "Undefined reference to '", name,
                   "'; add the input that defines it");
  }
  if (!errors.empty()) throw LoadError{CUDA_ERROR_INVALID_SOURCE, errors};
  linker.options.report_success(text("linked ", output.size(), " bytes of PTX for the CPU device"));
  return linker.outputs.emplace_back(std::move(output));
}

template <class Work>
CUresult linker_api(CUlinkState handle, Work work) {
  return api([&](Call& call) {
    const auto linker = linkers().at(handle);
    call.unlocked([&] {
      const std::lock_guard lock(linker->mutex);
      try {
        work(*linker);
      } catch (const LoadError& error) {
        linker->options.report_failure(error);
      }
    });
  });
}

// The options of one input only steer its compilation.
void check_input(CUjitInputType type, unsigned count, CUjit_option* names, void** values) {
  require(static_cast<unsigned>(type) < CU_JIT_NUM_INPUT_TYPES);
  const JitOptions checked(count, names, values);
}

}  // namespace

CUresult cuLinkCreate_v2(unsigned count, CUjit_option* names, void** values, CUlinkState* handle) {
  return api([&](Call& call) {
    call.context();
    require(handle != nullptr);
    const auto linker = std::make_shared<Linker>();
    linker->options = {count, names, values};
    *handle = linkers().add(linker);
  });
}

CUresult cuLinkAddData_v2(CUlinkState handle, CUjitInputType type, void* data, std::size_t size,
                          const char* name, unsigned count, CUjit_option* names, void** values) {
  return linker_api(handle, [&](Linker& linker) {
    check_input(type, count, names, values);
    require(data != nullptr && size != 0);
    add(linker, type, {static_cast<const std::byte*>(data), size}, name);
  });
}

CUresult cuLinkAddFile_v2(CUlinkState handle, CUjitInputType type, const char* path, unsigned count,
                          CUjit_option* names, void** values) {
  return linker_api(handle, [&](Linker& linker) {
    check_input(type, count, names, values);
    add(linker, type, read_file(path), path);
  });
}

CUresult cuLinkComplete(CUlinkState handle, void** image, std::size_t* size) {
  return linker_api(handle, [&](Linker& linker) {
    require(image != nullptr);
    std::string& output = complete(linker);
    *image = output.data();
    if (size != nullptr) *size = output.size() + 1;
  });
}

CUresult cuLinkDestroy(CUlinkState handle) {
  return api([&](Call&) {
    linkers().at(handle);
    linkers().remove(handle);
  });
}
