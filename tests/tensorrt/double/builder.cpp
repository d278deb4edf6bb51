// The builder, with its configuration, profiles, timing cache and calibration.
#include <cmath>
#include <thread>

#include "tests/tensorrt/double/network.hpp"

namespace rgpu::trt::test_double {
namespace {

enum Flag : std::uint32_t { kInt8 = 1 << 1, kRefit = 1 << 4, kTf32 = 1 << 6 };

class ProfileObject : public Object {
 public:
  explicit ProfileObject(const Object& builder) : Object("IOptimizationProfile", &builder) {}

  Profile ranges;

 private:
  bool serve(const Call& c) override {
    if (c.is("isValid")) return c.give(true);
    if (c.count() == 0 || c.method.parameters[0].type != "char const*") return false;
    const std::string name = c.string(0);
    if (c.method.name.starts_with("set") && range_of(ranges, name) == nullptr) {
      ranges.push_back({name});
    }
    auto* range = const_cast<Range*>(range_of(ranges, name));
    if (range == nullptr) {
      return c.is("getDimensions") ? c.give(Dims{.rank = -1})
                                   : c.give(c.is("getNbShapeValues") ? -1 : 0);
    }
    if (c.is("getNbShapeValues")) return c.give(range->values[kMin].size());
    const int selector = c.number(1);
    const bool is_wide = c.method.name.ends_with("V2");
    if (c.is("getDimensions")) return c.give(dims_of(range->shapes.at(selector)));
    if (c.is("setDimensions")) return c.give(set(range->shapes, selector, shape_of(c.dims(2))));
    if (c.is("setShapeValues")) {
      const Shape values = read_values(c.pointer(2), is_wide ? kInt64 : kInt32, c.number(3));
      return c.give(set(range->values, selector, values));
    }
    const Shape& values = range->values.at(selector);
    if (is_wide) return c.give(values.data());
    return c.give(narrow_.emplace_back(values.begin(), values.end()).data());
  }

  static bool set(std::vector<Shape>& bounds, int selector, const Shape& shape) {
    for (int lower = 0; lower < selector; ++lower) {
      const Shape& other = bounds[lower];
      require(other.empty() || std::equal(other.begin(), other.end(), shape.begin(), shape.end(),
                                          std::less_equal()),
              show(shape), " is not at least ", show(other));
    }
    bounds.at(selector) = shape;
    return true;
  }

  std::deque<std::vector<std::int32_t>> narrow_;
};

class TimingCache : public Object {
 public:
  using Key = std::array<std::uint64_t, 2>;
  struct Value {
    std::uint64_t tactic = ~0ULL;
    float milliseconds = -1;
  };

  TimingCache(const Object& config, std::string_view bytes) : Object("ITimingCache", &config) {
    require(bytes.empty() ||
                (bytes.starts_with(kMagic) && bytes.size() % sizeof(Entry) == kMagic.size()),
            "this is no timing cache of ", kTitle);
    for (std::size_t at = kMagic.size(); at < bytes.size(); at += sizeof(Entry)) {
      Entry entry;
      bytes.copy(reinterpret_cast<char*>(&entry), sizeof entry, at);
      entries[entry.key] = {entry.tactic, static_cast<float>(entry.milliseconds)};
    }
  }

  std::map<Key, Value> entries;

 private:
  struct Entry {
    Key key{};
    std::uint64_t tactic = 0;
    double milliseconds = 0;
  };
  static constexpr std::string_view kMagic = "rgpu timings 1";

  Key key_in(const Call& c) const {
    Key key;
    std::memcpy(&key, c.pointer(0), sizeof key);
    return key;
  }

  bool serve(const Call& c) override {
    if (c.is("serialize")) {
      std::string bytes(kMagic);
      for (const auto& [key, value] : entries) {
        const Entry entry{key, value.tactic, value.milliseconds};
        bytes.append(reinterpret_cast<const char*>(&entry), sizeof entry);
      }
      return c.give(make_host_memory(bytes));
    }
    if (c.is("queryKeys")) {
      std::int64_t count = 0;
      for (const auto& entry : entries) {
        if (count == c.get<std::int64_t>(1)) break;
        std::memcpy(c.get<char*>(0) + sizeof(Key) * count++, &entry.first, sizeof(Key));
      }
      return c.give(entries.size());
    }
    if (c.is("query")) return c.give(entries.contains(key_in(c)) ? entries[key_in(c)] : Value());
    if (c.is("update")) {
      require(entries.contains(key_in(c)), "the cache has no such key");
      entries[key_in(c)] = *c.get<const Value*>(1);
    } else if (c.is("combine")) {
      for (const auto& entry : c.object<TimingCache>(0).entries) entries.insert(entry);
    } else if (c.is("reset")) {
      entries.clear();
    } else {
      return false;
    }
    return c.give(true);
  }
};

class Config : public Object {
 public:
  explicit Config(const Object& builder) : Object("IBuilderConfig", &builder) { reset(); }

