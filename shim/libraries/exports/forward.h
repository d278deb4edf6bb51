/* What the generated exports call. */
#pragma once

#include <stdint.h>
#include <string.h>

/* Returns `fallback` if the process does not have rgpu's libcuda. */
uint64_t rgpu_forward(unsigned function, const uint64_t* words, uint64_t fallback);

static inline uint64_t bits_of_float(float value) {
  uint32_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

static inline uint64_t bits_of_double(double value) {
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}
