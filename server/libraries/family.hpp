// Libraries that are released together, and how their release is told from names.
#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string>

#include "proto/release.hpp"

namespace rgpu::libraries {

namespace fs = std::filesystem;

struct Family {
  std::string_view name;     // also its folder in the store, and how its wheels' names begin
  std::string_view main;     // the library without which there is no release
  std::string_view members;  // its libraries, with spaces between; * stands for any ending
  bool has_tables = false;
  std::string_view other_main = {};  // a library that makes a release without `main`
  std::string_view packages = {};    // where its wheels install it, if not under nvidia/

  bool is_main(std::string_view stem) const { return stem == main || stem == other_main; }
};

inline constexpr Family kTensorRt{.name = "tensorrt",
                                  .main = "libnvinfer",
                                  .members = "libnvinfer* libnvonnxparser*",
                                  .has_tables = true,
                                  .other_main = "libnvinfer_lean",
                                  .packages = "tensorrt_libs tensorrt_lean_libs"};
inline constexpr Family kTensorRtRtx{.name = "tensorrt-rtx",
                                     .main = "libtensorrt_rtx",
                                     .members = "libtensorrt_rtx* libtensorrt_onnxparser_rtx*",
                                     .has_tables = true,
                                     .packages = "tensorrt_rtx_libs"};
inline constexpr std::array kFamilies{
    kTensorRt,
    kTensorRtRtx,
    Family{"cublas", "libcublas", "libcublas libcublasLt"},
    Family{"cudnn", "libcudnn", "libcudnn libcudnn_*"},
    Family{"cufft", "libcufft", "libcufft"},
    Family{"curand", "libcurand", "libcurand"},
    Family{"cusolver", "libcusolver", "libcusolver"},
    Family{"cusparse", "libcusparse", "libcusparse"},
    Family{"nvjitlink", "libnvJitLink", "libnvJitLink"},  // which cuSPARSE and cuSOLVER need
};

// What a name such as libnvinfer.so.10 or libnvinfer.so.10.8.0 says.
struct LibraryName {
  const Family* family = nullptr;
  std::string stem;
  int major = 0;
  std::optional<Version> version;

  static std::optional<LibraryName> parse(std::string_view name);
  bool is_main() const { return family->is_main(stem); }

  // What version_of_package() looks for, if a wheel has the library in a folder of this name.
  std::string package(std::string_view folder) const;
};

// `real` is the library's file, with links resolved.
std::optional<Version> version_of_file(const LibraryName& library, const fs::path& real);

}  // namespace rgpu::libraries
