// What the libraries that the program has loaded say of its CUDA.
#pragma once

#include <string>

namespace rgpu::client {

// The file that the program has loaded, or would have, for the first library with a name that
// begins so. Links are resolved. Empty if there is none.
std::string programs_file(std::string_view start);

// The major version of its runtime and its cuBLAS. It is 0 if it has neither, or several.
int programs_cuda();

}  // namespace rgpu::client
