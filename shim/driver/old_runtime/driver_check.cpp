#include "shim/driver/old_runtime/driver_check.hpp"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>
#include <unwind.h>

#include <algorithm>
#include <climits>

#include "proto/say.hpp"
#include "proto/text.hpp"

namespace rgpu::shim::old_runtime {
namespace {

constexpr const char* kWorkingVersions = "Use CUDA 12 or 13, or 11.1 or older";

struct Remedy {
  std::string_view part_of_path;
  std::string_view words;
};

constexpr std::array kKnownFiles{
    Remedy{"/trtexec", "Use Polygraphy instead: polygraphy run MODEL.onnx --trt"},
    Remedy{"/libnvinfer",
           "rgpu runs the full TensorRT 10 and 11 on the server, not the lean or dispatch runtime. "
           "Use one of those, without --no-audit, or a TensorRT for CUDA 11.1 or older"},
    Remedy{"/cuda/bindings/",
           "rgpu replaces it in cuda-bindings 12.9 to 13.5, if rgpu's folder stays first on "
           "PYTHONPATH and Python starts without -E, -I or -S. Otherwise use an older release (pip "
           "install 'cuda-python<12.9'), or only its driver module"},
    Remedy{"/cupy", "Use CuPy 12 (pip install 'cupy-cuda12x<13')"},
};

// NVIDIA's own files, which their users cannot rebuild, by the starts of their names. The first
// that matches counts.
constexpr std::array kUnservedLibraries{
    Remedy{"libnccl",
           "rgpu does not serve NCCL. Use gloo instead: in PyTorch, init_process_group(\"gloo\")"},
    Remedy{"libnvshmem", "rgpu does not serve NVSHMEM. Exchange data through gloo or MPI"},
    Remedy{"libcufile", "rgpu does not serve cuFile. Read into pinned memory, and copy from there"},
    Remedy{"libcudss", "rgpu does not serve cuDSS. Use cuSOLVER's dense solvers, or the CPU"},
    Remedy{"libcusparseLt", "rgpu does not serve cuSPARSELt. Use cuSPARSE, or dense matrices"},
    Remedy{"libcupti", "rgpu does not serve CUPTI. Time the GPU's work with events"}};
constexpr std::array kForwardedFiles{"libcublas", "libcudnn",    "libcufft",
                                     "libcurand", "libcusolver", "libcusparse"};
constexpr std::array kOtherFiles{"libcutensor", "libnpp", "libnvjpeg"};

const Remedy* unserved_library(std::string_view name) {
  for (const Remedy& library : kUnservedLibraries) {
    if (name.starts_with(library.part_of_path)) return &library;
  }
  return nullptr;
}

const link_map* file_at(const void* address) {
  Dl_info unused{};
  void* file = nullptr;
  return dladdr1(address, &unused, &file, RTLD_DL_LINKMAP) != 0 ? static_cast<link_map*>(file)
                                                                : nullptr;
}

// The nearest file up the stack that is not this one.
const link_map* calling_file() {
  const link_map* found = nullptr;
  auto look = [](_Unwind_Context* frame, void* result) {
    const link_map* file = file_at(reinterpret_cast<void*>(_Unwind_GetIP(frame)));
    if (file == file_at(kWorkingVersions)) return _URC_NO_REASON;
    *static_cast<const link_map**>(result) = file;
    return _URC_END_OF_STACK;
  };
  _Unwind_Backtrace(look, &found);
  return found;
}

std::string path_of(const link_map* file) {
  if (file == nullptr) return "this program";
  if (*file->l_name != '\0') return file->l_name;
  std::array<char, PATH_MAX> path{};
  return readlink("/proc/self/exe", path.data(), path.size() - 1) > 0 ? path.data()
                                                                      : "this program";
}

// A shared runtime's symbols have its soname as their version, under whatever name it is kept.
bool is_shared_runtime(const link_map* file, const char* soname) {
  if (file == nullptr || *file->l_name == '\0') return false;
  void* library = dlopen(file->l_name, RTLD_LAZY | RTLD_NOLOAD);
  auto has = [&](const char* version) {
    return library != nullptr && file_at(dlvsym(library, "cudaMalloc", version)) == file;
  };
  const bool is_one = has(soname) && !has("none");  // a symbol without a version matches any
  if (library != nullptr) dlclose(library);
  dlerror();  // the program must not find ours
  return is_one;
}

std::string remedy_for_embedded(std::string_view path, std::string_view name) {
  auto is_start = [&](const char* start) { return name.starts_with(start); };
  if (const Remedy* library = unserved_library(name)) return std::string(library->words);
  if (std::any_of(kForwardedFiles.begin(), kForwardedFiles.end(), is_start)) {
    return "rgpu runs the main libraries of CUDA 12 and 13, and libcudnn.so.9, on the server. Use "
           "those, without --no-audit, or a release for CUDA 11.1 or older";
  }
  if (std::any_of(kOtherFiles.begin(), kOtherFiles.end(), is_start)) {
    return "rgpu does not run this part of NVIDIA's toolkit on the server yet. Use its release "
           "for CUDA 11.1 or older";
  }
  for (const Remedy& known : kKnownFiles) {
    if (path.find(known.part_of_path) != path.npos) return std::string(known.words);
  }
  return "Build it with `nvcc -cudart shared` (in CMake, CMAKE_CUDA_RUNTIME_LIBRARY=Shared), with "
         "CUDA 12 or 13";
}

std::string explanation(const link_map* file) {
  constexpr const char* kCause = ", which runs only on NVIDIA's own driver";
  const std::string path = path_of(file);
  const std::string_view name = std::string_view(path).substr(path.rfind('/') + 1);
  if (is_shared_runtime(file, "libcudart.so.11.0")) {
    return text(path, " is NVIDIA's CUDA runtime of a release from 11.2 to 11.8", kCause,
                ", and rgpu does not replace those yet. ", kWorkingVersions);
  }
  if (is_shared_runtime(file, "libcudart.so.12") || is_shared_runtime(file, "libcudart.so.13")) {
    return text(path, " is NVIDIA's CUDA runtime", kCause, ", and was loaded in place of rgpu's. ",
                "Use `rgpu run` without --no-audit, and keep LD_AUDIT in the environment");
  }
  if (name.starts_with("libcudart")) {
    return text(path, " is NVIDIA's CUDA runtime", kCause,
                ", and rgpu does not replace this release yet. ", kWorkingVersions);
  }
  return text(path, " has NVIDIA's CUDA runtime (11.2 or later) linked in statically", kCause, ". ",
              remedy_for_embedded(path, name));
}

}  // namespace

// The id is normally a constant in the runtime's own file, even if an interposer makes the call.
void explain_driver_check(const void* id) {
  const link_map* file = file_at(id);
  say_once(explanation(file != nullptr ? file : calling_file()));
}

void explain_unknown_table(const void* id) {
  const link_map* file = file_at(id);
  const std::string path = path_of(file != nullptr ? file : calling_file());
  if (const Remedy* library =
          unserved_library(std::string_view(path).substr(path.rfind('/') + 1))) {
    say_once(text(path, " needs private parts of NVIDIA's own driver. ", library->words));
  }
}

}  // namespace rgpu::shim::old_runtime