  std::vector<const ProfileObject*> profiles;
  void* timing_cache = nullptr;

 private:
  void reset() {
    settings_.clear();
    profiles.clear();
    preset("Flags", kTf32);
    preset("BuilderOptimizationLevel", 3);
    preset("DLACore", -1);
  }

  bool serve(const Call& c) override {
    if (c.is("getNbOptimizationProfiles")) return c.give(profiles.size());
    if (c.is("getTimingCache")) return c.give(timing_cache);
    if (c.is("getNbPluginsToSerialize")) return c.give(plugins_.size());
    if (c.is("getPluginToSerialize")) return c.give(plugins_.at(c.number(0)));
    if (c.is("addOptimizationProfile")) {
      profiles.push_back(&c.object<ProfileObject>(0));
      return c.give(profiles.size() - 1);
    }
    if (c.is("createTimingCache")) {
      return c.give(new TimingCache(*this, {c.get<const char*>(0), c.get<std::size_t>(1)}));
    }
    if (c.is("setTimingCache")) {
      timing_cache = c.object<TimingCache>(0).address();
    } else if (c.is("setPluginsToSerialize")) {
      plugins_.assign(c.get<const char**>(0), c.get<const char**>(0) + c.number(1));
    } else if (c.is("reset")) {
      reset();
    } else {
      return false;
    }
    return c.give(true);
  }

  std::vector<std::string> plugins_;
};

class Phase {
 public:
  Phase(const Config& config, const char* name, const char* parent, std::size_t steps)
      : monitor_(config.setting<void*>("ProgressMonitor")), name_(name) {
    if (monitor_ != nullptr)
      call(kType, "phaseStart", monitor_, name, parent, static_cast<int>(steps));
  }
  Phase(const Phase&) = delete;
  ~Phase() {
    if (monitor_ != nullptr) call(kType, "phaseFinish", monitor_, name_);
  }

  void step() {
    require(monitor_ == nullptr || call<bool>(kType, "stepComplete", monitor_, name_, done_++),
            "the progress monitor cancelled the build");
  }

 private:
  static constexpr const char* kType = "IProgressMonitor";
  void* monitor_;
  const char* name_;
  int done_ = 0;
};

// Finds the largest magnitude of each input, unless the calibrator has that from an earlier build.
std::string calibrate(const Plan& plan, const Config& config, void* calibrator) {
  constexpr const char* kType = "IInt8Calibrator";
  std::size_t size = 0;
  if (const char* cache = call<const char*>(kType, "readCalibrationCache", calibrator, &size)) {
    return {cache, size};
  }
  void* own = config.setting<void*>("CalibrationProfile");
  const std::vector<Shape> shapes =
      plan.infer_at(own != nullptr ? object_at<ProfileObject>(own).ranges : plan.profiles[0], kOpt);
  std::vector<const char*> names;
  for (const int input : plan.inputs) names.push_back(plan.tensors[input].name.c_str());
  std::vector<CUdeviceptr> batch(names.size());
  std::vector<float> largest(names.size());
  std::string found = text("algorithm ", call<int>(kType, "getAlgorithm", calibrator));
  found += text(", batches of ", call<int>(kType, "getBatchSize", calibrator));
  while (call<bool>(kType, "getBatch", calibrator, batch.data(), names.data(),
                    static_cast<int>(names.size()))) {
    for (std::size_t index = 0; index < names.size(); ++index) {
      std::vector<float> values(volume(shapes[plan.inputs[index]]));
      check(cuMemcpyDtoH(values.data(), batch[index], values.size() * sizeof(float)));
      for (const float value : values) largest[index] = std::max(largest[index], std::abs(value));
    }
  }
  for (std::size_t index = 0; index < names.size(); ++index) {
    found += text(", ", names[index], " up to ", largest[index]);
  }
  call(kType, "writeCalibrationCache", calibrator, found.data(), found.size());
  return found;
}

class Builder : public Object {
 public:
  Builder() : Object("IBuilder", nullptr) { preset("MaxThreads", 1); }

