#include "tests/tensorrt/double/plan.hpp"

namespace rgpu::trt::test_double {
namespace {

// Writes values to `bytes`, or reads them from `source`.
struct Archive {
  bool reads = false;
  std::string_view source{};
  std::string bytes{};

  template <class... Values>
  void operator()(Values&... values) {
    (pass(values), ...);
  }

  template <class T>
  void pass(T& value) {
    if constexpr (std::is_scalar_v<T>) {
      char* place = reinterpret_cast<char*>(&value);
      if (reads) source.remove_prefix(source.copy(place, sizeof value));
      if (!reads) bytes.append(place, sizeof value);
    } else {
      std::size_t count = value.size();
      pass(count);
      value.resize(count);
      for (auto& element : value) pass(element);
    }
  }

  void pass(std::string& letters) {
    std::size_t count = letters.size();
    pass(count);
    if (reads) letters = source.substr(0, count);
    if (reads) source.remove_prefix(count);
    if (!reads) bytes += letters;
  }
  void pass(Tensor& t) { (*this)(t.name, t.type, t.shape, t.is_shape, t.is_debug); }
  void pass(Field& f) { (*this)(f.name, f.value); }
  void pass(Range& r) { (*this)(r.name, r.shapes, r.values); }
  void pass(Step& s) {
    (*this)(s.kind, s.inputs, s.option, s.shape, s.name, s.output, s.weights_name, s.weights_offset,
            s.plugin, s.fields, s.sources);
  }
  void pass(Plan& p) {
    (*this)(p.name, p.tensors, p.steps, p.inputs, p.outputs, p.profiles, p.weights_size,
            p.is_refittable, p.verbosity, p.calibration, p.model);
  }
};

Shape multiplied(const Step& step, Shape a, const Shape& b) {
  require(a.size() == 2 && b.size() == 2, step.name, ": both inputs must be matrices");
  const std::int64_t depth = b[step.option];
  require(a[1] == depth || a[1] < 0 || depth < 0, step.name, ": cannot multiply ", show(a), " by ",
          show(b));
  return {a[0], b[1 - step.option]};
}

// Only leading sizes of 1 are broadcast.
Shape combined(const Step& step, const Shape& a, const Shape& b) {
  require(a.size() == b.size(), step.name, ": the ranks of ", show(a), " and ", show(b), " differ");
  Shape result;
  bool a_repeats = true;
  bool b_repeats = true;
  for (std::size_t axis = 0; axis < a.size(); ++axis) {
    a_repeats = a_repeats && a[axis] == 1;
    b_repeats = b_repeats && b[axis] == 1;
    require(a_repeats || b_repeats || a[axis] == b[axis] || a[axis] < 0 || b[axis] < 0, step.name,
            ": ", show(a), " does not fit ", show(b));
    result.push_back(a_repeats ? b[axis] : b_repeats ? a[axis] : std::max(a[axis], b[axis]));
  }
  return result;
}

// 0 keeps the input's size, and -1 takes what is left.
Shape reshaped(const Step& step, const Shape& input, Shape wanted) {
  Shape from = input;
  Shape to;
  for (std::size_t axis = 0; axis < wanted.size(); ++axis) {
    if (wanted[axis] > 0) to.push_back(wanted[axis]);
    if (wanted[axis] == 0 && axis < from.size()) from[axis] = 1;
  }
  const std::int64_t left = volume(from) < 0 ? -1 : volume(from) / volume(to);
  const bool has_rest = std::count(wanted.begin(), wanted.end(), -1) == 1;
  require(left < 0 || volume(to) * (has_rest ? left : 1) == volume(from), step.name,
          ": cannot reshape ", show(input), " to ", show(wanted));
  for (std::size_t axis = 0; axis < wanted.size(); ++axis) {
    if (wanted[axis] < 0) {
      wanted[axis] = left;
    } else if (wanted[axis] == 0 && axis < input.size()) {
      wanted[axis] = input[axis];
    }
  }
  return wanted;
}

Shape sized_by_inputs(const Step& step, const std::vector<Shape>& all) {
  Shape shape = step.shape;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const Shape& source = step.sources[axis];
    if (!source.empty()) shape[axis] = all[source[0]][source[1]];
  }
  return shape;
}

Shape output_of(const Step& step, const std::vector<Shape>& all,
                const std::map<int, Shape>& values) {
  if (step.kind == Step::kConstant) return step.shape;
  if (step.kind == Step::kHandedOver) return sized_by_inputs(step, all);
  const Shape& first = all[step.inputs.front()];
  const Shape& last = all[step.inputs.back()];
  switch (step.kind) {
    case Step::kProduct:
      return multiplied(step, first, last);
    case Step::kCombine:
      return combined(step, first, last);
    case Step::kNonZero:
      return {static_cast<std::int64_t>(first.size()), -1};
    case Step::kShuffle:
      if (step.inputs.size() == 1) {
        return step.shape.empty() ? first : reshaped(step, first, step.shape);
      }
      if (values.contains(step.inputs[1])) return reshaped(step, first, values.at(step.inputs[1]));
      require(volume(last) >= 0 && volume(last) <= 8, step.name, ": the new rank is not known");
      return Shape(volume(last), -1);
    default:
      return first;
  }
}

}  // namespace

