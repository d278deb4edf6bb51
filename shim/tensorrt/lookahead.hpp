// Asks in one round trip what a program will ask of an execution context that has new settings.
//
// A program repeats its questions at each step, so those that it has asked before are sent
// together. The replies are the library's own. A question that made it log gets none, and is asked
// by itself.
#pragma once

#include <map>

#include "proto/api/tensorrt/table.hpp"
#include "shim/tensorrt/exchange.hpp"

namespace rgpu::shim::tensorrt {

class Lookahead {
 public:
  // Digests of the context's state.
  struct Moment {
    trt::Word settings = 0;
    std::optional<trt::Word> shapes{};  // if a check of those can tell whether a run is accepted
  };

  explicit Lookahead(HandleId context) : context_(context) {}

  // The library has answered it without a message, and with a plain value.
  void note_question(Bytes question);
  bool has_questions() const { return !replies_.empty(); }

  // These two may ask the server. The reply is empty if there is none, and lasts until they do.
  Bytes reply_to(Exchange& exchange, const Moment& now, Bytes question);
  bool check_shapes(Exchange& exchange, const Moment& now);

  bool has_checked(const Moment& now) const { return now.shapes && now.shapes == valid_shapes_; }

 private:
  void ask(Exchange& exchange, const Moment& now);

  HandleId context_;
  std::map<std::string, std::string, std::less<>> replies_;  // by question, under `asked_under_`
  std::optional<trt::Word> asked_under_;
  std::optional<trt::Word> valid_shapes_;
};

}  // namespace rgpu::shim::tensorrt
