#include "proto/api/libraries/values.hpp"

#include <library_types.h>

namespace rgpu::lib {
namespace {

struct NumberType {
  cudaDataType real;
  cudaDataType complex;
  int bytes;
};

constexpr NumberType kNumberTypes[] = {
    {CUDA_R_32F, CUDA_C_32F, 4},   {CUDA_R_16F, CUDA_C_16F, 2}, {CUDA_R_64F, CUDA_C_64F, 8},
    {CUDA_R_16BF, CUDA_C_16BF, 2}, {CUDA_R_8I, CUDA_C_8I, 1},   {CUDA_R_8U, CUDA_C_8U, 1},
    {CUDA_R_16I, CUDA_C_16I, 2},   {CUDA_R_16U, CUDA_C_16U, 2}, {CUDA_R_32I, CUDA_C_32I, 4},
    {CUDA_R_32U, CUDA_C_32U, 4},   {CUDA_R_64I, CUDA_C_64I, 8}, {CUDA_R_64U, CUDA_C_64U, 8}};

const NumberType* find(std::int64_t type) {
  for (const NumberType& known : kNumberTypes) {
    if (type == known.real || type == known.complex) return &known;
  }
  return nullptr;
}

}  // namespace

std::int64_t Values::at(std::size_t parameter, std::int64_t index) const {
  const Bytes block = blocks[parameter];
  if (static_cast<std::size_t>(index) >= block.size() / sizeof(std::int32_t)) return 0;
  return Reader(block.subspan(index * sizeof(std::int32_t))).get<std::int32_t>();
}

std::int64_t Values::sum(std::size_t parameter, std::int64_t count) const {
  const auto there = static_cast<std::int64_t>(blocks[parameter].size() / sizeof(std::int32_t));
  std::int64_t total = 0;
  for (std::int64_t index = 0; index < least(count, there); ++index) total += at(parameter, index);
  return std::clamp(total, -kLargest, kLargest);
}

std::int64_t size_of(std::int64_t type) {
  const NumberType* known = find(type);
  return known != nullptr ? known->bytes * parts_of(type) : 1;
}

std::int64_t parts_of(std::int64_t type) {
  const NumberType* known = find(type);
  return known != nullptr && type == known->complex ? 2 : 1;
}

}  // namespace rgpu::lib
