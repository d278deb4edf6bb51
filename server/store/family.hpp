// Libraries that are released together, and how their release is told from names.
#pragma once

#include <algorithm>
#include <array>
#include <filesystem>
#include <optional>
#include <set>
#include <string>

#include "proto/api/release.hpp"

namespace rgpu::libraries {

namespace fs = std::filesystem;

struct Family {
  std::string_view name;     // also its folder in the store
  std::string_view main;     // the library without which there is no release
  std::string_view members;  // its libraries, with spaces between; * stands for any ending
  bool has_tables = false;
  bool has_builds = false;            // whether one release is built for several versions of CUDA
  std::string_view other_main = {};   // a library that makes a release without `main`
  std::string_view packages = {};     // where its wheels install it, if not under nvidia/
  std::string_view component = name;  // otherwise they are nvidia_COMPONENT, in nvidia/COMPONENT

  bool is_main(std::string_view stem) const { return stem == main || stem == other_main; }
};

inline constexpr Family kTensorRt{.name = "tensorrt",
                                  .main = "libnvinfer",
                                  .members = "libnvinfer* libnvonnxparser*",
                                  .has_tables = true,
                                  .has_builds = true,
                                  .other_main = "libnvinfer_lean",
                                  .packages = "tensorrt_libs tensorrt_lean_libs"};
inline constexpr Family kTensorRtRtx{.name = "tensorrt-rtx",
                                     .main = "libtensorrt_rtx",
                                     .members = "libtensorrt_rtx* libtensorrt_onnxparser_rtx*",
                                     .has_tables = true,
                                     .has_builds = true,
                                     .packages = "tensorrt_rtx_libs"};
inline constexpr Family kCublas{"cublas", "libcublas", "libcublas libcublasLt"};
inline constexpr Family kCudnn{
    .name = "cudnn", .main = "libcudnn", .members = "libcudnn libcudnn_*", .has_builds = true};
inline constexpr std::string_view kNvrtcBuiltins = "libnvrtc-builtins";
inline constexpr Family kNvrtc{.name = "nvrtc",
                               .main = "libnvrtc",
                               .members = "libnvrtc libnvrtc-builtins",
                               .component = "cuda_nvrtc"};
inline constexpr std::array kFamilies{
    kTensorRt,
    kTensorRtRtx,
    kCublas,
    kCudnn,
    Family{"cufft", "libcufft", "libcufft"},
    Family{"curand", "libcurand", "libcurand"},
    Family{"cusolver", "libcusolver", "libcusolver"},
    Family{"cusparse", "libcusparse", "libcusparse"},
    Family{"nvjitlink", "libnvJitLink", "libnvJitLink"},  // which cuSPARSE and cuSOLVER need
    kNvrtc,  // with which cuDNN, cuBLASLt and TensorRT compile kernels
};

// It must be one of them.
inline const Family& family_named(std::string_view name) {
  return *std::ranges::find(kFamilies, name, &Family::name);
}

// What a name such as libnvinfer.so.10 or libnvinfer.so.10.8.0 says.
struct LibraryName {
  const Family* family = nullptr;
  std::string stem;
  int major = 0;
  std::optional<Version> version;

  static std::optional<LibraryName> parse(std::string_view name);
  bool is_main() const { return family->is_main(stem); }

  // The name by which other libraries ask for that release of it.
  std::string soname(const Version& release) const;

  // What version_of_package() looks for, if a wheel has the library in a folder of this name.
  std::string package(std::string_view folder) const;
};

// `real` is the library's file, with links resolved.
std::optional<Version> version_of_file(const LibraryName& library, const fs::path& real);

// By its package's name. 0 if that does not tell, or if the family has one build of each release.
int cuda_of_file(const LibraryName& library, const fs::path& real);

// The strings in a file that begin with `start`, without it. A library has among its strings the
// names of those that it opens by itself.
std::set<std::string> strings_in(const fs::path& file, std::string_view start);

// The major version of CUDA whose libraries the first of these files to name any names; else 0.
int cuda_named_in(const std::vector<fs::path>& files);

}  // namespace rgpu::libraries
