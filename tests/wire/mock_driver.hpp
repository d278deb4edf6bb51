// The driver behind the worker. It has every function of cuda.h, and records each call.
//
// A call succeeds, and its new handles and addresses are fresh. Other outputs stay zero, but for
// those of mock_device.hpp. Name the function that the worker calls: for the program's cuMemsetD32
// that is cuMemsetD32Async.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "tests/wire/mock_functions.hpp"

namespace rgpu::test {

struct DriverCall {
  // An argument's first eight bytes, by its name in cuda.h. Throws if there is none.
  std::uint64_t operator[](const std::string& parameter) const;

  std::string name;
  FunctionKey function = nullptr;
  std::thread::id thread;  // the worker's
  std::map<std::string, std::uint64_t> arguments;
};

// A process has one at a time. Any thread may use it.
class MockDriver {
 public:
  template <class... Parameters>
  using Body = std::type_identity_t<std::function<CUresult(Parameters...)>>;

  MockDriver();
  MockDriver(const MockDriver&) = delete;
  ~MockDriver();

  // The function's next call returns this, and does nothing else. Each use adds one call.
  void fail(auto* function, CUresult result) { add_failure(key_of(function), result); }

  // The function's next call does not return until release(). await_held() waits for it to come.
  void hold(auto* function) { set_gate(key_of(function), Gate::kArmed); }
  void await_held(auto* function) { await_gate(key_of(function)); }
  void release(auto* function) { set_gate(key_of(function), Gate::kOpen); }

  // From now on the body runs in place of the function, on one of the worker's threads.
  template <class... Parameters>
  void on(CUresult (*function)(Parameters...), Body<Parameters...> body) {
    set_action(key_of(function), &Rule::scripted, unpacking(std::move(body)));
  }

  // The calls that have arrived, in order, with those that the worker makes for itself.
  std::vector<std::string> names() const;
  std::vector<DriverCall> calls(auto* function) const { return calls_of(key_of(function)); }
  void forget_calls();

  // The rest is for the fixture and the mock device.

  // As on(), which overrides it.
  template <class... Parameters>
  void by_default(CUresult (*function)(Parameters...), Body<Parameters...> body) {
    set_action(key_of(function), &Rule::standard, unpacking(std::move(body)));
  }

  std::uint64_t fresh_handle() { return next_handle_ += 16; }
  CUdeviceptr fresh_address(std::size_t size);
  void forget_last_call(FunctionKey function);

  // Undoes fail(), hold() and on(). The test fails if a call that they awaited has not come.
  void end_script();

  CUresult serve(const MockFunction& function, const void* const* arguments);

 private:
  using Action = std::function<CUresult(const void* const* arguments)>;
  enum class Gate { kOpen, kArmed, kHolding };

  struct Rule {
    std::deque<CUresult> failures;
    Gate gate = Gate::kOpen;
    Action scripted;
    Action standard;
  };

  template <class... Parameters>
  static Action unpacking(std::function<CUresult(Parameters...)> body) {
    return [body = std::move(body)]([[maybe_unused]] const void* const* arguments) {
      return [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
        return body(*static_cast<const Parameters*>(arguments[kIndex])...);
      }
      (std::index_sequence_for<Parameters...>());
    };
  }

  void add_failure(FunctionKey function, CUresult result);
  void set_gate(FunctionKey function, Gate gate);
  void await_gate(FunctionKey function);
  void set_action(FunctionKey function, Action Rule::*which, Action action);
  std::vector<DriverCall> calls_of(FunctionKey function) const;
  void give_outputs(const MockFunction& function, const void* const* arguments);

  mutable std::mutex mutex_;  // not held while a body runs
  std::condition_variable changed_;
  std::map<FunctionKey, Rule> rules_;
  std::vector<DriverCall> calls_;
  std::atomic<std::uint64_t> next_handle_ = 0x1000;
  std::atomic<CUdeviceptr> next_address_;
};

}  // namespace rgpu::test
