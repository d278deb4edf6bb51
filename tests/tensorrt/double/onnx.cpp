// The ONNX parser and its refitter. The numbers of fields are those of onnx.proto.
#include <bit>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "tests/tensorrt/double/network.hpp"
#include "tests/tensorrt/double/onnx_runtime.hpp"

namespace rgpu::trt::test_double {
namespace {

enum ErrorCode : std::int32_t {
  kUnreadable = 3,
  kInvalidNode = 6,
  kUnsupportedNode = 8,
  kRefitFailed = 14
};
enum OnnxType : std::int64_t { kOnnxFloat = 1, kOnnxInt32 = 6, kOnnxInt64 = 7 };

// A protobuf message, whose bytes must outlive it.
class Message {
 public:
  explicit Message(std::string_view bytes) {
    while (!bytes.empty()) {
      const std::uint64_t key = varint(bytes);
      const std::uint64_t kind = key & 7;
      require(key >> 3 != 0 && (kind <= 2 || kind == 5), "this is no ONNX model");
      if (kind == 0) {
        numbers_[key >> 3].push_back(static_cast<std::int64_t>(varint(bytes)));
        continue;
      }
      const std::uint64_t size = kind == 2 ? varint(bytes) : kind == 1 ? 8 : 4;
      require(size <= bytes.size(), "the model is cut short");
      parts_[key >> 3].push_back(bytes.substr(0, size));
      bytes.remove_prefix(size);
    }
  }

  std::vector<std::string_view> parts(int field) const {
    return parts_.contains(field) ? parts_.at(field) : std::vector<std::string_view>();
  }
  std::string_view part(int field) const {
    return parts_.contains(field) ? parts_.at(field).back() : "";
  }
  std::string string(int field) const { return std::string(part(field)); }
  Message child(int field) const { return Message(part(field)); }

  std::vector<Message> children(int field) const {
    const std::vector<std::string_view> all = parts(field);
    return std::vector<Message>(all.begin(), all.end());
  }

  Shape numbers(int field) const {
    Shape all = numbers_.contains(field) ? numbers_.at(field) : Shape();
    for (std::string_view packed : parts(field)) {
      while (!packed.empty()) all.push_back(static_cast<std::int64_t>(varint(packed)));
    }
    return all;
  }
  std::int64_t number(int field, std::int64_t otherwise = 0) const {
    return numbers_.contains(field) ? numbers_.at(field).back() : otherwise;
  }

 private:
  static std::uint64_t varint(std::string_view& bytes) {
    std::uint64_t value = 0;
    for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
      const auto byte = static_cast<std::uint8_t>(bytes.front());
      bytes.remove_prefix(1);
      value |= std::uint64_t{byte & 127U} << shift;
      if (byte < 128) return value;
    }
    throw Failure("the model is cut short");
  }

  std::map<std::uint64_t, Shape> numbers_;
  std::map<std::uint64_t, std::vector<std::string_view>> parts_;
};

std::string read_file(const std::filesystem::path& path) {
  std::ifstream stream(path, std::ios::binary);
  require(stream.is_open(), "cannot open ", path.filename().string());
  return (std::ostringstream() << stream.rdbuf()).str();
}

class ParserError : public Object {
 public:
  struct Site {
    ErrorCode code = kUnreadable;
    int node = -1;
    std::string name{};
    std::string operation{};
  };

  ParserError(Site site, std::string method, std::string message)
      : Object("IParserError", nullptr),
        site_(std::move(site)),
        method_(std::move(method)),
        message_(std::move(message)) {}

 private:
  bool serve(const Call& c) override {
    if (c.is("code")) return c.give(site_.code);
    if (c.is("desc")) return c.give(message_);
    if (c.is("file")) return c.give(+__FILE_NAME__);
    if (c.is("line")) return c.give(__LINE__);
    if (c.is("func")) return c.give(method_);
    if (c.is("node")) return c.give(site_.node);
    if (c.is("nodeName")) return c.give(site_.name);
    if (c.is("nodeOperator")) return c.give(site_.operation);
    return c.method.name.starts_with("localFunctionStack") && c.give(0);
  }

  Site site_;
  std::string method_;
  std::string message_;
};

// What the parser and its refitter share: a model, its weights, and a list of errors.
class Reader : public Object {
 public:
  using Object::Object;

 protected:
  struct Initializer {
    Shape shape;
    Weights weights;
  };

  virtual void use(const Message& graph) = 0;

  // False if the failure stands.
  virtual bool recover(const std::string& /*model*/, const Failure& /*failure*/) { return false; }

  bool serve(const Call& c) override {
    if (c.is("getNbErrors")) return c.give(errors_.size());
    if (c.is("getError")) {
      return c.give(c.get<std::uint32_t>(0) < errors_.size() ? errors_[c.number(0)].get()
                                                             : nullptr);
    }
    if (c.is("clearErrors")) {
      errors_.clear();
      return true;
    }
    try {
      site_ = {};
      return serve_reading(c) && c.give(true);
    } catch (const Failure& failure) {
      errors_.push_back(std::make_unique<ParserError>(site_, c.method.name, failure.what()));
      throw;
    }
  }

