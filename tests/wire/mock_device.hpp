// What the mock driver does beyond succeeding, because the worker or the shim relies on it.
//
// It has one device. Memory keeps what is copied or set. Streams do their work inside the call that
// adds it, host functions too. Kernels do nothing, and each takes an address and a 32-bit number.
#pragma once

#include "tests/wire/mock_driver.hpp"

namespace rgpu::test {

void add_mock_device(MockDriver& driver);

}  // namespace rgpu::test
