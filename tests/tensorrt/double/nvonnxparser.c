#include <stddef.h>

int getInferLibVersion(void);
void* double_parser(void* network, void* logger);
void* double_parser_refitter(void* refitter, void* logger);

// What each release's bindings ask for.
int getNvOnnxParserVersion(void) { return getInferLibVersion() < 110200 ? 100 : 200; }

void* createNvOnnxParser_INTERNAL(void* network, void* logger, int version) {
  return version == getNvOnnxParserVersion() ? double_parser(network, logger) : NULL;
}

void* createNvOnnxParserRefitter_INTERNAL(void* refitter, void* logger, int version) {
  return version == getNvOnnxParserVersion() ? double_parser_refitter(refitter, logger) : NULL;
}
