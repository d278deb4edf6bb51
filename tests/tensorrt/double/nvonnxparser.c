#include <stddef.h>

enum { kVersion = 100 };

void* double_parser(void* network, void* logger);
void* double_parser_refitter(void* refitter, void* logger);

int getNvOnnxParserVersion(void) { return kVersion; }

void* createNvOnnxParser_INTERNAL(void* network, void* logger, int version) {
  return version == kVersion ? double_parser(network, logger) : NULL;
}

void* createNvOnnxParserRefitter_INTERNAL(void* refitter, void* logger, int version) {
  return version == kVersion ? double_parser_refitter(refitter, logger) : NULL;
}
