// What a program's or a library's file says of itself. Nothing of it is run.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "proto/base/mapping.hpp"

namespace rgpu::cli::doctor {

// Architectures, as 75 for sm_75.
struct Kernels {
  bool empty() const { return machine_code.empty() && ptx.empty(); }
  bool run_on(unsigned architecture) const;

  std::set<unsigned> machine_code;
  std::set<unsigned> ptx;
};

class Binary {
 public:
  // A file that cannot be read is empty.
  explicit Binary(std::string path);

  bool is_elf() const;
  bool is_for_this_cpu() const;

  // The dynamic loader of a program, or the words after a script's "#!". Empty if there is none.
  std::string interpreter() const;

  // Whether it has NVIDIA's runtime of 11.2 or later in it.
  bool checks_driver() const;

  Kernels kernels() const;

  // Paths, or for those that are missing, names.
  std::vector<std::string> libraries() const;

 private:
  std::string_view bytes() const { return content_.text(); }

  std::string path_;
  Mapping content_;
};

}  // namespace rgpu::cli::doctor
