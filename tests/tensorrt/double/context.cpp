// The execution context, which runs a plan's steps in the program's stream.
#include <chrono>

#include "tests/tensorrt/double/engine.hpp"

namespace rgpu::trt::test_double {
namespace {

void check_range(const std::string& name, const Shape& given, const std::vector<Shape>& bounds) {
  const auto ordered = [](const Shape& low, const Shape& high) {
    return std::equal(low.begin(), low.end(), high.begin(), high.end(), std::less_equal());
  };
  require(ordered(bounds[kMin], given) && ordered(given, bounds[kMax]), show(given), " for ", name,
          " is not between ", show(bounds[kMin]), " and ", show(bounds[kMax]));
}

// One row for each axis. Like TensorRT, this waits for the stream, so it cannot be captured.
std::vector<std::int32_t> nonzero_places(CUdeviceptr input, const Shape& shape, CUstream stream) {
  std::vector<float> values(volume(shape));
  check(cuMemcpyDtoHAsync(values.data(), input, values.size() * sizeof(float), stream));
  check(cuStreamSynchronize(stream));
  std::vector<std::int32_t> places;
  std::int64_t stride = volume(shape);
  for (const std::int64_t size : shape) {
    stride /= size;
    for (std::int64_t at = 0; at < std::ssize(values); ++at) {
      if (values[at] != 0) places.push_back(static_cast<std::int32_t>(at / stride % size));
    }
  }
  return places;
}

}  // namespace

Context::Context(Engine& engine, std::int32_t strategy)
    : Object("IExecutionContext", &engine),
      engine_(engine),
      plan_(engine.plan),
      strategy_(strategy),
      addresses_(plan_.tensors.size()),
      allocators_(plan_.tensors.size()) {
  preset("EnqueueEmitsProfile", 1);
  for (const Tensor& tensor : plan_.tensors) {
    if (tensor.is_debug) debug_states_[tensor.name] = true;
  }
  set_profile(0);
}

void Context::set_profile(int profile) {
  const std::size_t needed = engine_.memory_size(profile);
  if (profile != profile_) input_shapes_.clear();
  profile_ = profile;
  if (strategy_ == kUserManaged || (strategy_ == kStatic && own_memory_)) return;
  memory_size_ = strategy_ == kStatic ? engine_.largest_memory_size() : needed;
  own_memory_ = std::make_unique<Memory>(allocator, memory_size_);
  memory_ = own_memory_->address();
}

void Context::set_shape(int tensor, const Shape& shape) {
  const Tensor& declared = plan_.tensors[tensor];
  require(plan_.is_input(tensor), declared.name, " is no input");
  const bool is_fixed = volume(declared.shape) >= 0;
  check_range(declared.name, shape,
              is_fixed ? std::vector(3, declared.shape)
                       : range_of(plan_.profiles[profile_], declared.name)->shapes);
  input_shapes_[tensor] = shape;
  found_shapes_.clear();
}

// Shape tensors are read anew each time.
std::vector<Shape> Context::shapes() const {
  std::map<int, Shape> values;
  for (const int input : plan_.inputs) {
    const Tensor& tensor = plan_.tensors[input];
    if (!tensor.is_shape || addresses_[input] == nullptr) continue;
    values[input] = read_values(addresses_[input], tensor.type, volume(tensor.shape));
    check_range(tensor.name, values[input],
                range_of(plan_.profiles[profile_], tensor.name)->values);
  }
  return plan_.infer(input_shapes_, values);
}

std::vector<const char*> Context::unspecified() const {
  std::vector<const char*> names;
  for (const int input : plan_.inputs) {
    const Tensor& tensor = plan_.tensors[input];
    if (tensor.is_shape ? addresses_[input] == nullptr
                        : volume(tensor.shape) < 0 && !input_shapes_.contains(input)) {
      names.push_back(tensor.name.c_str());
    }
  }
  return names;
}

CUdeviceptr Context::place_output(int tensor, const Shape& shape, CUstream stream) {
  void* allocator = allocators_[tensor];
  if (allocator == nullptr) return reinterpret_cast<CUdeviceptr>(addresses_[tensor]);
  const char* name = plan_.tensors[tensor].name.c_str();
  const std::size_t size = volume(shape) * size_of(plan_.tensors[tensor].type);
  const auto place = call<CUdeviceptr>("IOutputAllocator", "reallocateOutputAsync", allocator, name,
                                       addresses_[tensor], size, Word{256}, stream);
  require(place != 0, "the output allocator gave no memory for ", name);
  const Dims dims = dims_of(shape);
  call("IOutputAllocator", "notifyShape", allocator, name, &dims);
  return place;
}

void Context::run(const Step& step, std::vector<Shape>& shapes, std::vector<CUdeviceptr>& places,
                  CUstream stream) {
  if (step.kind == Step::kHandedOver) {
    if (&step == &plan_.steps.front()) run_model(shapes, stream);
    return;
  }
  Shape& shape = shapes[step.output];
  CUdeviceptr& out = places[step.output];
  const bool is_constant = step.kind == Step::kConstant;
  const int first = is_constant ? step.output : step.inputs.front();
  const int last = is_constant ? step.output : step.inputs.back();
  const CUdeviceptr in =
      is_constant ? engine_.weights->address() + step.weights_offset : places[first];
  std::vector<std::int32_t> indices;
  if (step.kind == Step::kNonZero) {
    indices = nonzero_places(in, shapes[first], stream);
    shape[1] = std::ssize(indices) / shape[0];
    found_shapes_[step.output] = shape;
  }
  if (is_constant) out = in;
  if (plan_.is_output(step.output)) out = place_output(step.output, shape, stream);
  const std::int64_t count = volume(shape);
  switch (step.kind) {
    case Step::kProduct:
      return launch("product", stream, out, count,
                    {in, places[last], Word(shape[1]), Word(shapes[first][1]), Word(step.option)});
    case Step::kCombine:
      return launch("combine", stream, out, count,
                    {in, Word(volume(shapes[first])), places[last], Word(volume(shapes[last])),
                     Word(step.option)});
    case Step::kRelu:
      return launch_affine(stream, out, count, in, 1, 0, 0);
    case Step::kSoftmax:
      return launch("softmax", stream, out, count / shape.back(), {in, Word(shape.back())});
    case Step::kPlugin:
      return engine_.plugins.at(&step)(shape, in, out, stream);
    case Step::kNonZero:
      if (count != 0) check(cuMemcpyHtoDAsync(out, indices.data(), count * sizeof(int), stream));
      return;
    default:
      if (out != in) check(cuMemcpyDtoDAsync(out, in, count * sizeof(float), stream));
  }
}

// In the order of the stream, for which it waits.
void Context::run_model(const std::vector<Shape>& shapes, CUstream stream) {
  std::vector<OnnxRuntime::Values> given;
  given.reserve(plan_.inputs.size());
  for (const int input : plan_.inputs) {
    const std::size_t size = volume(shapes[input]) * size_of(plan_.tensors[input].type);
    given.push_back({shapes[input], std::string(size, 0)});
    check(cuMemcpyDtoHAsync(given.back().bytes.data(),
                            reinterpret_cast<CUdeviceptr>(addresses_[input]), size, stream));
  }
  check(cuStreamSynchronize(stream));
  const std::vector<OnnxRuntime::Values> results = engine_.session->run(std::move(given));
  for (std::size_t index = 0; index < results.size(); ++index) {
    const int output = plan_.steps[index].output;
    const auto& [shape, bytes] = results[index];
    if (!plan_.is_output(output)) continue;
    if (volume(shapes[output]) < 0) found_shapes_[output] = shape;
    require(
        shape == shapes[output] || (volume(shapes[output]) < 0 && allocators_[output] != nullptr),
        plan_.tensors[output].name, " is ", show(shape), ", which needs an output allocator");
    const CUdeviceptr place = place_output(output, shape, stream);
    if (!bytes.empty()) check(cuMemcpyHtoDAsync(place, bytes.data(), bytes.size(), stream));
  }
  check(cuStreamSynchronize(stream));
}

void Context::enqueue(CUstream stream) {
  require(engine_.missing.empty(), "the engine has no weights until it is refitted");
  for (const char* name : unspecified()) require(false, "the shape of ", name, " is not set");
  std::vector<Shape> all = shapes();
  const std::vector<std::size_t> offsets = engine_.offsets(all);
  require(offsets.back() <= memory_size_, "the context needs ", offsets.back(),
          " bytes of device memory, and has ", memory_size_);
  std::vector<CUdeviceptr> places;
  for (int tensor = 0; tensor < std::ssize(all); ++tensor) {
    const bool is_given = plan_.is_input(tensor) || plan_.is_output(tensor);
    require(!is_given || addresses_[tensor] != nullptr || allocators_[tensor] != nullptr,
            "the address of ", plan_.tensors[tensor].name, " is not set");
    places.push_back(is_given ? reinterpret_cast<CUdeviceptr>(addresses_[tensor])
                              : memory_ + offsets[tensor]);
  }
  use_device();
  times_.clear();
  void* listener = setting<void*>("DebugListener");
  for (const Step& step : plan_.steps) {
    const auto start = std::chrono::steady_clock::now();
    run(step, all, places, stream);
    if (setting<void*>("Profiler") != nullptr && step.kind != Step::kConstant) {
      check(cuStreamSynchronize(stream));
      const std::chrono::duration<float, std::milli> time =
          std::chrono::steady_clock::now() - start;
      times_.emplace_back(step.name.c_str(), time.count());
    }
    const Tensor& made = plan_.tensors[step.output];
    if (listener != nullptr && made.is_debug && debug_states_[made.name]) {
      const Dims dims = dims_of(all[step.output]);
      call<bool>("IDebugListener", "processDebugTensor", listener, places[step.output], 0,
                 made.type, &dims, made.name.c_str(), stream);
    }
  }
  if (auto* consumed = setting<CUevent>("InputConsumedEvent"))
    check(cuEventRecord(consumed, stream));
  if (setting<bool>("EnqueueEmitsProfile")) report_times();
}

void Context::report_times() {
  void* profiler = setting<void*>("Profiler");
  if (profiler == nullptr) return;
  for (const auto& [name, time] : times_)
    call("IProfiler", "reportLayerTime", profiler, name, time);
}

bool Context::serve(const Call& c) {
  if (c.is("getEngine")) return c.give(&engine_);
  if (c.is("getOptimizationProfile")) return c.give(profile_);
  if (c.is("allInputDimensionsSpecified") || c.is("allInputShapesSpecified")) {
    return c.give(unspecified().empty());
  }
  if (c.is("updateDeviceMemorySizeForShapes")) return c.give(engine_.offsets(shapes()).back());
  if (c.is("inferShapes")) {
    shapes();
    return c.give_ids(unspecified());
  }
  if (c.is("enqueueV3")) {
    enqueue(c.get<CUstream>(0));
  } else if (c.is("execute")) {
    void** given = c.get<void**>(0);
    for (const int tensor : plan_.inputs) addresses_[tensor] = *given++;
    for (const int tensor : plan_.outputs) addresses_[tensor] = *given++;
    enqueue(nullptr);
    check(cuStreamSynchronize(nullptr));
  } else if (c.is("setOptimizationProfileAsync")) {
    set_profile(c.number(0));
  } else if (c.is("setDeviceMemory")) {
    memory_ = c.get<CUdeviceptr>(0);
    memory_size_ = c.count() == 2 ? c.get<std::size_t>(1) : engine_.largest_memory_size();
  } else if (c.is("reportToProfiler")) {
    report_times();
  } else if (c.is("setAuxStreams")) {
    unsigned flags = 0;
    for (int at = 0; at < c.number(1); ++at)
      check(cuStreamGetFlags(c.get<CUstream*>(0)[at], &flags));
  } else {
    return serve_debugging(c) || serve_tensor(c);
  }
  return c.give(true);
}

bool Context::serve_debugging(const Call& c) {
  if (c.is("setAllTensorsDebugState")) {
    for (auto& entry : debug_states_) entry.second = c.get<bool>(0);
    return c.give(true);
  }
  if (!c.is("setTensorDebugState") && !c.is("getDebugState")) return false;
  require(debug_states_.contains(c.string(0)), c.string(0), " is no debug tensor");
  if (c.is("getDebugState")) return c.give(debug_states_[c.string(0)]);
  debug_states_[c.string(0)] = c.get<bool>(1);
  return c.give(true);
}

bool Context::serve_tensor(const Call& c) {
  if (c.count() == 0 || c.method.parameters[0].type != "char const*" || c.is("setName"))
    return false;
  const int tensor = engine_.find(c.string(0));
  if (c.is("getTensorAddress") || c.is("getOutputTensorAddress")) return c.give(addresses_[tensor]);
  if (c.is("getOutputAllocator")) return c.give(allocators_[tensor]);
  if (c.is("getTensorShape")) {
    if (input_shapes_.contains(tensor)) return c.give(dims_of(input_shapes_[tensor]));
    return c.give(
        dims_of(found_shapes_.contains(tensor) ? found_shapes_[tensor] : shapes()[tensor]));
  }
  if (c.is("getTensorStrides")) {
    const Shape shape = shapes()[tensor];
    Shape strides;
    for (auto axis = shape.begin(); axis != shape.end(); ++axis) {
      strides.push_back(volume({axis + 1, shape.end()}));
    }
    return c.give(dims_of(strides));
  }
  if (c.is("getMaxOutputSize")) {
    std::vector<Shape> all = shapes();
    for (const Step& step : plan_.steps) {
      if (step.kind == Step::kNonZero) all[step.output][1] = volume(all[step.inputs[0]]);
    }
    require(volume(all[tensor]) >= 0, "the inputs' shapes are not set");
    return c.give(volume(all[tensor]) * size_of(plan_.tensors[tensor].type));
  }
  if (c.is("setInputShape")) {
    set_shape(tensor, shape_of(c.dims(1)));
  } else if (c.is("setOutputAllocator")) {
    require(plan_.is_output(tensor), c.string(0), " is no output");
    allocators_[tensor] = c.pointer(1);
  } else if (c.method.name.ends_with("TensorAddress")) {
    require(c.is("setTensorAddress") || c.is("setInputTensorAddress") == plan_.is_input(tensor),
            c.string(0), " goes the other way");
    require(c.get<Word>(1) % size_of(plan_.tensors[tensor].type) == 0, "the address of ",
            c.string(0), " is misaligned");
    addresses_[tensor] = c.pointer(1);
  } else {
    return false;
  }
  return c.give(true);
}

}  // namespace rgpu::trt::test_double
