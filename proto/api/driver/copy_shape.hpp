// One form for all of the driver's copies that have rows or arrays. It crosses the wire as it is.
#pragma once

#include "proto/api/driver/driver_api.hpp"

namespace rgpu {

struct CopyEnd {
  cuuint64_t type = 0;   // a CUmemorytype
  cuuint64_t place = 0;  // an address, or an array's handle
  cuuint64_t x = 0;      // in bytes
  cuuint64_t y = 0;
  cuuint64_t z = 0;
  cuuint64_t level = 0;
  cuuint64_t pitch = 0;   // 0 for rows without gaps
  cuuint64_t height = 0;  // of a slice; 0 for slices without gaps

  bool is_array() const { return type == CU_MEMORYTYPE_ARRAY; }
  CUarray array() const { return reinterpret_cast<CUarray>(place); }
};

struct StridedCopy {
  CopyEnd to;
  CopyEnd from;
  cuuint64_t width = 0;  // in bytes
  cuuint64_t height = 1;
  cuuint64_t depth = 1;

  bool is_empty() const { return width == 0 || height == 0 || depth == 0; }
};
static_assert(sizeof(StridedCopy) == 152);

}  // namespace rgpu
