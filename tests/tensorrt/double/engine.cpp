// The runtime and the engine, with its inspector and refitter.
#include "tests/tensorrt/double/engine.hpp"

#include "tests/tensorrt/double/network.hpp"

namespace rgpu::trt::test_double {
namespace {

class Inspector : public Object {
 public:
  explicit Inspector(Engine& engine) : Object("IEngineInspector", &engine), plan_(engine.plan) {}

 private:
  bool serve(const Call& c) override {
    if (c.is("getLayerInformation")) {
      require(c.get<std::uint32_t>(0) < plan_.steps.size(), "there is no layer ", c.number(0));
      return c.give(text_ = describe(plan_.steps[c.number(0)], c.number(1) != 0));
    }
    if (!c.is("getEngineInformation")) return false;
    const bool as_json = c.number(0) != 0;
    std::string layers;
    for (const Step& step : plan_.steps) {
      layers += text(layers.empty() ? "" : as_json ? ", " : "\n", describe(step, as_json));
    }
    const std::string maker = text(kTitle, " ", table().release());
    text_ = as_json ? text(R"({"Maker": ")", maker, R"(", "Calibration": ")", plan_.calibration,
                           R"(", "Layers": [)", layers, "]}")
                    : text(maker, "\n", layers);
    return c.give(text_);
  }

  std::string describe(const Step& step, bool as_json) const {
    void* context = setting<void*>("ExecutionContext");
    const std::string shape =
        show(context != nullptr ? object_at<Context>(context).shapes()[step.output]
                                : plan_.tensors[step.output].shape);
    if (!as_json) return text(step.name, " ", shape);
    return text(R"({"Name": ")", step.name, R"(", "Shape": )", shape, "}");
  }

  const Plan& plan_;
  std::string text_;  // each answer overwrites the last
};

class EngineRefitter : public Refitter {
 public:
  explicit EngineRefitter(Engine& engine) : Refitter("IRefitter", nullptr), engine_(engine) {
    require(engine.plan.is_refittable, "the engine was not built to be refitted");
  }

  void set(const std::string& name, const Weights& values, bool on_host) override {
    const Step& step = constant(&Step::weights_name, name);
    require(values.type == kFloat && values.count == volume(step.shape), name, " has ",
            volume(step.shape), " floats");
    given_[name] = {values, on_host};
  }

  void refit(CUstream stream) override {
    require(missing(&Step::weights_name).empty(), "weights are missing");
    use_device();
    for (const auto& [name, given] : given_) {
      const CUdeviceptr to =
          engine_.weights->address() + constant(&Step::weights_name, name).weights_offset;
      const void* from = given.weights.values;
      const std::size_t size = given.weights.count * sizeof(float);
      check(given.on_host
                ? cuMemcpyHtoDAsync(to, from, size, stream)
                : cuMemcpyDtoDAsync(to, reinterpret_cast<CUdeviceptr>(from), size, stream));
    }
    engine_.missing.clear();
  }

  std::vector<const char*> names() const override { return all(&Step::weights_name); }

 private:
  struct Given {
    Weights weights;
    bool on_host = true;
  };
  using Name = std::string Step::*;

  const Step& constant(Name kind, const std::string& name) const {
    for (const Step& step : engine_.plan.steps) {
      if (step.kind == Step::kConstant && step.*kind == name) return step;
    }
    throw Failure("the engine has no weights named " + name);
  }

  std::vector<const char*> all(Name kind) const {
    std::vector<const char*> found;
    for (const Step& step : engine_.plan.steps) {
      if (step.kind == Step::kConstant) found.push_back((step.*kind).c_str());
    }
    return found;
  }

  std::vector<const char*> missing(Name kind) const {
    std::vector<const char*> found;
    for (const char* name : engine_.missing) {
      if (!given_.contains(name))
        found.push_back((constant(&Step::weights_name, name).*kind).c_str());
    }
    return found;
  }

  const Given& given(const Call& c) const {
    require(given_.contains(c.string(0)), c.string(0), " has not been set");
    return given_.at(c.string(0));
  }

  bool serve(const Call& c) override {
    constexpr std::int32_t kConstantRole = 4;
    if (c.is("getAllWeights")) return c.give_ids(names());
    if (c.is("getMissingWeights")) return c.give_ids(missing(&Step::weights_name));
    if (c.is("getAll") || c.is("getMissing")) {
      const auto layers = c.is("getAll") ? all(&Step::name) : missing(&Step::name);
      const std::size_t room = c.pointer(2) != nullptr ? c.number(0) : 0;
      std::fill_n(c.get<std::int32_t*>(2), std::min(room, layers.size()), kConstantRole);
      return c.give_ids(layers);
    }
    if (c.is("getNamedWeights")) return c.give(given(c).weights);
    if (c.is("getWeightsLocation")) return c.give(given(c).on_host);
    if (c.is("unsetNamedWeights")) return c.give(given_.erase(c.string(0)));
    if (c.is("getWeightsPrototype")) {
      return c.give(
          Weights{kFloat, nullptr, volume(constant(&Step::weights_name, c.string(0)).shape)});
    }
    if (c.is("setNamedWeights") || c.is("setNamedWeightsWithLocation")) {
      set(c.string(0), c.get<Weights>(1), c.count() == 2 || c.number(2) != 0);
    } else if (c.is("setWeights")) {
      require(c.number(1) == kConstantRole, "the layer has no weights in that role");
      set(constant(&Step::name, c.string(0)).weights_name, c.get<Weights>(2), true);
    } else if (c.is("refitCudaEngineAsync")) {
      refit(c.get<CUstream>(0));
    } else if (c.is("refitCudaEngine")) {
      refit(nullptr);
      check(cuStreamSynchronize(nullptr));
    } else {
      return false;
    }
    return c.give(true);
  }

