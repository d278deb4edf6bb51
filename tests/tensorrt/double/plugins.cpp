// The plugin registry, and plugins that multiply by, or add, their field "amount".
#include <dlfcn.h>

#include <limits>
#include <mutex>

#include "tests/tensorrt/double/plan.hpp"

namespace rgpu::trt::test_double {
namespace {

constexpr std::int32_t kFloat32Field = 1;
enum Capability : std::int32_t { kCore, kBuild, kRuntime };

struct TensorDescription {
  Dims dims;
  std::int32_t type = kFloat;
  std::int32_t format = 0;
  float scale = 1;
};

struct Recipe {
  std::string name;
  bool adds = false;
  bool is_v2 = false;
  std::string space{};
  float amount = 0;
};

// A creator, a plugin, or one of a plugin's capabilities.
class Plugin : public Object {
 public:
  Plugin(const char* type, const char* kind, Recipe recipe)
      : Object(type, nullptr), recipe(std::move(recipe)), kind_(kind) {
    if (std::string_view(type) != "IPluginV3") return;
    capabilities_[kCore] =
        std::make_unique<Plugin>("IPluginV3OneCore", "PLUGIN_V3ONE_CORE", this->recipe);
    capabilities_[kBuild] =
        std::make_unique<Plugin>("IPluginV3OneBuild", "PLUGIN_V3ONE_BUILD", this->recipe);
    capabilities_[kRuntime] =
        std::make_unique<Plugin>("IPluginV3OneRuntime", "PLUGIN_V3ONE_RUNTIME", this->recipe);
  }

  Recipe recipe;

 private:
  static Plugin* make(const Recipe& recipe) {
    return new Plugin(recipe.is_v2 ? "IPluginV2" : "IPluginV3", "PLUGIN", recipe);
  }

  Plugin* create(const PluginFields& given) const {
    Recipe made = recipe;
    require(given.count == 1 && given.fields->name == std::string_view("amount") &&
                given.fields->type == kFloat32Field && given.fields->length == 1,
            recipe.name, " takes one float, named amount");
    std::memcpy(&made.amount, given.fields->data, sizeof(float));
    return make(made);
  }

  bool serve(const Call& c) override {
    if (c.is("getInterfaceInfo")) return c.give(InterfaceInfo{kind_, 1, 0});
    if (c.is("getPluginName") || c.is("getPluginType")) return c.give(recipe.name);
    if (c.is("getPluginVersion")) return c.give(+"1");
    if (c.is("getPluginNamespace")) return c.give(recipe.space);
    if (c.is("getNbOutputs")) return c.give(1);
    if (c.is("getCapabilityInterface")) return c.give(capabilities_.at(c.number(0)).get());
    if (c.is("clone")) return c.give(make(recipe));
    if (c.is("createPlugin")) return c.give(create(*c.get<const PluginFields*>(1)));
    if (c.is("getSerializationSize")) return c.give(sizeof(float));
    if (c.is("getFieldNames") || c.is("getFieldsToSerialize")) {
      field_.data = c.is("getFieldNames") ? nullptr : &recipe.amount;
      return c.give(&fields_);
    }
    if (c.is("serialize")) {
      std::memcpy(c.pointer(0), &recipe.amount, sizeof(float));
    } else if (c.is("destroy")) {
      delete this;
    } else if (c.is("enqueue")) {
      // A plugin of the second version is told its number of values as the batch size.
      const std::int64_t count = recipe.is_v2 ? c.number(0) : volume(shape_of(c.dims(0)));
      const std::size_t inputs = c.count() - 4;
      launch_affine(c.get<CUstream>(inputs + 3), *c.get<CUdeviceptr*>(inputs + 1), count,
                    *c.get<CUdeviceptr*>(inputs), recipe.adds ? 1 : recipe.amount,
                    recipe.adds ? recipe.amount : 0, std::numeric_limits<float>::lowest());
    } else {
      return false;
    }
    return true;
  }

  const char* kind_;
  std::array<std::unique_ptr<Plugin>, 3> capabilities_;
  PluginField field_{"amount", nullptr, kFloat32Field, 1};
  PluginFields fields_{1, &field_};
};

bool is_v2_creator(void* creator) {
  return call<InterfaceInfo>("IVersionedInterface", "getInterfaceInfo", creator).kind ==
         std::string_view("PLUGIN CREATOR_V1");
}

class Registry : public Object {
 public:
  Registry() : Object("IPluginRegistry", nullptr) {}

  bool add(void* creator, const std::string& space) {
    const char* type = is_v2_creator(creator) ? "IPluginCreator" : "IPluginCreatorV3One";
    const std::vector<std::string> key{call<const char*>(type, "getPluginName", creator),
                                       call<const char*>(type, "getPluginVersion", creator), space};
    const std::scoped_lock lock(mutex_);
    return creators_.emplace(key, creator).second;
  }

  void* find(const std::vector<std::string>& key) {
    const std::scoped_lock lock(mutex_);
    return creators_.contains(key) ? creators_[key] : nullptr;
  }

 private:
  bool remove(void* creator) {
    const std::scoped_lock lock(mutex_);
    return std::erase_if(creators_, [&](const auto& entry) { return entry.second == creator; }) !=
           0;
  }

  static std::span<void* const> creators_of(void* library) {
    using Function = void* const* (*)(std::int32_t*);
    const auto function = reinterpret_cast<Function>(dlsym(library, "getCreators"));
    if (function == nullptr) throw Failure("the library has no getCreators");
    std::int32_t count = 0;
    void* const* first = function(&count);
    return {first, first + count};
  }

