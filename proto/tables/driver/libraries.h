/* The calls of libraries.txt that exist only on the wire. */
#pragma once

#include "proto/tables/driver_internal.h"

/* Loads the library that has this number in its table. The release is that of the program's own
 * copy; `minor` is -1 if it is not known. `variables` is NAME=VALUE strings, each with its NUL.
 * `refusal` is empty, or says why the library cannot be served. */
CUresult rgpuOpenLibrary(int library, int major, int minor, int patch, rgpuBytes variables,
                         rgpuBytes* refusal);

/* The messages are in proto/libraries/wire.hpp. `bound` is as for rgpuTensorRt. */
CUresult rgpuLibraryCall(rgpuBytes question, rgpuBytes* reply, int* bound);
