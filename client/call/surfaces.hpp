// What the core needs from the shims that are linked with it in libcuda. Each is defined in shim/.
#pragma once

#include <cstdint>
#include <string>

namespace rgpu::client {
class Call;
}

namespace rgpu::shim {

// The shims are written in the terms of the core.
using namespace client;

// An origin is the number of the function that the program has called.
const char* export_name(std::uint16_t origin);

// The same for an origin that is none of libcuda's exports.
const char* library_call_name(std::uint16_t origin);
const char* tensorrt_call_name(std::uint16_t origin);

// The name of the FailedCommand::result of a call with this origin.
std::string status_name(std::uint16_t origin, int result);

// After cuInit and after a failure: runs the program's log callbacks for the driver's messages.
void follow_log(Call& call);

}  // namespace rgpu::shim
