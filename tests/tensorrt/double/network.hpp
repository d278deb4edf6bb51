// The network definition, and the refitter: what the ONNX parser works on.
#pragma once

#include "tests/tensorrt/double/plan.hpp"

namespace rgpu::trt::test_double {

class Network : public Object {
 public:
  Network(Object& builder, std::uint32_t flags);

  // Each returns the number of the new tensor. `type` is the layer's class.
  int add_input(const std::string& name, std::int32_t type, const Shape& shape);
  int add(const char* type, Step step);
  int add_constant(const Shape& shape, const Weights& values);
  void mark_output(int tensor);

  // Replaces all that it has with a model that ONNX Runtime computes.
  void hand_over(const std::string& model);

  Object* tensor(int number) { return tensors_.at(number).get(); }

  Plan plan;
  std::map<std::size_t, Weights> weights;  // by step; the values are the program's until a build

 private:
  bool serve(const Call& c) override;
  bool serve_adding(const Call& c);
  int add_tensor(Tensor tensor);

  Object& builder_;
  std::vector<std::unique_ptr<Object>> tensors_;
  std::vector<std::unique_ptr<Object>> layers_;
};

class Refitter : public Object {
 public:
  using Object::Object;

  // The values are read by `refit`.
  virtual void set(const std::string& name, const Weights& values, bool on_host) = 0;
  virtual void refit(CUstream stream) = 0;
  virtual std::vector<const char*> names() const = 0;
};

}  // namespace rgpu::trt::test_double
