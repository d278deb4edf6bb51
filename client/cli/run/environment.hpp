// The command's environment: the user's own, with rgpu's libraries added.
#pragma once

#include <filesystem>
#include <vector>

namespace rgpu::cli {

class ShimEnvironment {
 public:
  // Throws if a library is missing, or if the loader could not be given it.
  explicit ShimEnvironment(bool audits);

  // Changes this process's environment, for the command to inherit.
  void enter() const;

 private:
  std::vector<std::filesystem::path> preloads_;  // the driver shim is first
  std::filesystem::path audit_module_;           // empty without auditing
  std::filesystem::path libraries_folder_;       // if they are preloaded
  std::filesystem::path linker_folder_;
  std::filesystem::path python_folder_;
  std::filesystem::path tools_folder_;
};

}  // namespace rgpu::cli