  Engine& engine_;
  std::map<std::string, Given> given_;
};

class Runtime : public Object {
 public:
  Runtime() : Object("IRuntime", nullptr) {
    preset("MaxThreads", 1);
    preset("DLACore", -1);
  }

 private:
  bool serve(const Call& c) override {
    if (!c.is("deserializeCudaEngine")) return false;
    if (c.count() == 2)
      return c.give(make_engine(*this, {c.get<const char*>(0), c.get<std::size_t>(1)}));
    return c.give(read(c.pointer(0), c.method.parameters[0].type == "IStreamReaderV2&"));
  }

  // The second kind of reader puts the weights straight into device memory.
  Object* read(void* reader, bool is_v2) {
    const auto take = [&](void* place, std::size_t size) {
      const char* type = is_v2 ? "IStreamReaderV2" : "IStreamReader";
      require(size == 0 || call<std::size_t>(type, "read", reader, place, size, CUstream{}) == size,
              "the engine is cut short");
    };
    require(!is_v2 || call<bool>("IStreamReaderV2", "seek", reader, std::int64_t{0}, 0),
            "the reader cannot seek");
    Header header;
    take(&header, sizeof header);
    header.check();
    std::string plan(header.plan_size, 0);
    std::string weights(header.weights_size, 0);
    take(plan.data(), plan.size());
    if (!is_v2 || weights.empty()) {
      take(weights.data(), weights.size());
      const std::string_view first(reinterpret_cast<const char*>(&header), sizeof header);
      return make_engine(*this, text(first, plan, weights));
    }
    auto memory = std::make_unique<Memory>(allocator, weights.size());
    take(reinterpret_cast<void*>(memory->address()), weights.size());
    check(cuMemcpyDtoH(weights.data(), memory->address(), weights.size()));
    return new Engine(*this, header.read_plan(plan, weights), std::move(memory), true);
  }
};

}  // namespace

Object* make_runtime() { return new Runtime; }

Object* make_refitter(void* engine) { return new EngineRefitter(object_at<Engine>(engine)); }

Object* make_engine(const Object& parent, std::string_view bytes) {
  Header header;
  require(bytes.size() >= sizeof header, "this is no engine of ", kTitle);
  bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(&header), sizeof header));
  header.check();
  const std::string_view weights = bytes.substr(std::min(header.plan_size, bytes.size()));
  Plan plan = header.read_plan(bytes.substr(0, header.plan_size), weights);
  auto memory = std::make_unique<Memory>(parent.allocator, plan.weights_size);
  if (!weights.empty()) check(cuMemcpyHtoD(memory->address(), weights.data(), weights.size()));
  return new Engine(parent, std::move(plan), std::move(memory), !weights.empty());
}

Engine::Engine(const Object& parent, Plan read, std::unique_ptr<Memory> memory, bool has_weights)
    : Object("ICudaEngine", &parent),
      plan(std::move(read)),
      weights(std::move(memory)),
      io_(plan.inputs) {
  io_.insert(io_.end(), plan.outputs.begin(), plan.outputs.end());
  if (!plan.model.empty()) session.emplace(plan.model);
  for (const Step& step : plan.steps) {
    if (step.kind == Step::kPlugin) plugins[&step] = load_plugin(step);
    if (step.kind == Step::kConstant && !has_weights) missing.push_back(step.weights_name.c_str());
  }
}

int Engine::find(const std::string& name) const {
  for (const int tensor : io_) {
    if (plan.tensors[tensor].name == name) return tensor;
  }
  throw Failure("the engine has no input or output named " + name);
}

const Profile& Engine::profile(std::uint32_t number) const {
  require(number < plan.profiles.size(), "there is no profile ", static_cast<int>(number));
  return plan.profiles[number];
}

std::vector<std::size_t> Engine::offsets(const std::vector<Shape>& shapes) const {
  std::vector<std::size_t> found(shapes.size() + 1);
  for (const Step& step : plan.steps) {
    if (step.kind == Step::kConstant || plan.is_output(step.output)) continue;
    require(volume(shapes[step.output]) >= 0, "the shape of ", step.name, " is not known");
    found[step.output] = found.back();
    found.back() += aligned(volume(shapes[step.output]) * sizeof(float));
  }
  return found;
}

