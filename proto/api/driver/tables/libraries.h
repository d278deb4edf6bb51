/* The calls of libraries.txt that exist only on the wire. */
#pragma once

#include "proto/api/driver/tables/driver.h"

/* Loads the library that has this number in its table. The release is that of the program's own
 * copy; `minor` is -1 if it is not known. `cuda` is the program's major version of CUDA, or 0, and
 * with the next two it is the release of its cuBLAS. `variables` is NAME=VALUE strings, each with
 * its NUL. `message` is empty, or a warning, or says why the library is refused. */
CUresult rgpuOpenLibrary(int library, int major, int minor, int patch, int cuda, int cublas_minor,
                         int cublas_patch, rgpuBytes variables, rgpuBytes* message,
                         int* is_refused);

/* The messages are in proto/api/libraries/wire.hpp. `bound` is as for rgpuTensorRt. */
CUresult rgpuLibraryCall(rgpuBytes question, rgpuBytes* reply, int* bound);
