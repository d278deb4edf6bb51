// The plugin Anchors adds the sum of its field to its input. As many detection plugins do, it
// declares the field as floats, and reads that many structs. The field's name says when it does so:
// "now", "later", or on a thread of its own if it is "threaded".
#include <cuda.h>

#include <array>
#include <string_view>
#include <thread>
#include <vector>

#include "tests/tensorrt/plugin/anchor_sum.hpp"
#include "tests/tensorrt/plugin/interface.hpp"

namespace anchors {
namespace {

struct AnchorsCore : Core {
  InterfaceInfo getInterfaceInfo() const override { return {"PLUGIN_V3ONE_CORE", 1, 0}; }
  const char* getPluginName() const override { return "Anchors"; }
  const char* getPluginVersion() const override { return "1"; }
  const char* getPluginNamespace() const override { return ""; }
};

struct AnchorsRuntime : Runtime {
  InterfaceInfo getInterfaceInfo() const override { return {"PLUGIN_V3ONE_RUNTIME", 1, 0}; }
  Versioned* attachToContext(void* /*resources*/) override { return nullptr; }

  int enqueue(const Dims* in, const Dims* /*out*/, const void* const* inputs, void* const* outputs,
              void* /*workspace*/, void* given) override {
    auto* stream = static_cast<CUstream>(given);
    std::vector<float> values(in->sizes[0] * in->sizes[1]);
    const std::size_t size = values.size() * sizeof(float);
    cuMemcpyDtoHAsync(values.data(), reinterpret_cast<CUdeviceptr>(*inputs), size, stream);
    cuStreamSynchronize(stream);
    for (float& value : values) value += sum;
    cuMemcpyHtoDAsync(reinterpret_cast<CUdeviceptr>(*outputs), values.data(), size, stream);
    return cuStreamSynchronize(stream);
  }

  const PluginFields* getFieldsToSerialize() override {
    if (unread.data != nullptr) read();
    field = {"sum", &sum, kFloat32, 1};
    fields = {1, &field};
    return &fields;
  }

  void read() {
    sum = sum_of(static_cast<const Anchors*>(unread.data), unread.length);
    unread = {};
  }

  PluginField unread;
  float sum = 0;
  PluginField field;
  PluginFields fields;
};

struct AnchorsPlugin : Plugin {
  InterfaceInfo getInterfaceInfo() const override { return {"PLUGIN", 1, 0}; }
  Plugin* clone() override { return new AnchorsPlugin(*this); }
  Versioned* getCapabilityInterface(Capability which) override {
    return which == kCore ? static_cast<Versioned*>(&core) : which == kRuntime ? &runtime : nullptr;
  }

  AnchorsCore core;
  AnchorsRuntime runtime;
};

struct AnchorsCreator : Creator {
  InterfaceInfo getInterfaceInfo() const override { return {"PLUGIN CREATOR_V3ONE", 1, 0}; }
  const PluginFields* getFieldNames() override { return &none; }
  const char* getPluginName() const override { return "Anchors"; }
  const char* getPluginVersion() const override { return "1"; }
  const char* getPluginNamespace() const override { return ""; }

  Plugin* createPlugin(const char* /*name*/, const PluginFields* given, int /*phase*/) override {
    const PluginField& field = *given->fields;
    const std::string_view name = field.name;
    auto* plugin = new AnchorsPlugin;
    if (name == "sum") {
      plugin->runtime.sum = *static_cast<const float*>(field.data);
    } else if (name == "pointer") {
      plugin->runtime.sum = **static_cast<const float* const*>(field.data);
    } else {
      plugin->runtime.unread = field;
    }
    if (name == "now") plugin->runtime.read();
    if (name == "threaded") std::thread([plugin] { plugin->runtime.read(); }).join();
    return plugin;
  }

  PluginFields none;
};

AnchorsCreator creator;

}  // namespace

// So that the library is sent as large files are.
extern "C" const std::array<char, 9 << 20> anchors_ballast{1};

#ifdef REGISTERS_ITSELF

// What REGISTER_TENSORRT_PLUGIN does.
extern "C" const bool anchors_are_registered = call_registry<bool>(kRegisterCreator, &creator, "");

#else

extern "C" void setLoggerFinder(void* /*finder*/) {}

extern "C" Creator* const* getCreators(int* count) {
  static Creator* const list = &creator;
  *count = 1;
  return &list;
}

#endif

}  // namespace anchors
