// The program's two arrays of options for the compiler or the linker.
#pragma once

#include <vector>

#include "proto/api/driver/tables/driver.h"

namespace rgpu::client {

class Call;

class JitOptions {
 public:
  CUresult read(const Call& call, unsigned count, const CUjit_option* names, void** values);

  rgpuBytes encoded() const { return {options_.data(), options_.size() * sizeof(rgpuJitOption)}; }

  // Gives the program what the driver wrote.
  void take(rgpuBytes results, rgpuBytes info_log, rgpuBytes error_log);
  void take(rgpuBytes report);

 private:
  struct Log {
    void* buffer = nullptr;
    std::size_t capacity = 0;

    void take(rgpuBytes log) const;
  };

  std::vector<rgpuJitOption> options_;  // as the program has them
  void** values_ = nullptr;
  Log info_;
  Log error_;
};

}  // namespace rgpu::client
