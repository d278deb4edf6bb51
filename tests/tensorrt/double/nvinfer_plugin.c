#include <stdbool.h>

void double_register_plugins(void* logger, const char* space);

bool initLibNvInferPlugins(void* logger, const char* space) {
  double_register_plugins(logger, space ? space : "");
  return true;
}
