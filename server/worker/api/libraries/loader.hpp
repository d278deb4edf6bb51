// Finds and loads the server's copies of cuBLAS, cuDNN and the other C libraries.
#pragma once

#include <atomic>

#include "server/worker/api/libraries/files.hpp"
#include "server/worker/driver.hpp"

namespace rgpu::worker::libraries {

// What the program would have run on by itself. A minor version of -1 is one that is not known.
struct Wanted {
  Version version{};
  int cuda = 0;               // the major version; 0 if it is not known
  Version cublas{0, -1, -1};  // which the program may open later
};

// Empty unless the driver is the CPU device, which has its own cuBLAS beside it.
std::filesystem::path cpu_blas(const Driver& driver, int major);

// Its functions throw Refusal.
class LoadedLibrary {
 public:
  LoadedLibrary(const lib::Library& library, const Wanted& wanted, const Driver& driver);

  void* address_of(const lib::Function& function);

  // Empty, or what it has to do without, with the remedy.
  const std::string& warning() const { return warning_; }

 private:
  void* handle_ = nullptr;
  std::string warning_;
  std::string lacking_;  // what to say of a function that it does not have
  std::vector<std::atomic<void*>> addresses_{lib::functions().size()};
};

}  // namespace rgpu::worker::libraries
