// Between the mock driver and its functions, which the generator writes from the driver's headers.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <initializer_list>

namespace rgpu::worker {
struct Driver;
}

namespace rgpu::test {

// A function is known by the shim's export of that name, so that the compiler checks the name.
using FunctionKey = const void*;

template <class... Parameters>
FunctionKey key_of(CUresult (*function)(Parameters...)) {
  return reinterpret_cast<FunctionKey>(function);
}

// What a call stores through a parameter, if nothing else is known of its function.
enum class Output { kNone, kHandle, kAddress };

struct MockParameter {
  const char* name = nullptr;
  std::size_t size = 0;
  Output output = Output::kNone;
};

struct MockFunction {
  const char* name;
  FunctionKey key;
  const MockParameter* parameters;
};

// Each of `arguments` points at one.
CUresult call_mock(const MockFunction& function, std::initializer_list<const void*> arguments);

void fill_with_mocks(worker::Driver& table);

}  // namespace rgpu::test