  std::map<std::string, Initializer> initializers_;
  ParserError::Site site_;

 private:
  bool serve_reading(const Call& c) {
    if (c.is("loadInitializer")) {
      loaded_[c.string(0)] = {c.get<const char*>(1), c.get<std::size_t>(2)};
      return true;
    }
    if (c.is("parseFromFile") || c.is("refitFromFile")) {
      model_ = read_file(path_ = c.string(0));
    } else if (c.is("parse") || c.is("refitFromBytes") || c.is("loadModelProto")) {
      model_.assign(c.get<const char*>(0), c.get<std::size_t>(1));
      path_ = c.pointer(2) != nullptr ? c.string(2) : "";
    } else if (!c.method.name.ends_with("ModelProto")) {
      return false;
    }
    const Message graph = Message(model_).child(7);
    require(!graph.parts(1).empty(), "the model has no nodes");
    if (c.is("loadModelProto")) return true;
    try {
      for (const Message& tensor : graph.children(5)) read_initializer(tensor);
      use(graph);
    } catch (const Failure& failure) {
      if (!recover(model_, failure)) throw;
    }
    return true;
  }

  std::string external_bytes(const Message& tensor) const {
    std::map<std::string, std::string> notes;
    for (const Message& note : tensor.children(13)) notes[note.string(1)] = note.string(2);
    const std::string file = read_file(path_.parent_path() / notes["location"]);
    const std::size_t offset = std::strtoull(notes["offset"].c_str(), nullptr, 10);
    const std::size_t length = std::strtoull(notes["length"].c_str(), nullptr, 10);
    require(offset <= file.size(), notes["location"], " is cut short");
    return file.substr(offset, length != 0 ? length : file.npos);
  }

  // Those that the program has loaded stay in its memory, and the others in the parser's.
  void read_initializer(const Message& tensor) {
    const std::string name = tensor.string(8);
    const bool is_float = tensor.number(2) == kOnnxFloat;
    require(is_float || tensor.number(2) == kOnnxInt64, kTitle, " lacks the type of ", name);
    std::string& own = kept_.emplace_back(tensor.part(9));
    for (const std::string_view floats : tensor.parts(4)) own += floats;
    for (const auto value : tensor.numbers(7))
      own.append(reinterpret_cast<const char*>(&value), sizeof value);
    if (tensor.number(14) == 1 && !loaded_.contains(name)) own = external_bytes(tensor);
    const std::string_view bytes = loaded_.contains(name) ? loaded_[name] : own;
    const Shape shape = tensor.numbers(1);
    const Weights weights{is_float ? kFloat : kInt64, bytes.data(), volume(shape)};
    require(bytes.size() == weights.count * size_of(weights.type), name, " has ", bytes.size(),
            " bytes for ", show(shape));
    initializers_[name] = {shape, weights};
  }

  std::string model_;
  std::filesystem::path path_;
  std::deque<std::string> kept_;
  std::map<std::string, std::string_view> loaded_;
  std::vector<std::unique_ptr<ParserError>> errors_;
};

class Parser : public Reader {
 public:
  explicit Parser(Network& network) : Reader("IParser", nullptr), network_(network) {}

 private:
  static bool supports(const std::string& operation) {
    const auto known = split("Add Mul Gemm MatMul Relu Softmax Flatten Reshape Identity", ' ');
    return std::count(known.begin(), known.end(), operation) != 0;
  }

  bool serve(const Call& c) override {
    if (c.is("supportsOperator")) return c.give(supports(c.string(0)));
    if (c.is("setBuilderConfig"))
      return c.give(c.object<Object>(0).type().name == "IBuilderConfig");
    if (c.is("getLayerOutputTensor")) {
      const bool exists = by_node_.contains(c.string(0)) && c.get<std::int64_t>(1) == 0;
      return c.give(exists ? network_.tensor(by_node_[c.string(0)]) : nullptr);
    }
    if (!c.is("getUsedVCPluginLibraries")) return Reader::serve(c);
    *c.get<std::int64_t*>(0) = 0;
    return true;
  }

  void use(const Message& graph) override {
    if (!graph.part(2).empty()) network_.plan.name = graph.string(2);
    for (const Message& input : graph.children(11)) {
      if (initializers_.contains(input.string(1))) continue;
      const Message type = input.child(2).child(1);
      Shape shape;
      for (const Message& size : type.child(2).children(1)) shape.push_back(size.number(1, -1));
      require(type.number(1) == kOnnxFloat, kTitle, " lacks the type of ", input.string(1));
      tensors_[input.string(1)] = network_.add_input(input.string(1), kFloat, shape);
    }
    for (const Message& node : graph.children(1)) {
      site_ = {kInvalidNode, site_.node + 1, node.string(3), node.string(4)};
      const int output = tensors_[node.string(2)] = by_node_[node.string(3)] = add(node);
      network_.plan.tensors[output].name = node.string(2);
      if (!site_.name.empty()) network_.plan.steps.back().name = site_.name;
      network_.plan.infer({}, {});
    }
    for (const Message& output : graph.children(12))
      network_.mark_output(tensor(output.string(1), 0));
    log(kVerbose, text("Parsed ", site_.node + 1, " nodes"));
  }