Shape shape_of(const Dims& dims) {
  require(dims.rank >= 0 && dims.rank <= 8, "the rank ", dims.rank, " is invalid");
  return {dims.sizes.begin(), dims.sizes.begin() + dims.rank};
}

Dims dims_of(const Shape& shape) {
  require(shape.size() <= 8, "the rank ", shape.size(), " is invalid");
  Dims dims{.rank = static_cast<std::int32_t>(shape.size())};
  std::copy(shape.begin(), shape.end(), dims.sizes.begin());
  return dims;
}

std::int64_t volume(const Shape& shape) {
  std::int64_t product = 1;
  for (const std::int64_t size : shape) product = size < 0 || product < 0 ? -1 : product * size;
  return product;
}

std::string show(const Shape& shape) {
  std::string sizes;
  for (const std::int64_t size : shape) sizes += text(sizes.empty() ? "" : ",", size);
  return "[" + sizes + "]";
}

Shape read_values(const void* values, std::int32_t type, std::int64_t count) {
  const auto* wide = static_cast<const std::int64_t*>(values);
  const auto* narrow = static_cast<const std::int32_t*>(values);
  return type == kInt64 ? Shape(wide, wide + count) : Shape(narrow, narrow + count);
}

const Range* range_of(const Profile& profile, const std::string& name) {
  for (const Range& range : profile) {
    if (range.name == name) return &range;
  }
  return nullptr;
}

std::vector<Shape> Plan::infer(const std::map<int, Shape>& shapes,
                               const std::map<int, Shape>& values) const {
  std::vector<Shape> all(tensors.size());
  for (const int input : inputs) {
    all[input] = shapes.contains(input) ? shapes.at(input) : tensors[input].shape;
  }
  for (const Step& step : steps) all[step.output] = output_of(step, all, values);
  return all;
}

std::vector<Shape> Plan::infer_at(const Profile& profile, Selector selector) const {
  std::map<int, Shape> shapes;
  std::map<int, Shape> values;
  for (const int input : inputs) {
    const Tensor& tensor = tensors[input];
    if (!tensor.is_shape && volume(tensor.shape) >= 0) continue;
    const Range* range = range_of(profile, tensor.name);
    if (range == nullptr)
      throw Failure(tensor.name + " is dynamic, but a profile has no range for it");
    const Shape& given = (tensor.is_shape ? range->values : range->shapes)[selector];
    const std::size_t count = tensor.is_shape ? volume(tensor.shape) : tensor.shape.size();
    require(given.size() == count, "a profile's ", show(given), " does not fit ", tensor.name);
    (tensor.is_shape ? values : shapes)[input] = given;
  }
  return infer(shapes, values);
}

std::uint64_t checksum(std::string_view bytes, std::uint64_t start) {
  const char* next = bytes.data();
  for (std::size_t left = bytes.size() / 8; left != 0; --left, next += 8) {
    std::uint64_t word = 0;
    __builtin_memcpy(&word, next, 8);
    start = (start ^ word ^ start >> 29) * 0x100000001b3;
  }
  for (const char byte : bytes.substr(next - bytes.data())) start = start * 257 + byte;
  return start;
}

std::string serialize(Plan plan, std::string_view weights) {
  Archive archive;
  archive.pass(plan);
  Header header{.plan_size = archive.bytes.size(),
                .weights_size = weights.size(),
                .checksum = checksum(weights, checksum(archive.bytes))};
  table().release().copy(header.release.data(), header.release.size() - 1);
  return text(std::string_view(reinterpret_cast<const char*>(&header), sizeof header),
              archive.bytes, weights);
}

void Header::check() const {
  constexpr std::uint64_t kLargest = 1ULL << 32;
  require(magic == Header().magic && release.back() == 0, "this is no engine of ", kTitle);
  require(table().release() == release.data(), "the engine was built by release ", release.data(),
          ", and this is ", table().release());
  require(plan_size < kLargest && weights_size < kLargest, "the engine is damaged");
}

Plan Header::read_plan(std::string_view plan, std::string_view weights) const {
  require(plan.size() == plan_size && weights.size() == weights_size, "the engine is cut short");
  require(test_double::checksum(weights, test_double::checksum(plan)) == checksum,
          "the engine is damaged");
  Plan read;
  Archive{.reads = true, .source = plan}.pass(read);
  return read;
}

}  // namespace rgpu::trt::test_double