std::size_t Engine::memory_size(int number) const {
  return offsets(plan.infer_at(profile(number), kMax)).back();
}

std::size_t Engine::largest_memory_size() const {
  std::size_t size = 0;
  for (int number = 0; number < std::ssize(plan.profiles); ++number) {
    size = std::max(size, memory_size(number));
  }
  return size;
}

std::string Engine::bytes(bool with_weights) const {
  std::string values(with_weights && missing.empty() ? plan.weights_size : 0, 0);
  use_device();
  if (!values.empty()) check(cuMemcpyDtoH(values.data(), weights->address(), values.size()));
  return serialize(plan, values);
}

bool Engine::serve(const Call& c) {
  if (c.is("getName")) return c.give(plan.name);
  if (c.is("getNbLayers")) return c.give(plan.steps.size());
  if (c.is("getNbIOTensors")) return c.give(io_.size());
  if (c.is("getNbOptimizationProfiles")) return c.give(plan.profiles.size());
  if (c.is("isRefittable")) return c.give(plan.is_refittable);
  if (c.is("getProfilingVerbosity")) return c.give(plan.verbosity);
  if (c.is("getEngineStat")) return c.give(c.number(0) == 0 ? plan.weights_size : 0);
  if (c.is("getDeviceMemorySize")) return c.give(largest_memory_size());
  if (c.is("getDeviceMemorySizeForProfile")) return c.give(memory_size(c.number(0)));
  for (const char* absent : {"getEngineCapability", "getTacticSources", "getNbAuxStreams",
                             "getHardwareCompatibilityLevel", "getStreamableWeightsSize"}) {
    if (c.is(absent)) return c.give(0);
  }
  if (c.is("getIOTensorName")) {
    require(c.get<std::uint32_t>(0) < io_.size(), "there is no tensor ", c.number(0));
    return c.give(plan.tensors[io_[c.number(0)]].name);
  }
  if (c.is("serialize")) return c.give(make_host_memory(bytes(true)));
  if (c.is("serializeWithConfig")) {
    return c.give(make_host_memory(bytes((c.object<Object>(0).setting<int>("Flags") & 1) == 0)));
  }
  if (c.is("createSerializationConfig")) return c.give(new Object("ISerializationConfig", this));
  if (c.is("createRuntimeConfig")) return c.give(new Object("IRuntimeConfig", this));
  if (c.is("createEngineInspector")) return c.give(new Inspector(*this));
  if (c.is("createExecutionContext")) return c.give(new Context(*this, c.number(0)));
  if (c.is("createExecutionContextWithoutDeviceMemory")) {
    return c.give(new Context(*this, kUserManaged));
  }
  if (c.is("createExecutionContextWithRuntimeConfig")) {
    if (c.pointer(0) == nullptr) return c.give(new Context(*this, kStatic));
    return c.give(
        new Context(*this, c.object<Object>(0).setting<int>("ExecutionContextAllocationStrategy")));
  }
  return c.count() != 0 && c.method.parameters[0].type == "char const*" && serve_tensor(c);
}

bool Engine::serve_tensor(const Call& c) {
  const std::string name = c.string(0);
  const auto is_named = [&](int tensor) { return plan.tensors[tensor].name == name; };
  if (c.is("isDebugTensor")) {
    return c.give(std::any_of(plan.steps.begin(), plan.steps.end(), [&](const Step& step) {
      return is_named(step.output) && plan.tensors[step.output].is_debug;
    }));
  }
  if (c.is("getTensorIOMode") && std::none_of(io_.begin(), io_.end(), is_named)) return c.give(0);
  const int number = find(name);
  const Tensor& tensor = plan.tensors[number];
  if (c.is("getTensorIOMode")) return c.give(plan.is_input(number) ? 1 : 2);
  if (c.is("getTensorShape")) return c.give(dims_of(tensor.shape));
  if (c.is("getTensorDataType")) return c.give(tensor.type);
  if (c.is("getTensorLocation") || c.is("isShapeInferenceIO")) return c.give(tensor.is_shape);
  if (c.is("getTensorBytesPerComponent")) return c.give(size_of(tensor.type));
  if (c.is("getTensorComponentsPerElement")) return c.give(1);
  if (c.is("getTensorFormat") || c.is("getAliasedInputTensor")) return c.give(0);
  if (c.is("getTensorFormatDesc")) return c.give(+"Row major linear");
  if (c.is("getTensorVectorizedDim")) return c.give(-1);
  if (c.is("getProfileShape")) {
    require(plan.is_input(number), name, " is no input");
    return c.give(dims_of(plan.infer_at(profile(c.number(1)), Selector(c.number(2)))[number]));
  }
  if (!c.is("getProfileTensorValues")) return false;
  require(tensor.is_shape, name, " is no shape tensor");
  const Shape& values = range_of(profile(c.number(1)), name)->values.at(c.number(2));
  if (c.method.name.ends_with("V2")) return c.give(values.data());
  return c.give(narrow_.emplace_back(values.begin(), values.end()).data());
}

}  // namespace rgpu::trt::test_double