  bool serve(const Call& c) override {
    if (c.is("registerCreator")) return c.give(add(c.pointer(0), c.string(1)));
    if (c.is("deregisterCreator")) return c.give(remove(c.pointer(0)));
    if (c.is("isParentSearchEnabled")) return c.give(true);
    if (c.is("getCreator") || c.is("getPluginCreator")) {
      void* creator = find({c.string(0), c.string(1), c.string(2)});
      return c.give(c.is("getCreator") || (creator != nullptr && is_v2_creator(creator)) ? creator
                                                                                         : nullptr);
    }
    if (c.method.name.starts_with("getAllCreators") || c.is("getPluginCreatorList")) {
      const std::scoped_lock lock(mutex_);
      listed_.clear();
      for (const auto& [key, creator] : creators_) {
        if (!c.is("getPluginCreatorList") || is_v2_creator(creator)) listed_.push_back(creator);
      }
      *c.get<std::int32_t*>(0) = static_cast<std::int32_t>(listed_.size());
      return c.give(listed_.data());
    }
    if (c.is("loadLibrary")) {
      void* library = dlopen(c.string(0).c_str(), RTLD_NOW);
      if (library == nullptr) throw Failure("cannot load " + c.string(0));
      for (void* creator : creators_of(library)) add(creator, "");
      return c.give(library);
    }
    if (!c.is("deregisterLibrary")) return false;
    for (void* creator : creators_of(c.pointer(0))) remove(creator);
    return true;
  }

  std::mutex mutex_;
  std::map<std::vector<std::string>, void*> creators_;
  std::vector<void*> listed_;
};

Registry& registry() {
  static auto* const the_registry = new Registry;
  return *the_registry;
}

}  // namespace

Object& plugin_registry() { return registry(); }

void* find_creator(const std::vector<std::string>& plugin) { return registry().find(plugin); }

void* make_plugin_creator(const char* name, bool adds, bool is_v2) {
  return (new Plugin(is_v2 ? "IPluginCreator" : "IPluginCreatorV3One",
                     is_v2 ? "PLUGIN CREATOR_V1" : "PLUGIN CREATOR_V3ONE", {name, adds, is_v2}))
      ->address();
}

void register_creator(void* creator) { registry().add(creator, ""); }

void register_plugins(void* logger, const char* space) {
  for (const auto& [name, is_v2] : {std::pair{"DoubleScale", false}, {"DoubleScaleV2", true}}) {
    if (registry().find({name, "1", space}) != nullptr) continue;
    if (is_v2 && table().find_class("IPluginCreator") == nullptr) continue;
    void* creator = make_plugin_creator(name, false, is_v2);
    object_at<Plugin>(creator).recipe.space = space;
    registry().add(creator, space);
    if (logger != nullptr)
      call("ILogger", "log", logger, kVerbose, text("Registered ", name).c_str());
  }
}

void describe_plugin(void* plugin, bool is_v2, Step& step) {
  const auto capability = [&](Capability which) {
    return call<void*>("IPluginV3", "getCapabilityInterface", plugin, which);
  };
  void* core = is_v2 ? plugin : capability(kCore);
  for (const char* part :
       {is_v2 ? "getPluginType" : "getPluginName", "getPluginVersion", "getPluginNamespace"}) {
    step.plugin.emplace_back(
        call<const char*>(is_v2 ? "IPluginV2" : "IPluginV3OneCore", part, core));
  }
  if (is_v2) {
    require(call<std::size_t>("IPluginV2", "getSerializationSize", plugin) == sizeof(float), kTitle,
            " keeps one float of such a plugin");
    call("IPluginV2", "serialize", plugin, &step.fields.emplace_back(Field{"amount"}).value);
    return;
  }
  const auto* kept = call<const PluginFields*>("IPluginV3OneRuntime", "getFieldsToSerialize",
                                               capability(kRuntime));
  if (kept == nullptr) return;
  for (const PluginField& field : std::span(kept->fields, kept->count)) {
    require(field.type == kFloat32Field, kTitle, " keeps only fields of one float");
    step.fields.push_back({field.name, *static_cast<const float*>(field.data)});
  }
}

PluginRun load_plugin(const Step& step) {
  constexpr std::int32_t kRuntimePhase = 1;
  void* creator = find_creator(step.plugin);
  require(creator != nullptr, "no creator of the plugin ", step.plugin[0], " is registered");
  std::vector<PluginField> fields;
  for (const Field& field : step.fields) {
    fields.push_back({field.name.c_str(), &field.value, kFloat32Field, 1});
  }
  const PluginFields all{static_cast<std::int32_t>(fields.size()), fields.data()};
  const bool is_v2 = is_v2_creator(creator);
  void* made = call<void*>(is_v2 ? "IPluginCreator" : "IPluginCreatorV3One", "createPlugin",
                           creator, step.name.c_str(), &all, kRuntimePhase);
  require(made != nullptr, "the creator of ", step.plugin[0], " made no plugin");
  const std::shared_ptr<void> plugin(
      made, [is_v2](void* it) { call(is_v2 ? "IPluginV2" : "IPluginV3", "~", it); });
  return [plugin, is_v2](const Shape& shape, CUdeviceptr in, CUdeviceptr out, CUstream stream) {
    const TensorDescription both{dims_of(shape)};
    void* no_workspace = nullptr;
    const int status =
        is_v2
            ? call<int>("IPluginV2", "enqueue", plugin.get(), static_cast<int>(volume(shape)), &in,
                        &out, no_workspace, stream)
            : call<int>("IPluginV3OneRuntime", "enqueue",
                        call<void*>("IPluginV3", "getCapabilityInterface", plugin.get(), kRuntime),
                        &both, &both, &in, &out, no_workspace, stream);
    require(status == 0, "a plugin failed");
  };
}

}  // namespace rgpu::trt::test_double
