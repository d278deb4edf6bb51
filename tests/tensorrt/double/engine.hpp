#pragma once

#include "tests/tensorrt/double/onnx_runtime.hpp"

namespace rgpu::trt::test_double {

enum Strategy : std::int32_t { kStatic, kOnProfileChange, kUserManaged };

class Engine : public Object {
 public:
  Engine(const Object& parent, Plan read, std::unique_ptr<Memory> memory, bool has_weights);

  // The number of an input or output. Throws Failure.
  int find(const std::string& name) const;

  // For each tensor that is neither given by the program nor constant, its place in a context's
  // memory. The last entry is the size of that memory.
  std::vector<std::size_t> offsets(const std::vector<Shape>& shapes) const;
  std::size_t memory_size(int profile) const;
  std::size_t largest_memory_size() const;
  const Profile& profile(std::uint32_t number) const;

  const Plan plan;
  const std::unique_ptr<Memory> weights;
  std::vector<const char*> missing;  // the weights that were left out, until a refit
  std::map<const Step*, PluginRun> plugins;
  std::optional<OnnxRuntime> session;

 private:
  bool serve(const Call& c) override;
  bool serve_tensor(const Call& c);
  std::string bytes(bool with_weights) const;

  std::vector<int> io_;
  std::deque<std::vector<std::int32_t>> narrow_;
};

class Context : public Object {
 public:
  Context(Engine& engine, std::int32_t strategy);

  std::vector<Shape> shapes() const;

 private:
  bool serve(const Call& c) override;
  bool serve_tensor(const Call& c);
  bool serve_debugging(const Call& c);
  void set_shape(int tensor, const Shape& shape);
  void set_profile(int profile);
  std::vector<const char*> unspecified() const;
  void enqueue(CUstream stream);
  void run(const Step& step, std::vector<Shape>& shapes, std::vector<CUdeviceptr>& places,
           CUstream stream);
  void run_model(const std::vector<Shape>& shapes, CUstream stream);
  CUdeviceptr place_output(int tensor, const Shape& shape, CUstream stream);
  void report_times();

  Engine& engine_;
  const Plan& plan_;
  std::int32_t strategy_;
  int profile_ = 0;
  std::unique_ptr<Memory> own_memory_;
  CUdeviceptr memory_ = 0;
  std::size_t memory_size_ = 0;
  std::map<int, Shape> input_shapes_;
  std::map<int, Shape> found_shapes_;  // those that depend on the data of the last run
  std::vector<void*> addresses_;
  std::vector<void*> allocators_;
  std::map<std::string, bool> debug_states_;
  std::vector<std::pair<const char*, float>> times_;
};

}  // namespace rgpu::trt::test_double
