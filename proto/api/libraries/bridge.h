/* How libcublas and the other C libraries reach the forwarding, which is in libcuda because it
 * shares the connection. They ask cuGetExportTable for this table, which is rgpu's own. */
#pragma once

#include <stdint.h>

#define RGPU_LIBRARY_TABLE "rgpu libraries 1"

/* One of rgpu's libraries. Its ELF entry point is this, so that the audit module finds it. */
struct rgpuLibraryFile {
  char replaced[1024]; /* the file that the program would have loaded; empty if there is none */
  int major;           /* of the soname */
};

struct rgpuLibraryBridge {
  /* `function` is an index into rgpu::lib::functions(). Each word holds one argument's bits. */
  uint64_t (*call)(const struct rgpuLibraryFile* file, unsigned function, const uint64_t* words);
};

#ifdef __cplusplus
namespace rgpu::shim {
extern const rgpuLibraryBridge kLibraryBridge;
}
#endif
