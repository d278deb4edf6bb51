// What NVIDIA's Python bindings find in place of TensorRT's libraries while they are probed, and
// the calling convention for native.py, which does the recording.

#include "proto/api/tensorrt/table.hpp"

using namespace rgpu::trt;

#pragma GCC visibility push(default)
extern "C" {

void* recorder_next_object;

// NOLINTBEGIN(bugprone-macro-parentheses): it is a definition
#define ENTRY_POINT(name) \
  void* name() { return recorder_next_object; }
// NOLINTEND(bugprone-macro-parentheses)
ENTRY_POINT(createInferBuilder_INTERNAL)
ENTRY_POINT(createInferRefitter_INTERNAL)
ENTRY_POINT(createInferRuntime_INTERNAL)
ENTRY_POINT(createNvOnnxParser_INTERNAL)
ENTRY_POINT(createNvOnnxParserRefitter_INTERNAL)
ENTRY_POINT(getBuilderPluginRegistry)
ENTRY_POINT(getNvOnnxParserVersion)
ENTRY_POINT(getPluginRegistry)
ENTRY_POINT(initLibNvInferPlugins)

void* recorder_thunk(std::size_t number) { return thunk(number); }

void recorder_set_handler(Handler handler) { set_handler(handler); }

// Where a function's arguments and result are, or false if one of them cannot be passed.
bool recorder_places(const char* table, const char* function, Place* places, ResultPlace* result) {
  const Table parsed(table, {function});
  const Method& method = parsed.methods().back();
  for (const Parameter& parameter : method.parameters) *places++ = parameter.place;
  *result = method.result_place;
  return method.has_places;
}

void* recorder_argument(Frame* frame, const Place* place) { return frame->at(*place); }

void recorder_set_result(Frame* frame, const ResultPlace* place, const void* value) {
  frame->set_result(*place, value);
}

void recorder_invoke(void* function, Frame* frame, const ResultPlace* place, void* result) {
  invoke(function, *frame, *place);
  frame->get_result(*place, result);
}
}
#pragma GCC visibility pop
