/* The null driver as a release of CUDA 12.0 would be. The build hides that driver's own versions of
 * these functions, and of the newer ones, under other names. */

#undef cuDriverGetVersion
#undef cuModuleLoadData
#include <string.h>

enum { UNSUPPORTED_PTX_VERSION = 222 };

int hidden_load(void* module, const void* image);

int cuDriverGetVersion(int* version) {
  *version = 12000;
  return 0;
}

int cuModuleLoadData(void* module, const void* image) {
  return strstr(image, ".version 9") != NULL ? UNSUPPORTED_PTX_VERSION : hidden_load(module, image);
}
