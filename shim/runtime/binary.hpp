// A fatbin that the program has registered. It becomes a library of the driver's at its first use;
// the driver then loads it into each context, and again after a reset.
#pragma once

#include <mutex>
#include <vector>

#include "shim/runtime/entry.hpp"

namespace rgpu::runtime {

class Binary {
 public:
  // Host code reaches a managed variable through a pointer, which loading sets.
  struct Managed {
    void** pointer;
    const char* name;
    std::size_t size;
  };

  explicit Binary(const void* wrapper) : wrapper_(wrapper) {}

  CUlibrary library();
  void unload();

  // In the child of a fork.
  void forget();

  // Fixed before the first use.
  std::vector<Managed> managed;

 private:
  const void* wrapper_;
  std::mutex mutex_;  // held while loading, so that one binary holds up no other
  CUlibrary library_ = nullptr;
};

// Whether exit handlers are running. Known only once a binary has been loaded.
bool is_exiting();

}  // namespace rgpu::runtime
