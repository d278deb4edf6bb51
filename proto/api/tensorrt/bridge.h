/* How libnvinfer and its like reach the forwarding, which is in libcuda because it shares
 * the connection. They ask cuGetExportTable for this table, which is rgpu's own. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define RGPU_TENSORRT_TABLE "rgpu TensorRT v1"

struct rgpuTensorRtBridge {
  /* `stem` and `major` are those of the library's soname. `compiled_for` is the caller's
   * NV_TENSORRT_VERSION, or 0. `arguments` has three. */
  uint64_t (*call)(const char* function, const char* stem, int major, int compiled_for,
                   const uint64_t* arguments);
};

/* Whether this soname is one of TensorRT's, whose calls would all fail; stderr then says why. This
 * is libcuda's ELF entry point, so that the audit module finds it. */
#ifdef __cplusplus
extern "C"
#endif
    bool
    rgpu_is_unserved(const char* soname);

#ifdef __cplusplus
namespace rgpu::shim {
extern const rgpuTensorRtBridge kTensorRtBridge;
}
#endif
