// A plugin library, for IPluginRegistry::loadLibrary.

void* double_adding_creator(const char* name);

void* const* getCreators(int* count) {
  static void* creator;
  if (!creator) creator = double_adding_creator("DoubleShift");
  *count = 1;
  return &creator;
}
