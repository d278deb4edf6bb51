// What the client knows of an execution context: its tensors, and a digest of all its settings.
//
// The library's answers, and whether it accepts a run, depend only on those settings. Of a device
// address it can check no more than the alignment. So a call that has succeeded once under a digest
// need not wait again. For new shapes, see the functions that fit them to the profile, and
// Lookahead.
#pragma once

#include <map>
#include <set>

#include "proto/api/tensorrt/interface.hpp"
#include "shim/tensorrt/lookahead.hpp"

namespace rgpu::shim::tensorrt {

// The argument of a `sets=shape` call. Null for other calls.
const trt::Dims* shape_given(const trt::Plan& plan, trt::Frame& frame);

class Inference {
 public:
  struct Tensor {
    trt::TensorFacts facts;
    bool has_address = false;
    void* address = nullptr;  // the program's
    trt::Word device = 0;     // the same in the worker, unless the tensor is on the host

    // For an input on the device.
    std::vector<std::array<trt::Dims, 2>> bounds{};  // in each profile
    std::optional<trt::Dims> shape{};                // as it was set

    // For a tensor on the host.
    HandleId blob = 0;
    std::optional<std::string> sent{};
  };

  explicit Inference(HandleId context) : context_(context), lookahead_(context) {}

  // The first use of either asks the server. An unknown name gives null.
  Tensor* tensor(Exchange& exchange, const char* name);
  std::vector<Tensor>& tensors(Exchange& exchange);

  // Shape tensors are in the program's memory, and the library may read them in any call.
  void send_host_input(Exchange& exchange, Tensor& tensor);
  void send_host_inputs(Exchange& exchange);
  void fetch_host_outputs(Exchange& exchange);

  // Before a run, while the outputs' shapes cannot yet have come from data.
  void learn_shapes(Exchange& exchange);

  // What the result of a call with this plan depends on, or nothing if it must be asked for.
  std::optional<trt::Word> digest_for(const trt::Plan& plan) const;

  // The same, apart from the inputs' shapes and values.
  trt::Word digest_without_shapes() const { return digest_ - shapes_digest_; }

  // These two never ask the server, and so know nothing until it has described the context.
  bool fits_profile(const char* tensor, const trt::Dims& shape);
  const trt::Dims* input_shape(const char* tensor);

  Lookahead& lookahead() { return lookahead_; }
  Lookahead::Moment moment(const Scope& answers) const;

  // After a `sets` call. `arguments` is empty if it failed.
  void note_setting(const trt::Plan& plan, trt::Frame& frame, const char* tensor, Bytes arguments);

  // A run calls these, or records this event, so it must wait.
  void note_participant(const trt::Plan& plan, const char* tensor, bool is_there);
  bool has_participants() const { return !participants_.empty(); }

 private:
  struct Setting {
    trt::Word digest = 0;
    bool is_shape = false;
    bool is_values = false;  // of a shape tensor
  };

  Tensor* described_tensor(const char* name);
  void describe(Exchange& exchange);
  void change(trt::Word key, Setting& setting, trt::Word value);

  HandleId context_;
  Lookahead lookahead_;
  bool is_described_ = false;
  trt::Shapes shapes_ = trt::Shapes::kUnknown;
  std::vector<Tensor> tensors_;
  std::map<std::string, std::size_t, std::less<>> indices_;
  std::vector<std::size_t> on_host_;
  bool has_host_outputs_ = false;
  trt::ContextFacts facts_;  // its profile is -1 while that is unknown
  bool has_programs_memory_ = false;

  std::unordered_map<trt::Word, Setting> settings_;
  trt::Word digest_ = 0;
  trt::Word shapes_digest_ = 0;  // the part of it that shapes and values add
  trt::Word profile_ = 0;
  trt::Word unknowns_ = 0;  // gives a setting whose value is unknown one that it never had
  std::set<trt::Word> participants_;
};

}  // namespace rgpu::shim::tensorrt
