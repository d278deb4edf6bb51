// Looks at a driver for rgpud, which never loads one. Both print to stdout, and return an exit
// status; after a failure what they print is its cause.
#pragma once

#include <string>

namespace rgpu::worker {

// Prints the driver's version, and then a line for each device: its bytes, its UUID in hex, and its
// name.
int probe(const std::string& driver_path);

// Copies memory and runs a kernel on the first device, and checks the results.
int self_test(const std::string& driver_path);

}  // namespace rgpu::worker
