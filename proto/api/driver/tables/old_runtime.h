/* The calls of old_runtime.txt that exist only on the wire. */
#pragma once

#include "proto/api/driver/tables/driver.h"

/* As many of a module's functions as fit, from the one numbered `first`. Each is its u64 handle and
 * its sized name. `total` is 0 if the driver cannot list them. */
CUresult rgpuListFunctions(CUmodule module, unsigned first, unsigned* total, rgpuBytes* list);
