// The options of a load or a link. Those that steer a compiler mean nothing to an interpreter.
#pragma once

#include <chrono>
#include <string_view>

#include "server/simulator/device/kernels/extract.hpp"

namespace rgpu::cpu {

class JitOptions {
 public:
  JitOptions() = default;
  // `values` is written to by the reports, so it must last as long as they are made.
  JitOptions(unsigned count, const CUjit_option* names, void** values);

  // Fills the logs and the time. `summary` is logged only if verbose logs were asked for.
  void report_success(std::string_view summary) const;
  // Goes to stderr as well, unless the program has a log to read it from. Throws Failure.
  [[noreturn]] void report_failure(const LoadError& error) const;

 private:
  struct Log {
    char* buffer = nullptr;
    void** size = nullptr;  // the capacity on the way in, and the length on the way out
    unsigned capacity = 0;

    void write(std::string_view words) const;
  };

  void report(std::string_view info, std::string_view error) const;

  Log info_;
  Log errors_;
  void** wall_time_ = nullptr;
  bool is_verbose_ = false;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace rgpu::cpu
