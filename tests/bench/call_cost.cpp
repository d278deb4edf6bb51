// What does a call cost the calling thread, through each of the interfaces that rgpu serves?
//
//   call_cost LIBNVINFER TABLE VERSION ENGINE
//
// Prints "name value unit" lines as proxy_cost does: the thread's CPU time for each call of a
// burst, as the median of the bursts. bench/calls.py says what each name does. Exits 1 if a call
// fails.

#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>
#include <dlfcn.h>

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <fstream>
#include <numeric>
#include <sstream>

#include "proto/api/tensorrt/interface.hpp"

// NVML's header is not among the build's dependencies.
extern "C" {
int nvmlInit_v2();
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void** device);
int nvmlDeviceGetName(void* device, char* name, unsigned length);
int nvmlDeviceGetMemoryInfo(void* device, unsigned long long* total_free_and_used);
}

namespace {

namespace trt = rgpu::trt;

constexpr const char* kKernels = R"(
.version 7.0
.target sm_75
.address_size 64
.visible .entry small(.param .b8 bytes[8]) { ret; }
.visible .entry large(.param .b8 bytes[4000]) { ret; }
)";
constexpr int kSide = 4;
constexpr float kOne = 1;
constexpr float kZero = 0;

CUstream stream;
float* memory;  // on the device, with room for any of the operands
long calls;

// Every timed call passes through here, and so is counted.
void ok(int status, int line = __builtin_LINE()) {
  ++calls;
  if (status == 0) return;
  std::fprintf(stderr, "call_cost.cpp:%d: a call returned %d\n", line, status);
  std::exit(1);
}

double thread_microseconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) * 1e6 + static_cast<double>(now.tv_nsec) / 1e3;
}

template <class Work>
void report(const char* name, Work work) {
  constexpr int kBurst = 200;
  std::array<double, 11> samples{};
  for (double& sample : samples) {
    ok(cuCtxSynchronize());
    calls = 0;
    const double start = thread_microseconds();
    while (calls < kBurst) work();
    sample = (thread_microseconds() - start) / static_cast<double>(calls);
  }
  ok(cuCtxSynchronize());
  std::ranges::sort(samples);
  std::printf("%s %.6g us\n", name, samples[samples.size() / 2]);
}

void time_driver_and_graphs() {
  CUmodule module = nullptr;
  CUfunction small = nullptr;
  CUfunction large = nullptr;
  ok(cuModuleLoadData(&module, kKernels));
  ok(cuModuleGetFunction(&small, module, "small"));
  ok(cuModuleGetFunction(&large, module, "large"));
  std::array<unsigned char, 4000> bytes{};
  std::iota(bytes.begin(), bytes.end(), 0);
  void* parameter = bytes.data();
  const auto launch = [&](CUfunction kernel) {
    ok(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, &parameter, nullptr));
  };
  report("driver_small", [&] { launch(small); });
  report("driver_large", [&] { launch(large); });

  for (const auto& [name, nodes] : {std::pair{"graph_small", 1}, {"graph_large", 100}}) {
    CUgraph graph = nullptr;
    CUgraphExec executable = nullptr;
    ok(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    for (int node = 0; node < nodes; ++node) launch(small);
    ok(cuStreamEndCapture(stream, &graph));
    ok(cuGraphInstantiate(&executable, graph, 0));
    report(name, [&] { ok(cuGraphLaunch(executable, stream)); });
  }
}

void time_runtime() {
  const std::array<char, 8192> bytes{};
  report("runtime_small", [] { ok(cudaMemsetAsync(memory, 0, 4, stream)); });
  report("runtime_large", [&] {
    ok(cudaMemcpyAsync(memory, bytes.data(), bytes.size(), cudaMemcpyHostToDevice, stream));
  });
}

