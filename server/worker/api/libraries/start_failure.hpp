// A library's "not initialised" has many causes, most of which only the server can see.
#pragma once

#include <string>

#include "proto/api/libraries/interface.hpp"
#include "server/worker/driver.hpp"

namespace rgpu::worker::libraries {

// Whether it is what a program calls first.
bool makes_handle(const lib::Function& function);

// The status of such a function, its likely cause, and the remedy.
std::string explain_start_failure(const Driver& driver, const lib::Function& function, int status);

}  // namespace rgpu::worker::libraries
