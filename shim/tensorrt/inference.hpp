// What the client knows of an execution context: its tensors, and a digest of all its settings.
//
// The library's answers, and whether it accepts a run, depend only on those settings. Of a device
// address it can check no more than the alignment. So a call that has succeeded once under a digest
// need not wait again.
#pragma once

#include <map>
#include <set>

#include "proto/api/tensorrt/interface.hpp"
#include "shim/tensorrt/exchange.hpp"

namespace rgpu::shim::tensorrt {

class Inference {
 public:
  struct Tensor {
    trt::TensorFacts facts;
    bool has_address = false;
    void* address = nullptr;  // the program's
    trt::Word device = 0;     // the same in the worker, unless the tensor is on the host

    // For a tensor on the host.
    HandleId blob = 0;
    std::optional<std::string> sent{};
  };

  explicit Inference(HandleId context) : context_(context) {}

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

  // After a `sets` call. `arguments` is empty if it failed.
  void note_setting(const trt::Plan& plan, const char* tensor, Bytes arguments);

  // A run calls these, or records this event, so it must wait.
  void note_participant(const trt::Plan& plan, const char* tensor, bool is_there);
  bool has_participants() const { return !participants_.empty(); }

 private:
  struct Setting {
    trt::Word digest = 0;
    bool is_shape = false;
  };

  void describe(Exchange& exchange);
  void change(trt::Word key, Setting& setting, trt::Word value);

  HandleId context_;
  bool is_described_ = false;
  trt::Shapes shapes_ = trt::Shapes::kUnknown;
  std::vector<Tensor> tensors_;
  std::map<std::string, std::size_t, std::less<>> indices_;
  std::vector<std::size_t> on_host_;
  bool has_host_outputs_ = false;

  std::unordered_map<trt::Word, Setting> settings_;
  trt::Word digest_ = 0;
  trt::Word profile_ = 0;
  trt::Word unknowns_ = 0;  // gives a setting whose value is unknown one that it never had
  std::set<trt::Word> participants_;
};

}  // namespace rgpu::shim::tensorrt
