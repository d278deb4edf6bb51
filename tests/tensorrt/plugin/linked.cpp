// A program that is linked with its plugin, which so registers itself before main. It prints the
// sum that the plugin has read, and what becomes of a field that the plugin gave it.
#include <cstdio>
#include <numeric>

#include "tests/tensorrt/plugin/anchor_sum.hpp"
#include "tests/tensorrt/plugin/interface.hpp"

int main() {
  using namespace anchors;
  auto* creator = call_registry<Creator*>(kGetCreator, "Anchors", "1", "");
  if (creator == nullptr) return 1;
  Anchors layers[3];
  for (Anchors& layer : layers) std::iota(layer.values, layer.values + 8, 1.0F);
  const PluginField field{"now", layers, kFloat32, 3};
  PluginFields fields{1, &field};
  Plugin* plugin = creator->createPlugin("yolo", &fields, 0);
  auto* runtime = static_cast<Runtime*>(plugin->getCapabilityInterface(kRuntime));
  PluginField kept = *runtime->getFieldsToSerialize()->fields;
  std::printf("%g\n", static_cast<double>(*static_cast<const float*>(kept.data)));

  fields.fields = &kept;
  for (const char* name : {"sum", "now"}) {
    kept.name = name;
    std::puts(creator->createPlugin("copy", &fields, 0) != nullptr ? "made" : "refused");
  }
}
