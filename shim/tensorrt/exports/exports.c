/* The C functions of TensorRT's libraries. The build gives the STEM and MAJOR of a library's
 * soname, and the groups of functions that it has. */

#include <cuda.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "proto/api/tensorrt/bridge.h"

typedef uint64_t Word;

static Word call(const char* function, int compiled_for, Word first, Word second, Word third) {
  CUuuid id;
  memcpy(id.bytes, RGPU_TENSORRT_TABLE, sizeof id.bytes);
  const void* table = NULL;
  if (cuGetExportTable(&table, &id) != CUDA_SUCCESS) {
    fprintf(stderr, "rgpu: %s needs rgpu's libcuda. Start the program with `rgpu run`\n", function);
    return 0;
  }
  const Word arguments[] = {first, second, third};
  const struct rgpuTensorRtBridge* bridge = table;
  return bridge->call(function, STEM, MAJOR, compiled_for, arguments);
}

#define WITHOUT_ARGUMENTS(Result, name) \
  Result name(void) { return (Result)call(#name, 0, 0, 0, 0); }

#ifdef WITH_RUNTIME

void* createInferRuntime_INTERNAL(void* logger, int version) {
  return (void*)call(__func__, version, (Word)logger, version, 0);
}

void* createInferRefitter_INTERNAL(void* engine, void* logger, int version) {
  return (void*)call(__func__, version, (Word)engine, (Word)logger, version);
}

WITHOUT_ARGUMENTS(void*, getPluginRegistry)
WITHOUT_ARGUMENTS(void*, getLogger)
WITHOUT_ARGUMENTS(int, getInferLibVersion)
WITHOUT_ARGUMENTS(int, getInferLibMajorVersion)
WITHOUT_ARGUMENTS(int, getInferLibMinorVersion)
WITHOUT_ARGUMENTS(int, getInferLibPatchVersion)
WITHOUT_ARGUMENTS(int, getInferLibBuildVersion)

#endif
#ifdef WITH_BUILDER

void* createInferBuilder_INTERNAL(void* logger, int version) {
  return (void*)call(__func__, version, (Word)logger, version, 0);
}

void* getBuilderPluginRegistry(int capability) {
  return (void*)call(__func__, 0, capability, 0, 0);
}

/* The bridge refuses these two by name. */
void* getBuilderSafePluginRegistry(int capability) {
  return (void*)call(__func__, 0, capability, 0, 0);
}

bool setInternalLibraryPath(const char* path) { return call(__func__, 0, (Word)path, 0, 0) != 0; }

#endif
#ifdef WITH_DISPATCH

/* The dispatch runtime's ways into the lean one. The bridge refuses them by name. */
WITHOUT_ARGUMENTS(void*, createLeanRuntime)
WITHOUT_ARGUMENTS(void*, getForwardCompatibilityHelper)

#endif
#ifdef WITH_PARSER

void* createNvOnnxParser_INTERNAL(void* network, void* logger, int version) {
  return (void*)call(__func__, 0, (Word)network, (Word)logger, version);
}

void* createNvOnnxParserRefitter_INTERNAL(void* refitter, void* logger, int version) {
  return (void*)call(__func__, 0, (Word)refitter, (Word)logger, version);
}

WITHOUT_ARGUMENTS(int, getNvOnnxParserVersion)

#endif
#ifdef WITH_PLUGINS

bool initLibNvInferPlugins(void* logger, const char* name_space) {
  return call(__func__, 0, (Word)logger, (Word)name_space, 0) != 0;
}

#endif
