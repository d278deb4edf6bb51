// A network as the double keeps it, from its definition to its engine, and the engine's format.
#pragma once

#include "proto/api/tensorrt/marshal.hpp"
#include "tests/tensorrt/double/object.hpp"

namespace rgpu::trt::test_double {

using Shape = std::vector<std::int64_t>;  // -1 for a size that is not known yet

enum DataType : std::int32_t { kFloat = 0, kInt32 = 3, kInt64 = 8 };
enum Selector : std::int32_t { kMin, kOpt, kMax };

Shape shape_of(const Dims& dims);
Dims dims_of(const Shape& shape);
std::int64_t volume(const Shape& shape);  // -1 if a size is not known
std::string show(const Shape& shape);

inline std::size_t size_of(std::int32_t type) { return bytes_for(type, 1); }
inline std::size_t aligned(std::size_t size) { return (size + 255) / 256 * 256; }

// Integers of this type.
Shape read_values(const void* values, std::int32_t type, std::int64_t count);

struct Tensor {
  std::string name;
  std::int32_t type = kFloat;
  Shape shape{};
  bool is_shape = false;  // its values are a shape, so it is in host memory
  bool is_debug = false;
};

struct Field {
  std::string name;
  float value = 0;
};

struct Step {
  enum Kind : std::int32_t {
    kConstant,
    kProduct,
    kCombine,
    kRelu,
    kSoftmax,
    kShuffle,
    kNonZero,
    kPlugin,
    kHandedOver  // an output of the plan's ONNX model
  };

  Kind kind = kConstant;
  std::vector<int> inputs{};
  std::int32_t option = 0;  // the operation, or whether the second matrix is transposed
  Shape shape{};            // a constant's, or the one to reshape to
  std::string name{};
  int output = 0;
  std::string weights_name{};
  std::size_t weights_offset = 0;
  std::vector<std::string> plugin{};  // its name, version and namespace
  std::vector<Field> fields{};
  std::vector<Shape> sources{};  // for each axis, the input and axis that has its size, if one has
};

struct Range {
  std::string name;
  std::vector<Shape> shapes = std::vector<Shape>(3);  // by Selector
  std::vector<Shape> values = std::vector<Shape>(3);
};

using Profile = std::vector<Range>;

// Null if there is none.
const Range* range_of(const Profile& profile, const std::string& name);

struct Plan {
  std::string name = "Unnamed Network";
  std::vector<Tensor> tensors{};
  std::vector<Step> steps{};
  std::vector<int> inputs{};
  std::vector<int> outputs{};
  std::vector<Profile> profiles{};
  std::size_t weights_size = 0;
  bool is_refittable = false;
  std::int32_t verbosity = 0;
  std::string calibration{};
  std::string model{};  // for ONNX Runtime, which then computes all steps

  // Every tensor's shape, from the inputs' shapes and the shape tensors' values, by number.
  std::vector<Shape> infer(const std::map<int, Shape>& shapes,
                           const std::map<int, Shape>& values) const;
  std::vector<Shape> infer_at(const Profile& profile, Selector selector) const;

  bool is_input(int tensor) const { return std::count(inputs.begin(), inputs.end(), tensor) != 0; }
  bool is_output(int tensor) const {
    return std::count(outputs.begin(), outputs.end(), tensor) != 0;
  }
};

// An engine is this, then the plan, then the weights unless they are left out.
struct Header {
  std::array<char, 16> magic{"rgpu double 1"};
  std::array<char, 16> release{};
  std::uint64_t plan_size = 0;
  std::uint64_t weights_size = 0;
  std::uint64_t checksum = 0;

  // Each throws Failure.
  void check() const;
  Plan read_plan(std::string_view plan, std::string_view weights) const;
};

std::uint64_t checksum(std::string_view bytes, std::uint64_t start = 1);
std::string serialize(Plan plan, std::string_view weights);

Object* make_engine(const Object& parent, std::string_view bytes);

// The plugin's name and fields go into the step, from which a creator makes one to run.
void describe_plugin(void* plugin, bool is_v2, Step& step);
using PluginRun = std::function<void(const Shape&, CUdeviceptr in, CUdeviceptr out, CUstream)>;
PluginRun load_plugin(const Step& step);
void* find_creator(const std::vector<std::string>& plugin);

}  // namespace rgpu::trt::test_double