  bool recover(const std::string& model, const Failure& failure) override {
    if (!OnnxRuntime::is_there()) return false;
    log(kInfo, text("ONNX Runtime is to compute this model, since ", failure.what()));
    network_.hand_over(model);
    by_node_.clear();
    return true;
  }

  // An initializer becomes a constant of at least this rank.
  int tensor(const std::string& name, std::size_t rank) {
    if (tensors_.contains(name)) return tensors_[name];
    require(initializers_.contains(name), "nothing makes ", name);
    Shape shape = initializers_[name].shape;
    if (shape.size() < rank) shape.insert(shape.begin(), rank - shape.size(), 1);
    tensors_[name] = network_.add_constant(shape, initializers_[name].weights);
    network_.plan.steps.back().name = network_.plan.steps.back().weights_name = name;
    return tensors_[name];
  }

  int add(const Message& node) {
    const std::string& operation = site_.operation;
    const std::vector<std::string_view> names = node.parts(1);
    const auto name = [&](std::size_t index) {
      require(index < names.size(), operation, " lacks an input");
      return std::string(names[index]);
    };
    const int first = tensor(name(0), 0);
    const std::size_t rank = network_.plan.infer({}, {})[first].size();
    if (!supports(operation)) return add_plugin(node, first);
    int transposed = 0;
    for (const Message& attribute : node.children(5)) {
      const std::string key = attribute.string(1);
      const std::int64_t value = attribute.number(3);
      const bool is_usual_axis =
          operation == "Flatten" ? value == 1 : value == -1 || value + 1 == std::int64_t(rank);
      if (key == "transB") transposed = static_cast<int>(value != 0);
      require(key == "transB" || (key == "axis" && is_usual_axis), kTitle, " lacks the attribute ",
              key);
    }
    if (operation == "Relu") return network_.add("IActivationLayer", {Step::kRelu, {first}});
    if (operation == "Softmax") return network_.add("ISoftMaxLayer", {Step::kSoftmax, {first}});
    if (operation == "Identity") return network_.add("IIdentityLayer", {Step::kShuffle, {first}});
    if (operation == "Flatten")
      return network_.add("IShuffleLayer", {Step::kShuffle, {first}, 0, {0, -1}});
    if (operation == "Reshape") {
      const Weights& sizes = initializers_[name(1)].weights;
      require(sizes.type == kInt64, kTitle, " reshapes only to a constant shape");
      return network_.add(
          "IShuffleLayer",
          {Step::kShuffle, {first}, 0, read_values(sizes.values, kInt64, sizes.count)});
    }
    const int second = tensor(name(1), rank);
    if (operation == "Add" || operation == "Mul") {
      return network_.add("IElementWiseLayer",
                          {Step::kCombine, {first, second}, operation == "Mul" ? 1 : 0});
    }
    const int product =
        network_.add("IMatrixMultiplyLayer", {Step::kProduct, {first, second}, transposed});
    if (names.size() == 2) return product;
    network_.plan.steps.back().name = site_.name + " product";
    return network_.add("IElementWiseLayer", {Step::kCombine, {product, tensor(name(2), rank)}});
  }

  int add_plugin(const Message& node, int input) {
    Step step{.kind = Step::kPlugin, .inputs = {input}, .plugin = {site_.operation, "1", ""}};
    site_.code = kUnsupportedNode;
    require(find_creator(step.plugin) != nullptr, site_.operation,
            " is neither a known operator nor a registered plugin");
    for (const Message& attribute : node.children(5)) {
      Field& field = step.fields.emplace_back(Field{attribute.string(1)});
      attribute.part(2).copy(reinterpret_cast<char*>(&field.value), sizeof(float));
    }
    return network_.add("IPluginV3Layer", step);
  }

  Network& network_;
  std::map<std::string, int> tensors_;
  std::map<std::string, int> by_node_;
};

class ParserRefitter : public Reader {
 public:
  explicit ParserRefitter(Refitter& refitter)
      : Reader("IParserRefitter", nullptr), refitter_(refitter) {}

 private:
  void use(const Message& /*graph*/) override {
    site_.code = kRefitFailed;
    for (const char* name : refitter_.names()) {
      require(initializers_.contains(name), "the model has no weights named ", name);
      refitter_.set(name, initializers_[name].weights, true);
    }
  }

  Refitter& refitter_;
};

}  // namespace

Object* make_parser(void* network) { return new Parser(object_at<Network>(network)); }

Object* make_parser_refitter(void* refitter) {
  return new ParserRefitter(object_at<Refitter>(refitter));
}

}  // namespace rgpu::trt::test_double
