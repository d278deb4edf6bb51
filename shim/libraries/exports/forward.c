/* The build gives MAJOR and SONAME. */

#include "shim/libraries/exports/forward.h"

#include <cuda.h>
#include <stdatomic.h>
#include <stdio.h>

#include "proto/api/libraries/bridge.h"

struct rgpuLibraryFile rgpu_file = {.major = MAJOR};

uint64_t rgpu_forward(unsigned function, const uint64_t* words, uint64_t fallback) {
  static const void* _Atomic known;
  const void* table = known;
  if (table == NULL) {
    static atomic_flag is_said = ATOMIC_FLAG_INIT;
    CUuuid id;
    memcpy(id.bytes, RGPU_LIBRARY_TABLE, sizeof id.bytes);
    if (cuGetExportTable(&table, &id) != CUDA_SUCCESS) {
      if (atomic_flag_test_and_set(&is_said)) return fallback;
      fputs("rgpu: " SONAME " needs rgpu's libcuda. Start the program with `rgpu run`\n", stderr);
      return fallback;
    }
    known = table;
  }
  return ((const struct rgpuLibraryBridge*)table)->call(&rgpu_file, function, words);
}
