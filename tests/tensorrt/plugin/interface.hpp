// What a plugin needs of TensorRT's classes, with the slots that proto/api/tensorrt/tables gives
// them.
#pragma once

#include "proto/api/tensorrt/table.hpp"

namespace anchors {

using rgpu::trt::Dims;
using rgpu::trt::InterfaceInfo;
using rgpu::trt::PluginField;
using rgpu::trt::PluginFields;

inline constexpr int kFloat32 = 1;
enum Capability : int { kCore, kBuild, kRuntime };

struct Versioned {
  virtual int getAPILanguage() const { return 0; }
  virtual InterfaceInfo getInterfaceInfo() const = 0;
  virtual ~Versioned() = default;
};

struct Core : Versioned {
  virtual const char* getPluginName() const = 0;
  virtual const char* getPluginVersion() const = 0;
  virtual const char* getPluginNamespace() const = 0;
};

struct Runtime : Versioned {
  virtual int setTactic(int /*tactic*/) { return 0; }
  virtual int onShapeChange(const Dims* /*in*/, int /*inputs*/, const Dims* /*out*/,
                            int /*outputs*/) {
    return 0;
  }
  virtual int enqueue(const Dims* in, const Dims* out, const void* const* inputs,
                      void* const* outputs, void* workspace, void* stream) = 0;
  virtual Versioned* attachToContext(void* resources) = 0;
  virtual const PluginFields* getFieldsToSerialize() = 0;
};

struct Plugin : Versioned {
  virtual Versioned* getCapabilityInterface(Capability which) = 0;
  virtual Plugin* clone() = 0;
};

struct Creator : Versioned {
  virtual Plugin* createPlugin(const char* name, const PluginFields* fields, int phase) = 0;
  virtual const PluginFields* getFieldNames() = 0;
  virtual const char* getPluginName() const = 0;
  virtual const char* getPluginVersion() const = 0;
  virtual const char* getPluginNamespace() const = 0;
};

extern "C" void* getPluginRegistry();

inline constexpr int kRegisterCreator = MAJOR == 10 ? 12 : 8;
inline constexpr int kGetCreator = kRegisterCreator + 2;

template <class Result, class... Arguments>
Result call_registry(int slot, Arguments... arguments) {
  void* registry = getPluginRegistry();
  return (*static_cast<Result (***)(void*, Arguments...)>(registry))[slot](registry, arguments...);
}

}  // namespace anchors
