// Finds and loads the server's copies of cuBLAS, cuDNN and the other C libraries.
#pragma once

#include <atomic>
#include <stdexcept>

#include "proto/libraries/interface.hpp"
#include "proto/release.hpp"
#include "server/worker/driver.hpp"

namespace rgpu::worker::libraries {

// Ends a call with a status of rgpu's choosing, and a line for the user unless that is empty.
struct Refusal : std::runtime_error {
  explicit Refusal(lib::Failure failure, const std::string& line = "")
      : runtime_error(line), why(failure) {}

  lib::Failure why;
};

// Its functions throw Refusal.
class LoadedLibrary {
 public:
  // `wanted` is the release of the program's own copy. Its minor version may be -1.
  LoadedLibrary(const lib::Library& library, const Version& wanted, const Driver& driver);

  void* address_of(const lib::Function& function);

 private:
  void* handle_ = nullptr;
  std::string lacking_;  // what to say of a function that it does not have
  std::vector<std::atomic<void*>> addresses_{lib::functions().size()};
};

}  // namespace rgpu::worker::libraries
