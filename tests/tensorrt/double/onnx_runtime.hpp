// ONNX Runtime, to which the double hands the models that it cannot compute. It is used only if
// libonnxruntime.so is beside the double's libnvinfer.
#pragma once

#include "tests/tensorrt/double/plan.hpp"

namespace rgpu::trt::test_double {

// Its functions throw Failure.
class OnnxRuntime {
 public:
  struct Port {
    Tensor tensor;
    std::vector<std::string> size_names;  // for each axis; empty if it has none
  };

  struct Values {
    Shape shape;
    std::string bytes;
  };

  static bool is_there();

  explicit OnnxRuntime(std::string_view model);

  std::vector<Values> run(std::vector<Values> given) const;

  std::vector<Port> inputs;
  std::vector<Port> outputs;

 private:
  std::shared_ptr<void> session_;
};

}  // namespace rgpu::trt::test_double
