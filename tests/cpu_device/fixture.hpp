// A fresh context for each test, and short ways to load and launch in it.
#pragma once

#include <gtest/gtest.h>

#include <fstream>
#include <future>
#include <iterator>
#include <string>
#include <vector>

#include "proto/api/driver/driver_api.hpp"

#define EXPECT_OK(call) EXPECT_EQ(call, CUDA_SUCCESS)
#define ASSERT_OK(call) ASSERT_EQ(call, CUDA_SUCCESS)

namespace rgpu::cpu {

inline constexpr const char* kPtxHeader = ".version 7.8\n.target sm_90\n.address_size 64\n";

// Long enough for work that wrongly went ahead to have done so.
inline constexpr std::chrono::milliseconds kSettle{50};

inline std::string image_path(const std::string& name) { return RGPU_IMAGE_DIR "/" + name; }

inline std::string read_image(const std::string& name) {
  std::ifstream file(image_path(name), std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

inline CUdeviceptr address_of(const void* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}

struct Shape {
  unsigned blocks = 1;
  unsigned threads = 1;
  unsigned shared_bytes = 0;
  CUstream stream = nullptr;
};

class DeviceTest : public testing::Test {
 protected:
  void SetUp() override {
    setenv("RGPU_CPU_DEVICES", "2", 1);
    ASSERT_OK(cuInit(0));
    ASSERT_OK(cuCtxCreate_v2(&context, 0, 0));
  }

  void TearDown() override {
    cuCtxDestroy_v2(context);
    while (cuCtxPopCurrent_v2(nullptr) == CUDA_SUCCESS) {
    }
  }

  static CUdeviceptr allocate(std::size_t size) {
    CUdeviceptr address = 0;
    EXPECT_OK(cuMemAlloc_v2(&address, size));
    return address;
  }

  template <class T>
  static CUdeviceptr upload(const std::vector<T>& values) {
    const CUdeviceptr address = allocate(values.size() * sizeof(T));
    EXPECT_OK(cuMemcpyHtoD_v2(address, values.data(), values.size() * sizeof(T)));
    return address;
  }

  template <class T>
  static std::vector<T> download(CUdeviceptr address, std::size_t count) {
    std::vector<T> values(count);
    EXPECT_OK(cuMemcpyDtoH_v2(values.data(), address, count * sizeof(T)));
    return values;
  }

  static unsigned* pinned_words(std::size_t count) {
    void* pointer = nullptr;
    EXPECT_OK(cuMemAllocHost_v2(&pointer, count * sizeof(unsigned)));
    return static_cast<unsigned*>(pointer);
  }

  static CUstream new_stream(unsigned flags = CU_STREAM_NON_BLOCKING) {
    CUstream stream = nullptr;
    EXPECT_OK(cuStreamCreate(&stream, flags));
    return stream;
  }

  CUfunction function(const char* name) const {
    CUfunction found = nullptr;
    EXPECT_OK(cuModuleGetFunction(&found, module, name));
    return found;
  }

  // Loads a kernel whose one parameter is in the register `p` when `body` starts.
  CUfunction kernel_of(const std::string& body) {
    const std::string ptx = kPtxHeader + std::string(R"(.entry k(.param .u64 parameter) {
        .reg .b64 p, d<4>; .reg .b32 r<4>; .reg .f32 f<4>; .reg .pred q<4>;
        ld.param.u64 p, [parameter];
        )") + body + "\n}";
    EXPECT_OK(cuModuleLoadData(&module, ptx.c_str()));
    return function("k");
  }

  template <class... Arguments>
  static CUresult launch(CUfunction kernel, Shape shape, Arguments... arguments) {
    void* pointers[] = {&arguments...};
    return cuLaunchKernel(kernel, shape.blocks, 1, 1, shape.threads, 1, 1, shape.shared_bytes,
                          shape.stream, pointers, nullptr);
  }

  template <class Work>
  std::future<CUresult> on_another_thread(Work work) const {
    return std::async(std::launch::async, [work, current = context] {
      cuCtxSetCurrent(current);
      return work();
    });
  }

  CUcontext context = nullptr;
  CUmodule module = nullptr;
};

// Holds up a stream until it is opened or destroyed. It uses the context's turn for host functions.
class Gate {
 public:
  explicit Gate(CUstream stream) {
    auto wait = [](void* data) {
      const std::unique_ptr<std::future<void>> opened(static_cast<std::future<void>*>(data));
      opened->wait();
    };
    EXPECT_OK(cuLaunchHostFunc(stream, wait, new std::future<void>(opener_.get_future())));
  }

  void open() { opener_.set_value(); }

 private:
  std::promise<void> opener_;
};

inline bool is_blocked(const std::future<CUresult>& call) {
  return call.wait_for(kSettle) == std::future_status::timeout;
}

}  // namespace rgpu::cpu
