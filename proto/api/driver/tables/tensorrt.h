/* The calls of tensorrt.txt that exist only on the wire. */
#pragma once

#include "proto/api/driver/tables/driver.h"

/* The client encodes this one itself, and defers it if it knows the reply. If the command has no
 * context and the library has made a primary one current, `bound` is its device; otherwise -1. */
CUresult rgpuTensorRt(rgpuBytes question, rgpuBytes* reply, int* bound);
