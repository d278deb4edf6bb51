// The client's options for the compiler or the linker as the driver takes them, with log buffers of
// our own. The driver may keep pointers into this object.
#pragma once

#include <vector>

#include "proto/api/driver/tables/driver.h"
#include "proto/wire/codec.hpp"

namespace rgpu::worker {

class JitOptions {
 public:
  // Throws Rejection.
  JitOptions(rgpuBytes encoded, std::size_t longest_log);
  JitOptions(const JitOptions&) = delete;

  unsigned count() const { return names_.size(); }
  CUjit_option* names() { return names_.data(); }
  void** values() { return values_.data(); }

  // Appends a `report`, as proto/api/driver/tables/kernels.h describes it.
  void report(Buffer& out) const;

 private:
  void attach(CUjit_option buffer_option, CUjit_option size_option, std::size_t longest,
              std::vector<char>& log);

  std::vector<CUjit_option> names_;
  std::vector<void*> values_;
  std::vector<char> info_log_;
  std::vector<char> error_log_;
};

}  // namespace rgpu::worker
