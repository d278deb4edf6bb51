#include "tests/tensorrt/double/onnx_runtime.hpp"

#include <dlfcn.h>

namespace rgpu::trt::test_double {
namespace {

// Places in its table of functions, OrtApi, which later releases only extend. Its wheel has no
// header.
enum class Ort {
  kGetErrorMessage = 2,
  kCreateEnv = 3,
  kCreateSessionFromArray = 8,
  kRun = 9,
  kCreateSessionOptions = 10,
  kSetIntraOpNumThreads = 24,
  kSessionGetInputCount = 30,  // each of these three is followed by the same for outputs
  kSessionGetInputTypeInfo = 33,
  kSessionGetInputName = 36,
  kCreateTensorWithDataAsOrtValue = 49,
  kGetTensorMutableData = 51,
  kCastTypeInfoToTensorInfo = 55,
  kGetTensorElementType = 60,
  kGetDimensionsCount = 61,
  kGetDimensions = 62,
  kGetSymbolicDimensions = 63,
  kGetTensorTypeAndShape = 65,
  kCreateCpuMemoryInfo = 69,
  kAllocatorFree = 76,
  kGetAllocatorWithDefaultOptions = 78,
  kReleaseStatus = 93,
  kReleaseMemoryInfo = 94,
  kReleaseSession = 95,
  kReleaseValue = 96,
  kReleaseTypeInfo = 98,
  kReleaseTensorTypeAndShapeInfo = 99,
  kReleaseSessionOptions = 100,
};

// ONNX's numbers, by DataType: float, half, int8, int32, bool, uint8, fp8, bfloat16 and int64.
constexpr std::array kOnnxTypes{1, 10, 3, 6, 9, 2, 17, 16, 7};

std::filesystem::path ort_path() { return own_file().parent_path() / "libonnxruntime.so"; }

template <class Result, class... Arguments>
Result ort_call(Ort slot, Arguments... arguments) {
  static void* const* const functions = [] {
    constexpr std::uint32_t kVersion = 16;
    using Base = void* const* (*const*)(std::uint32_t);
    setenv("ORT_DISABLE_TELEMETRY", "1", 1);
    void* library = dlopen(ort_path().c_str(), RTLD_NOW);
    if (library == nullptr) throw Failure(dlerror());
    return reinterpret_cast<Base (*)()>(dlsym(library, "OrtGetApiBase"))()[0](kVersion);
  }();
  return reinterpret_cast<Result (*)(Arguments...)>(functions[static_cast<int>(slot)])(
      arguments...);
}

template <class... Arguments>
void ort(Ort slot, Arguments... arguments) {
  void* status = ort_call<void*>(slot, arguments...);
  if (status == nullptr) return;
  const std::string message = ort_call<const char*>(Ort::kGetErrorMessage, status);
  ort_call<void>(Ort::kReleaseStatus, status);
  throw Failure("ONNX Runtime: " + message);
}

// For functions whose last parameter is for their result.
template <class Result = void*, class... Arguments>
Result ort_get(Ort slot, Arguments... arguments) {
  Result result{};
  ort(slot, arguments..., &result);
  return result;
}

std::shared_ptr<void> released_by(Ort slot, void* thing) {
  return {thing, [slot](void* it) { ort_call<void>(slot, it); }};
}

Shape ort_shape(void* facts) {
  Shape shape(ort_get<std::size_t>(Ort::kGetDimensionsCount, facts));
  ort(Ort::kGetDimensions, facts, shape.data(), shape.size());
  return shape;
}

std::vector<OnnxRuntime::Port> ports_of(void* session, bool are_outputs) {
  const auto way = [=](Ort slot) { return Ort(static_cast<int>(slot) + (are_outputs ? 1 : 0)); };
  void* allocator = ort_get(Ort::kGetAllocatorWithDefaultOptions);
  std::vector<OnnxRuntime::Port> ports(
      ort_get<std::size_t>(way(Ort::kSessionGetInputCount), session));
  for (std::size_t index = 0; index < ports.size(); ++index) {
    Tensor& tensor = ports[index].tensor;
    char* name = ort_get<char*>(way(Ort::kSessionGetInputName), session, index, allocator);
    tensor.name = name;
    ort(Ort::kAllocatorFree, allocator, name);
    const auto type = released_by(Ort::kReleaseTypeInfo,
                                  ort_get(way(Ort::kSessionGetInputTypeInfo), session, index));
    void* facts = ort_get(Ort::kCastTypeInfoToTensorInfo, type.get());
    require(facts != nullptr, tensor.name, " is no tensor");
    const auto* known =
        std::ranges::find(kOnnxTypes, ort_get<int>(Ort::kGetTensorElementType, facts));
    require(known != kOnnxTypes.end(), kTitle, " lacks the type of ", tensor.name);
    tensor.type = static_cast<std::int32_t>(known - kOnnxTypes.begin());
    tensor.shape = ort_shape(facts);
    std::vector<const char*> names(tensor.shape.size());
    ort(Ort::kGetSymbolicDimensions, facts, names.data(), names.size());
    ports[index].size_names.assign(names.begin(), names.end());
  }
  return ports;
}

std::vector<const char*> names_of(const std::vector<OnnxRuntime::Port>& ports) {
  std::vector<const char*> names;
  names.reserve(ports.size());
  for (const OnnxRuntime::Port& port : ports) names.push_back(port.tensor.name.c_str());
  return names;
}

}  // namespace

bool OnnxRuntime::is_there() { return std::filesystem::exists(ort_path()); }

OnnxRuntime::OnnxRuntime(std::string_view model) {
  constexpr int kOnlyFatalMessages = 4;
  static void* const environment = ort_get(Ort::kCreateEnv, kOnlyFatalMessages, kTitle);
  const auto options =
      released_by(Ort::kReleaseSessionOptions, ort_get(Ort::kCreateSessionOptions));
  ort(Ort::kSetIntraOpNumThreads, options.get(), 1);
  session_ = released_by(Ort::kReleaseSession, ort_get(Ort::kCreateSessionFromArray, environment,
                                                       model.data(), model.size(), options.get()));
  inputs = ports_of(session_.get(), false);
  outputs = ports_of(session_.get(), true);
}

std::vector<OnnxRuntime::Values> OnnxRuntime::run(std::vector<Values> given) const {
  const auto host = released_by(Ort::kReleaseMemoryInfo, ort_get(Ort::kCreateCpuMemoryInfo, 0, 0));
  std::vector<std::shared_ptr<void>> owned;
  std::vector<void*> in;
  for (auto& [shape, bytes] : given) {
    in.push_back(ort_get(Ort::kCreateTensorWithDataAsOrtValue, host.get(), bytes.data(),
                         bytes.size(), shape.data(), shape.size(),
                         kOnnxTypes.at(inputs[in.size()].tensor.type)));
    owned.push_back(released_by(Ort::kReleaseValue, in.back()));
  }
  std::vector<void*> out(outputs.size());
  ort(Ort::kRun, session_.get(), nullptr, names_of(inputs).data(), in.data(), in.size(),
      names_of(outputs).data(), out.size(), out.data());
  std::vector<Values> results;
  for (void* value : out) {
    owned.push_back(released_by(Ort::kReleaseValue, value));
    const Shape shape = ort_shape(released_by(Ort::kReleaseTensorTypeAndShapeInfo,
                                              ort_get(Ort::kGetTensorTypeAndShape, value))
                                      .get());
    const char* bytes = ort_get<char*>(Ort::kGetTensorMutableData, value);
    const std::size_t size = volume(shape) * size_of(outputs[results.size()].tensor.type);
    results.push_back({shape, std::string(bytes, bytes + size)});
  }
  return results;
}

}  // namespace rgpu::trt::test_double
