#include "tests/tensorrt/plugin/anchor_sum.hpp"

#include <cmath>
#include <cstdint>

float sum_of(const Anchors* anchors, int count) {
  const volatile auto address = reinterpret_cast<std::uintptr_t>(anchors);
  float sum = address % alignof(Anchors) == 0 ? 0 : NAN;
  for (int index = 0; index < count; ++index) {
    for (const float value : anchors[index].values) sum += value;
  }
  return sum;
}
