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
};

inline constexpr Family kTensorRt{"tensorrt", "libnvinfer", "libnvinfer* libnvonnxparser*", true};
inline constexpr std::array kFamilies{
    kTensorRt,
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
  bool is_main() const { return stem == family->main; }

  // What version_of_package() looks for, if a wheel has the library in a folder of this name.
  std::string package(std::string_view folder) const;
};

// `real` is the library's file, with links resolved.
std::optional<Version> version_of_file(const LibraryName& library, const fs::path& real);

}  // namespace rgpu::libraries
