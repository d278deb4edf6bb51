// A plugin library that registers its creator as it is loaded, as most do.

void* double_adding_creator(const char* name);
void double_register_creator(void* creator);

__attribute__((constructor)) static void start(void) {
  double_register_creator(double_adding_creator("DoubleOffset"));
}
