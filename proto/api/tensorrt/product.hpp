// NVIDIA's products that have TensorRT's interface. They differ only in names.
#pragma once

#include <array>
#include <string_view>

namespace rgpu::trt {

struct Product {
  std::string_view title;
  std::string_view family;        // of the server's libraries
  std::string_view table_prefix;  // before MAJOR.MINOR.PATCH, in a table's name and release line
  std::string_view bindings;      // the Python extension module

  int first_major = 0;  // earlier releases are not replaced

  // The stems of its libraries. It may lack the last two.
  std::string_view main;
  std::string_view parser{};
  std::string_view plugins{};

  bool has_library(std::string_view stem) const {
    return stem == main || stem == parser || stem == plugins;
  }
};

// A product crosses the wire as its index. Each library also has a line in
// shim/tensorrt/exports/CMakeLists.txt and in shim/loader/audit/libraries.c.
inline constexpr std::array kProducts{
    Product{"TensorRT", "tensorrt", "", "tensorrt", 10, "libnvinfer", "libnvonnxparser",
            "libnvinfer_plugin"},
    Product{"lean TensorRT", "tensorrt", "", "tensorrt_lean", 10, "libnvinfer_lean"},
    Product{"TensorRT-RTX", "tensorrt-rtx", "rtx-", "tensorrt_rtx", 1, "libtensorrt_rtx",
            "libtensorrt_onnxparser_rtx"},
};

// Null if no product has this library.
inline const Product* product_with(std::string_view stem) {
  for (const Product& product : kProducts) {
    if (product.has_library(stem)) return &product;
  }
  return nullptr;
}

}  // namespace rgpu::trt
