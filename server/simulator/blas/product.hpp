// The one operation of the CPU device's cuBLAS: D = activation(alpha A B + beta C + bias), for each
// of a batch. Vectors are matrices of one column.
#pragma once

#include <library_types.h>

#include <array>

#include "server/simulator/device/kernels/native.hpp"

namespace rgpu::blas {

// Steps are in elements, and may be negative or 0.
struct Matrix {
  std::uint64_t address = 0;
  cudaDataType type = CUDA_R_32F;
  std::int64_t row_step = 1;
  std::int64_t column_step = 0;
  std::int64_t batch_step = 0;
  bool is_conjugate = false;
  bool is_list = false;  // `address` leads to the address of each
};

struct Scalar {
  std::uint64_t address = 0;  // if it is on the device
  std::array<std::byte, 16> value{};
};

enum class Activation { kNone, kRelu, kGelu };

struct Product {
  std::int64_t m = 0, n = 0, k = 0, batch = 1;
  Matrix a{}, b{}, c{}, d{}, bias{};
  cudaDataType scale = CUDA_R_32F;  // of alpha and beta
  Scalar alpha{}, beta{};
  Activation activation = Activation::kNone;
};

bool is_supported(cudaDataType type);

// False, with the reason said, if OpenBLAS cannot be loaded.
bool load_openblas();

// Its parameters are a Product.
CUresult multiply(cpu::NativeLaunch& launch) noexcept;

}  // namespace rgpu::blas
