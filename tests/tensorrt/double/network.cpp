#include "tests/tensorrt/double/network.hpp"

#include "tests/tensorrt/double/onnx_runtime.hpp"

namespace rgpu::trt::test_double {
namespace {

class TensorObject : public Object {
 public:
  TensorObject(Network& network, int number)
      : Object("ITensor", &network), number(number), plan_(network.plan) {
    preset("AllowedFormats", 1);
  }

  const int number;

 private:
  bool serve(const Call& c) override {
    Tensor& own = plan_.tensors[number];
    if (c.is("getName")) return c.give(own.name);
    if (c.is("getType")) return c.give(own.type);
    if (c.is("getDimensions")) return c.give(dims_of(plan_.infer({}, {})[number]));
    if (c.is("isNetworkInput")) return c.give(plan_.is_input(number));
    if (c.is("isNetworkOutput")) return c.give(plan_.is_output(number));
    if (c.is("isShapeTensor") || c.is("getLocation")) return c.give(own.is_shape);
    if (c.is("isExecutionTensor")) return c.give(!own.is_shape);
    if (c.is("setName")) {
      own.name = c.string(0);
    } else if (c.is("setDimensions")) {
      own.shape = shape_of(c.dims(0));
    } else if (c.is("setType")) {
      require(c.number(0) == own.type, kTitle, " does not convert types");
    } else if (c.is("setDimensionName")) {
      settings_[text("DimensionName ", c.number(0))] = c.string(1);
    } else {
      return false;
    }
    return true;
  }

  Plan& plan_;
};

int tensor_in(const Call& c, std::size_t index) { return c.object<TensorObject>(index).number; }

void check_operation(int operation) {
  require(operation <= 4, kTitle, " has only SUM, PROD, MAX, MIN and SUB");
}

class Layer : public Object {
 public:
  Layer(const char* type, Network& network, std::size_t number)
      : Object(type, &network), network_(network), number_(number) {}

 private:
  bool serve(const Call& c) override {
    Step& step = network_.plan.steps[number_];
    if (c.is("getType")) return c.give(std::stoi(type().kind));
    if (c.is("getName")) return c.give(step.name);
    if (c.is("getNbInputs")) return c.give(step.inputs.size());
    if (c.is("getNbOutputs")) return c.give(1);
    if (c.is("getOutput")) return c.give(c.number(0) == 0 ? network_.tensor(step.output) : nullptr);
    if (c.is("getInput")) {
      const auto index = c.get<std::uint32_t>(0);
      return c.give(index < step.inputs.size() ? network_.tensor(step.inputs[index]) : nullptr);
    }
    if (c.is("getOperation")) return c.give(c.count() == 1 && c.number(0) == 0 ? 0 : step.option);
    if (c.is("precisionIsSet")) return c.give(settings_.contains("Precision"));
    if (c.is("outputTypeIsSet")) return c.give(settings_.contains("OutputType 0"));
    if (c.is("getWeights")) return c.give(network_.weights[number_]);
    if (c.is("getDimensions") || c.is("getReshapeDimensions")) return c.give(dims_of(step.shape));
    return serve_change(c, step);
  }

  bool serve_change(const Call& c, Step& step) {
    if (c.is("setName")) {
      step.name = c.string(0);
    } else if (c.is("setWeights")) {
      network_.weights[number_] = c.get<Weights>(0);
    } else if (c.is("setDimensions") || c.is("setReshapeDimensions")) {
      step.shape = shape_of(c.dims(0));
    } else if (c.is("setOperation") && step.kind == Step::kCombine) {
      check_operation(c.number(0));
      step.option = c.number(0);
    } else if (c.is("setInput")) {
      const int tensor = tensor_in(c, 1);
      require(step.kind == Step::kShuffle && c.number(0) == 1 && network_.plan.is_input(tensor),
              kTitle, " takes only a network's input, as a shuffle's shape");
      step.inputs = {step.inputs[0], tensor};
      network_.plan.tensors[tensor].is_shape = true;
    } else {
      return false;
    }
    return true;
  }