 private:
  bool serve(const Call& c) override {
    if (c.is("createNetwork")) return c.give(new Network(*this, c.number(0)));
    if (c.is("createBuilderConfig")) return c.give(new Config(*this));
    if (c.is("createOptimizationProfile")) {
      return c.give(profiles_.emplace_back(std::make_unique<ProfileObject>(*this)).get());
    }
    if (c.method.name.starts_with("platformHas")) return c.give(c.is("platformHasFastInt8"));
    if (c.is("isNetworkSupported")) return c.give(!checked_plan(c).steps.empty());
    if (c.is("buildSerializedNetwork")) return c.give(make_host_memory(build(c)));
    if (c.is("buildEngineWithConfig")) return c.give(make_engine(*this, build(c)));
    if (!c.is("buildSerializedNetworkToStream")) return false;
    const std::string bytes = build(c);
    const std::string_view all = bytes;
    for (const std::string_view part :
         {all.substr(0, sizeof(Header)), all.substr(sizeof(Header))}) {
      require(call<std::size_t>("IStreamWriter", "write", c.pointer(2), part.data(), part.size()) ==
                  part.size(),
              "the writer did not take the engine");
    }
    return c.give(true);
  }

  static Plan checked_plan(const Call& c) {
    const auto& config = c.object<Config>(1);
    Plan plan = c.object<Network>(0).plan;
    require(!plan.outputs.empty(), "the network has no output");
    for (const ProfileObject* profile : config.profiles) plan.profiles.push_back(profile->ranges);
    if (plan.profiles.empty()) plan.profiles.emplace_back();
    for (const Profile& profile : plan.profiles) {
      for (const Selector selector : {kMin, kOpt, kMax}) plan.infer_at(profile, selector);
    }
    const std::vector<Shape> shapes = plan.infer({}, {});
    for (const Step& step : plan.steps) plan.tensors[step.output].shape = shapes[step.output];
    plan.is_refittable = (config.setting<std::uint32_t>("Flags") & kRefit) != 0;
    plan.verbosity = config.setting<std::int32_t>("ProfilingVerbosity");
    return plan;
  }

  std::string build(const Call& c) {
    const auto& config = c.object<Config>(1);
    Plan plan = checked_plan(c);
    Phase whole(config, "build", nullptr, 2);
    log(kInfo, text("Building ", plan.steps.size(), " layers"));
    std::thread([this] { log(kInfo, "A second thread is helping"); }).join();
    const Memory workspace(allocator, 1024);
    check(cuMemsetD8Async(workspace.address(), 0, 1024, config.setting<CUstream>("ProfileStream")));
    check(cuStreamSynchronize(config.setting<CUstream>("ProfileStream")));
    void* calibrator = config.setting<void*>("Int8Calibrator");
    if (calibrator != nullptr && (config.setting<std::uint32_t>("Flags") & kInt8) != 0) {
      plan.calibration = calibrate(plan, config, calibrator);
    }
    whole.step();
    const std::string weights = take_layers(plan, c.object<Network>(0), config);
    whole.step();
    return serialize(plan, weights);
  }

  // Returns the weights, which are read only now.
  std::string take_layers(Plan& plan, const Network& network, const Config& config) const {
    Phase layers(config, "layers", "build", plan.steps.size());
    std::string weights;
    int known = 0;
    for (std::size_t number = 0; number < plan.steps.size(); ++number) {
      Step& step = plan.steps[number];
      const Shape& shape = plan.tensors[step.output].shape;
      if (step.kind == Step::kConstant) {
        const Weights& given = network.weights.at(number);
        require(given.count == volume(shape), step.name, ": the weights do not fill ", show(shape));
        if (step.weights_name.empty()) step.weights_name = step.name + " CONSTANT";
        weights.resize(step.weights_offset = aligned(weights.size()));
        weights.append(static_cast<const char*>(given.values), given.count * sizeof(float));
      } else if (config.timing_cache != nullptr) {
        const TimingCache::Key key{checksum(step.name), checksum(show(shape))};
        const TimingCache::Value cost{Word(step.kind), 0.25F * static_cast<float>(shape.size())};
        known +=
            object_at<TimingCache>(config.timing_cache).entries.emplace(key, cost).second ? 0 : 1;
      }
      layers.step();
    }
    if (config.timing_cache != nullptr) log(kInfo, text("The timing cache had ", known, " layers"));
    plan.weights_size = weights.size();
    return weights;
  }

  std::vector<std::unique_ptr<ProfileObject>> profiles_;
};

}  // namespace

Object* make_builder() { return new Builder; }

}  // namespace rgpu::trt::test_double
