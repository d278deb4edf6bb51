// libnvinfer's entry points, and those through which the other libraries reach this one.
#include "tests/tensorrt/double/object.hpp"

namespace rgpu::trt::test_double {
namespace {

int release_part(std::size_t index) {
  return static_cast<int>(number_in(split(table().release(), '.').at(index), 99));
}

int version() { return release_part(0) * 10000 + release_part(1) * 100 + release_part(2); }

void* create(void* logger, int header_version, const std::function<Object*()>& make) {
  if (logger == nullptr) return nullptr;
  try {
    require(header_version / 100 == version() / 100, "the program was built for release ",
            header_version, ", and this is ", version());
    use_device();
    Object* made = make();
    made->logger = logger;
    made->log(kInfo, text(made->type().name, " of ", kTitle, " ", table().release()));
    return made->address();
  } catch (const Failure& failure) {
    call("ILogger", "log", logger, kError, failure.what());
    return nullptr;
  }
}

}  // namespace

extern "C" {

void* createInferBuilder_INTERNAL(void* logger, int version) {
  return create(logger, version, make_builder);
}
void* createInferRuntime_INTERNAL(void* logger, int version) {
  return create(logger, version, make_runtime);
}
void* createInferRefitter_INTERNAL(void* engine, void* logger, int version) {
  return create(logger, version, [=] { return make_refitter(engine); });
}

void* getPluginRegistry() { return plugin_registry().address(); }
void* getBuilderPluginRegistry(int /*capability*/) { return plugin_registry().address(); }
void* getLogger() { return global_logger(); }

int getInferLibVersion() { return version(); }
int getInferLibMajorVersion() { return release_part(0); }
int getInferLibMinorVersion() { return release_part(1); }
int getInferLibPatchVersion() { return release_part(2); }
int getInferLibBuildVersion() { return 0; }

void* double_parser(void* network, void* logger) {
  return create(logger, version(), [=] { return make_parser(network); });
}
void* double_parser_refitter(void* refitter, void* logger) {
  return create(logger, version(), [=] { return make_parser_refitter(refitter); });
}
void double_register_plugins(void* logger, const char* space) { register_plugins(logger, space); }
void* double_adding_creator(const char* name) { return make_plugin_creator(name, true, false); }
void double_register_creator(void* creator) { register_creator(creator); }
}

}  // namespace rgpu::trt::test_double
