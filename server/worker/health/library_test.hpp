// For `rgpud check`: starts one release of a library as a tenant's worker would.
#pragma once

#include <string>

namespace rgpu::worker {

// Takes the first build of the release in the search order. `user` is "0" to remain the same one.
// Prints its finding. Returns 0 if all is well, kExitNoVerdict for a warning, and otherwise 1.
int start_library(const std::string& driver_path, std::string_view user, std::string_view family,
                  std::string_view release);

}  // namespace rgpu::worker
