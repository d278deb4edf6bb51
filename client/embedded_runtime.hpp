// What to tell those who have a file with NVIDIA's runtime of 11.2 or later in it. That runtime
// checks that the driver is NVIDIA's, which rgpu never answers.
#pragma once

#include <string_view>

namespace rgpu::client {

// The id of the table that it asks for. A file that has the runtime has these 16 bytes.
inline constexpr std::string_view kDriverCheck = "d4082055-bde6-704b-8d34-ba123c66e1f2";

inline constexpr const char* kWorkingVersions = "Use CUDA 12 or 13, or 11.1 or older";

std::string_view remedy_for_embedded(std::string_view path);

// Names the files whose runtime may be refused without harm, by parts of their paths.
inline constexpr const char* kExemptVariable = "RGPU_EXEMPT_RUNTIMES";

// Whether the file is known to heed its runtime's status or hand it on, or the user has said so.
bool is_exempt(std::string_view path);

// Empty unless the file is a library of NVIDIA's that is not served in any release.
std::string_view remedy_for_unserved(std::string_view path);

}  // namespace rgpu::client
