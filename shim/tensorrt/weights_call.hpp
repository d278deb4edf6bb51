// Follows which Weights the library holds, through one call of the program's.
#pragma once

#include "shim/tensorrt/end.hpp"

namespace rgpu::shim::tensorrt {

class WeightsCall {
 public:
  WeightsCall(Exchange& exchange, Proxy& subject, const trt::Plan& plan, const ProgramEnd& end)
      : exchange_(exchange), subject_(subject), plan_(plan), end_(end) {}

  // Once the arguments are known, and once the results are.
  void before();
  void after(trt::Frame& frame);

 private:
  const void* values_named(const char* name);
  void forget_names_set_by_role();
  void note_refitters(trt::Frame& frame);
  void place(const WeightsSlot& slot, HandleId blob);

  Exchange& exchange_;
  Proxy& subject_;
  const trt::Plan& plan_;
  const ProgramEnd& end_;
  unsigned callbacks_ = 0;
  std::vector<WeightsSlot> aliases_;  // by role, that have the Weights which the call names
};

}  // namespace rgpu::shim::tensorrt
