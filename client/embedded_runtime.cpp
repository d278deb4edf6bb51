#include "client/embedded_runtime.hpp"

#include <algorithm>
#include <array>

#include "proto/base/settings.hpp"

namespace rgpu::client {
namespace {

struct Remedy {
  std::string_view part_of_path;
  std::string_view words;
};

constexpr std::array kKnownFiles{
    Remedy{"/trtexec", "Use Polygraphy instead: polygraphy run MODEL.onnx --trt"},
    Remedy{
        "/libnvinfer",
        "rgpu runs TensorRT 10 and 11 on the server, full or lean, but not the dispatch runtime. "
        "Use one of those, without --no-audit, or a TensorRT for CUDA 11.1 or older"},
    Remedy{"/libtensorrt_rtx",
           "rgpu runs TensorRT-RTX 1 on the server. Use that, without --no-audit"},
    Remedy{"/cuda/bindings/",
           "rgpu replaces it in cuda-bindings 12.9 to 13.5, if rgpu's folder stays first on "
           "PYTHONPATH and Python starts without -E, -I or -S. Otherwise use an older release (pip "
           "install 'cuda-python<12.9'), or only its driver module"},
    Remedy{"/cupy_backends/", "Use CuPy 14.3 or later"},
    Remedy{"/cupy/",
           "CuPy sorts with it, and draws a Generator's numbers. Sort with NumPy, and use "
           "cupy.random.RandomState"},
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

// NVIDIA's do nothing without a handle or an object, which they cannot make. cuda-python returns
// each status to its caller. XGBoost and CTranslate2 ask for devices, and then take the CPU.
constexpr std::array kHeedfulFiles{"/libcutensor",     "/libnvjpeg",      "/libnvinfer",
                                   "/libtensorrt_rtx", "/cuda/bindings/", "/libxgboost",
                                   "/libctranslate2"};

std::string_view name_in(std::string_view path) { return path.substr(path.rfind('/') + 1); }

}  // namespace

std::string_view remedy_for_unserved(std::string_view path) {
  for (const Remedy& library : kUnservedLibraries) {
    if (name_in(path).starts_with(library.part_of_path)) return library.words;
  }
  return {};
}

bool is_exempt(std::string_view path) {
  auto is_start = [&](const char* start) { return name_in(path).starts_with(start); };
  auto is_part = [&](std::string_view part) {
    part = trimmed(part);
    return !part.empty() && path.find(part) != path.npos;
  };
  return !remedy_for_unserved(path).empty() || std::ranges::any_of(kForwardedFiles, is_start) ||
         std::ranges::any_of(kHeedfulFiles, is_part) ||
         std::ranges::any_of(split(setting(kExemptVariable), ','), is_part);
}

std::string_view remedy_for_embedded(std::string_view path) {
  auto is_start = [&](const char* start) { return name_in(path).starts_with(start); };
  if (const std::string_view remedy = remedy_for_unserved(path); !remedy.empty()) return remedy;
  if (std::any_of(kForwardedFiles.begin(), kForwardedFiles.end(), is_start)) {
    return "rgpu runs the main libraries of CUDA 12 and 13, and libcudnn.so.9, on the server. Use "
           "those, without --no-audit, or a release for CUDA 11.1 or older";
  }
  if (std::any_of(kOtherFiles.begin(), kOtherFiles.end(), is_start)) {
    return "rgpu does not run this part of NVIDIA's toolkit on the server yet. Use its release "
           "for CUDA 11.1 or older";
  }
  for (const Remedy& known : kKnownFiles) {
    if (path.find(known.part_of_path) != path.npos) return known.words;
  }
  return "Build it with `nvcc -cudart shared` (in CMake, CMAKE_CUDA_RUNTIME_LIBRARY=Shared), with "
         "CUDA 12 or 13";
}

}  // namespace rgpu::client