void time_cublas() {
  cublasHandle_t handle = nullptr;
  ok(cublasCreate(&handle));
  ok(cublasSetStream(handle, stream));
  report("cublas_small", [&] {
    ok(cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, kSide, kSide, kSide, &kOne, memory, kSide,
                   memory, kSide, &kZero, memory + 1024, kSide));
  });
  report("cublas_large", [&] {
    constexpr int kStride = kSide * kSide;
    ok(cublasGemmStridedBatchedEx(handle, CUBLAS_OP_N, CUBLAS_OP_N, kSide, kSide, kSide, &kOne,
                                  memory, CUDA_R_32F, kSide, kStride, memory, CUDA_R_32F, kSide,
                                  kStride, &kZero, memory + 1024, CUDA_R_32F, kSide, kStride, 8,
                                  CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
  });
}

// With descriptors of its own, as PyTorch makes for each product.
class LtProduct {
 public:
  explicit LtProduct(cublasLtHandle_t handle) : handle_(handle) {
    const cublasOperation_t transposed = CUBLAS_OP_T;
    int found = 0;
    ok(cublasLtMatmulDescCreate(&product_, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    ok(cublasLtMatmulDescSetAttribute(product_, CUBLASLT_MATMUL_DESC_TRANSA, &transposed,
                                      sizeof transposed));
    ok(cublasLtMatrixLayoutCreate(&layout_, CUDA_R_32F, kSide, kSide, kSide));
    ok(cublasLtMatmulPreferenceCreate(&preference_));
    ok(cublasLtMatmulAlgoGetHeuristic(handle_, product_, layout_, layout_, layout_, layout_,
                                      preference_, 1, &best_, &found));
  }
  LtProduct(const LtProduct&) = delete;
  ~LtProduct() {
    ok(cublasLtMatmulPreferenceDestroy(preference_));
    ok(cublasLtMatrixLayoutDestroy(layout_));
    ok(cublasLtMatmulDescDestroy(product_));
  }

  void run() {
    ok(cublasLtMatmul(handle_, product_, &kOne, memory, layout_, memory, layout_, &kZero,
                      memory + 1024, layout_, memory + 1024, layout_, &best_.algo, nullptr, 0,
                      stream));
  }

 private:
  cublasLtHandle_t handle_;
  cublasLtMatmulDesc_t product_ = nullptr;
  cublasLtMatrixLayout_t layout_ = nullptr;
  cublasLtMatmulPreference_t preference_ = nullptr;
  cublasLtMatmulHeuristicResult_t best_{};
};

void time_cublas_lt() {
  cublasLtHandle_t handle = nullptr;
  ok(cublasLtCreate(&handle));
  LtProduct kept(handle);
  report("cublaslt_small", [&] { kept.run(); });
  report("cublaslt_large", [&] { LtProduct(handle).run(); });
}

void time_cudnn() {
  cudnnHandle_t handle = nullptr;
  cudnnBackendDescriptor_t plan = nullptr;
  ok(cudnnCreate(&handle));
  ok(cudnnSetStream(handle, stream));
  ok(cudnnBackendCreateDescriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, &plan));
  std::array<std::int64_t, 32> ids{};
  std::array<void*, ids.size()> tensors{};
  std::iota(ids.begin(), ids.end(), 1);
  tensors.fill(memory);
  const auto new_pack = [&] {
    cudnnBackendDescriptor_t pack = nullptr;
    ok(cudnnBackendCreateDescriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, &pack));
    ok(cudnnBackendSetAttribute(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64,
                                std::ssize(ids), ids.data()));
    ok(cudnnBackendSetAttribute(pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
                                std::ssize(tensors), static_cast<void*>(tensors.data())));
    ok(cudnnBackendFinalize(pack));
    return pack;
  };
  cudnnBackendDescriptor_t kept = new_pack();
  report("cudnn_small", [&] { ok(cudnnBackendExecute(handle, plan, kept)); });
  report("cudnn_large", [&] {
    cudnnBackendDescriptor_t pack = new_pack();
    ok(cudnnBackendExecute(handle, plan, pack));
    ok(cudnnBackendDestroyDescriptor(pack));
  });
}

std::string contents_of(const char* path) {
  return (std::ostringstream() << std::ifstream(path).rdbuf()).str();
}

// The build has no headers of TensorRT, so methods are found in the release's table.
template <class Result, class... Arguments>
auto method_of(const trt::Table& table, const char* type, void* object, const char* name) {
  const trt::Class& declared = *table.find_class(type);
  const trt::Method& method = *declared.find(name);
  void* receiver = receiver_of(method, declared, object);
  auto* function = reinterpret_cast<Result (*)(void*, Arguments...)>(function_of(method, receiver));
  return [=](Arguments... arguments) { return function(receiver, arguments...); };
}

struct Logger {
  virtual void log(int severity, const char* message) {
    if (severity <= 1) std::fprintf(stderr, "%s\n", message);
  }
  virtual ~Logger() = default;
};

// The engine is that of bench/programs/engine.py.
void time_tensorrt(const char* library, const char* table_file, int version, const char* file) {
  static Logger logger;
  const trt::Table table(contents_of(table_file));
  const std::string plan = contents_of(file);
  const auto made = [](void* object, int line = __builtin_LINE()) {
    ok(object == nullptr ? 1 : 0, line);
    return object;
  };
  void* create = made(dlsym(made(dlopen(library, RTLD_NOW)), "createInferRuntime_INTERNAL"));
  void* runtime = made(reinterpret_cast<void* (*)(void*, int)>(create)(&logger, version));
  void* engine = made(method_of<void*, const void*, std::size_t>(
      table, "IRuntime", runtime, "deserializeCudaEngine")(plan.data(), plan.size()));
  void* context =
      made(method_of<void*, int>(table, "ICudaEngine", engine, "createExecutionContext")(0));

  const char* const type = "IExecutionContext";
  const auto set_shape =
      method_of<bool, const char*, const trt::Dims&>(table, type, context, "setInputShape");
  const auto set_address =
      method_of<bool, const char*, void*>(table, type, context, "setTensorAddress");
  const auto enqueue = method_of<bool, CUstream>(table, type, context, "enqueueV3");
  const auto step = [&] {
    for (const char* name : {"a", "b", "c"}) ok(set_shape(name, {2, {2, kSide}}) ? 0 : 1);
    for (const char* name : {"a", "b", "c", "a+b", "b+c"}) ok(set_address(name, memory) ? 0 : 1);
    ok(enqueue(stream) ? 0 : 1);
  };
  step();
  report("tensorrt_small", [&] { ok(enqueue(stream) ? 0 : 1); });
  report("tensorrt_large", step);
}

void time_nvml() {
  void* device = nullptr;
  std::array<char, 96> name{};
  std::array<unsigned long long, 3> bytes{};
  ok(nvmlInit_v2());
  ok(nvmlDeviceGetHandleByIndex_v2(0, &device));
  report("nvml_small", [&] { ok(nvmlDeviceGetName(device, name.data(), name.size())); });
  report("nvml_large", [&] { ok(nvmlDeviceGetMemoryInfo(device, bytes.data())); });
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 5) throw std::invalid_argument("usage: call_cost LIBNVINFER TABLE VERSION ENGINE");
  ok(cudaMalloc(reinterpret_cast<void**>(&memory), 1 << 20));
  ok(cudaMemset(memory, 0, 1 << 20));
  ok(cudaStreamCreate(&stream));
  time_driver_and_graphs();
  time_runtime();
  time_cublas();
  time_cublas_lt();
  time_cudnn();
  time_tensorrt(argv[1], argv[2], std::stoi(argv[3]), argv[4]);
  time_nvml();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