  Network& network_;
  std::size_t number_;
};

int element(const std::vector<int>& numbers, std::uint32_t index) {
  require(index < numbers.size(), "there are only ", numbers.size());
  return numbers[index];
}

}  // namespace

Network::Network(Object& builder, std::uint32_t flags)
    : Object("INetworkDefinition", &builder), builder_(builder) {
  preset("Flags", flags);
}

int Network::add_tensor(Tensor tensor) {
  const int number = static_cast<int>(tensors_.size());
  plan.tensors.push_back(std::move(tensor));
  tensors_.push_back(std::make_unique<TensorObject>(*this, number));
  return number;
}

int Network::add_input(const std::string& name, std::int32_t type, const Shape& shape) {
  require(type == kFloat || type == kInt32 || type == kInt64, kTitle, " lacks the type ", type);
  for (const Tensor& other : plan.tensors) require(other.name != name, name, " exists already");
  return plan.inputs.emplace_back(add_tensor({name, type, shape}));
}

int Network::add(const char* type, Step step) {
  step.name = text("(Unnamed Layer* ", layers_.size(), ")");
  step.output = add_tensor({step.name + "_output", step.kind == Step::kNonZero ? kInt32 : kFloat});
  layers_.push_back(std::make_unique<Layer>(type, *this, layers_.size()));
  return plan.steps.emplace_back(std::move(step)).output;
}

int Network::add_constant(const Shape& shape, const Weights& values) {
  require(values.type == kFloat, kTitle, " has only float constants");
  require(values.count == volume(shape), values.count, " weights do not fill ", show(shape));
  weights[layers_.size()] = values;
  return add("IConstantLayer", {.kind = Step::kConstant, .shape = shape});
}

void Network::mark_output(int tensor) {
  require(!plan.is_input(tensor), "an input cannot be an output");
  if (!plan.is_output(tensor)) plan.outputs.push_back(tensor);
}

// An output's size that is neither fixed nor named after an input's counts as depending on data.
void Network::hand_over(const std::string& model) {
  const OnnxRuntime session(model);
  plan = {.name = plan.name, .model = model};
  weights.clear();
  layers_.clear();
  tensors_.clear();
  std::map<std::string, Shape> sources;
  for (const auto& [tensor, size_names] : session.inputs) {
    const int input = plan.inputs.emplace_back(add_tensor(tensor));
    for (int axis = 0; axis < std::ssize(size_names); ++axis) {
      if (!size_names[axis].empty()) sources.emplace(size_names[axis], Shape{input, axis});
    }
  }
  for (const auto& [tensor, size_names] : session.outputs) {
    Step step{.kind = Step::kHandedOver, .inputs = plan.inputs, .shape = tensor.shape};
    for (const std::string& name : size_names) step.sources.push_back(sources[name]);
    mark_output(add("IIdentityLayer", step));
    plan.tensors.back() = tensor;
  }
}

bool Network::serve_adding(const Call& c) {
  if (c.is("addConstant")) {
    add_constant(shape_of(c.dims(0)), c.get<Weights>(1));
  } else if (c.is("addMatrixMultiply")) {
    require(c.number(1) == 0 && c.number(3) <= 1, kTitle, " transposes only the second matrix");
    add("IMatrixMultiplyLayer", {Step::kProduct, {tensor_in(c, 0), tensor_in(c, 2)}, c.number(3)});
  } else if (c.is("addElementWise")) {
    check_operation(c.number(2));
    add("IElementWiseLayer", {Step::kCombine, {tensor_in(c, 0), tensor_in(c, 1)}, c.number(2)});
  } else if (c.is("addActivation")) {
    require(c.number(1) == 0, kTitle, " has only RELU");
    add("IActivationLayer", {Step::kRelu, {tensor_in(c, 0)}});
  } else if (c.is("addSoftMax")) {
    add("ISoftMaxLayer", {Step::kSoftmax, {tensor_in(c, 0)}});
  } else if (c.is("addShuffle") || c.is("addIdentity")) {
    add(c.is("addShuffle") ? "IShuffleLayer" : "IIdentityLayer",
        {Step::kShuffle, {tensor_in(c, 0)}});
  } else if (c.is("addNonZero")) {
    require(c.count() == 1 || c.number(1) == kInt32, kTitle, " has only INT32 indices");
    add("INonZeroLayer", {Step::kNonZero, {tensor_in(c, 0)}});
  } else if (c.is("addPluginV2") || c.is("addPluginV3")) {
    require(c.number(1) == 1, kTitle, " gives a plugin one input");
    Step step{Step::kPlugin, {object_at<TensorObject>(*c.get<void**>(0)).number}};
    describe_plugin(c.pointer(c.count() - 1), c.is("addPluginV2"), step);
    add(c.is("addPluginV2") ? "IPluginV2Layer" : "IPluginV3Layer", step);
  } else {
    return false;
  }
  return c.give(layers_.back().get());
}

bool Network::serve(const Call& c) {
  if (c.is("addInput")) {
    return c.give(tensor(add_input(c.string(0), c.number(1), shape_of(c.dims(2)))));
  }
  if (c.is("getBuilder")) return c.give(&builder_);
  if (c.is("getFlags")) return c.give(setting<std::uint32_t>("Flags"));
  if (c.is("getName")) return c.give(plan.name);
  if (c.is("getNbLayers")) return c.give(layers_.size());
  if (c.is("getNbInputs")) return c.give(plan.inputs.size());
  if (c.is("getNbOutputs")) return c.give(plan.outputs.size());
  if (c.is("getInput")) return c.give(tensor(element(plan.inputs, c.number(0))));
  if (c.is("getOutput")) return c.give(tensor(element(plan.outputs, c.number(0))));
  if (c.is("isDebugTensor")) return c.give(plan.tensors[tensor_in(c, 0)].is_debug);
  if (c.is("getLayer")) {
    require(c.get<std::uint32_t>(0) < layers_.size(), "there are only ", layers_.size());
    return c.give(layers_[c.number(0)].get());
  }
  if (c.is("setName")) {
    plan.name = c.string(0);
  } else if (c.is("markOutput")) {
    mark_output(tensor_in(c, 0));
  } else if (c.is("unmarkOutput")) {
    std::erase(plan.outputs, tensor_in(c, 0));
  } else if (c.is("markDebug") || c.is("unmarkDebug")) {
    plan.tensors[tensor_in(c, 0)].is_debug = c.is("markDebug");
  } else if (c.is("setWeightsName")) {
    // As in TensorRT, weights are known by their address.
    const auto found = std::find_if(weights.begin(), weights.end(), [&](const auto& entry) {
      return entry.second.values == c.get<Weights>(0).values;
    });
    if (found == weights.end()) throw Failure("the network does not use these weights");
    plan.steps[found->first].weights_name = c.string(1);
  } else {
    return serve_adding(c);
  }
  return c.give(true);
}

}  // namespace rgpu::trt::test_double
