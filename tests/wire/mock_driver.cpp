#include "tests/wire/mock_driver.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <cstring>

#ifdef __SANITIZE_THREAD__
extern "C" void AnnotateIgnoreReadsBegin(const char* file, int line);
extern "C" void AnnotateIgnoreReadsEnd(const char* file, int line);
#endif

namespace rgpu::test {
namespace {

// Only a test that is going to fail waits this long.
constexpr std::chrono::seconds kPatience{30};

// Among the low addresses of NVIDIA's driver, where a client can reserve under every sanitizer.
constexpr CUdeviceptr kFirstAddress = CUdeviceptr{64} << 30;
constexpr std::size_t kDevicePage = 2 << 20;
constexpr std::size_t kRoomForUnknownSize = 64 << 20;

MockDriver* only_mock;

// Only frames order a test's body with the test's variables, and ThreadSanitizer does not follow
// them from one end of a link to the other. These annotations cover writes too.
CUresult run_scripted(const auto& body, const void* const* arguments) {
#ifdef __SANITIZE_THREAD__
  AnnotateIgnoreReadsBegin(__FILE__, __LINE__);
#endif
  const CUresult result = body(arguments);
#ifdef __SANITIZE_THREAD__
  AnnotateIgnoreReadsEnd(__FILE__, __LINE__);
#endif
  return result;
}

DriverCall record_of(const MockFunction& function, const void* const* arguments) {
  DriverCall call{function.name, function.key, std::this_thread::get_id(), {}};
  for (const MockParameter* next = function.parameters; next->name != nullptr; ++next) {
    std::memcpy(&call.arguments[next->name], *arguments++,
                std::min(next->size, sizeof(std::uint64_t)));
  }
  return call;
}

}  // namespace

std::uint64_t DriverCall::operator[](const std::string& parameter) const {
  const auto found = arguments.find(parameter);
  if (found == arguments.end()) throw std::invalid_argument(name + " has no " + parameter);
  return found->second;
}

CUresult call_mock(const MockFunction& function, std::initializer_list<const void*> arguments) {
  return only_mock->serve(function, arguments.begin());
}

MockDriver::MockDriver() : next_address_(kFirstAddress) { only_mock = this; }
MockDriver::~MockDriver() { only_mock = nullptr; }

CUresult MockDriver::serve(const MockFunction& function, const void* const* arguments) {
  std::unique_lock lock(mutex_);
  calls_.push_back(record_of(function, arguments));
  Rule& rule = rules_[function.key];
  if (rule.gate == Gate::kArmed) {
    rule.gate = Gate::kHolding;
    changed_.notify_all();
    EXPECT_TRUE(changed_.wait_for(lock, kPatience, [&] { return rule.gate != Gate::kHolding; }))
        << function.name << " was not released. The test may be waiting for it";
  }
  if (!rule.failures.empty()) {
    const CUresult result = rule.failures.front();
    rule.failures.pop_front();
    return result;
  }
  const Action scripted = rule.scripted;
  const Action standard = rule.standard;
  lock.unlock();
  if (scripted) return run_scripted(scripted, arguments);
  if (standard) return standard(arguments);
  give_outputs(function, arguments);
  return CUDA_SUCCESS;
}

void MockDriver::give_outputs(const MockFunction& function, const void* const* arguments) {
  for (const MockParameter* next = function.parameters; next->name != nullptr;
       ++next, ++arguments) {
    void* place = nullptr;
    if (next->output != Output::kNone) std::memcpy(&place, *arguments, sizeof place);
    if (place == nullptr) continue;
    const std::uint64_t value =
        next->output == Output::kHandle ? fresh_handle() : fresh_address(kRoomForUnknownSize);
    std::memcpy(place, &value, sizeof value);
  }
}

CUdeviceptr MockDriver::fresh_address(std::size_t size) {
  return next_address_.fetch_add((size / kDevicePage + 1) * kDevicePage);
}

void MockDriver::add_failure(FunctionKey function, CUresult result) {
  const std::lock_guard lock(mutex_);
  rules_[function].failures.push_back(result);
}

void MockDriver::set_gate(FunctionKey function, Gate gate) {
  const std::lock_guard lock(mutex_);
  rules_[function].gate = gate;
  changed_.notify_all();
}

void MockDriver::await_gate(FunctionKey function) {
  std::unique_lock lock(mutex_);
  const Rule& rule = rules_[function];
  EXPECT_TRUE(changed_.wait_for(lock, kPatience, [&] { return rule.gate == Gate::kHolding; }))
      << "the call that was to be held has not come. A deferred one needs a flush";
}

void MockDriver::set_action(FunctionKey function, Action Rule::*which, Action action) {
  const std::lock_guard lock(mutex_);
  rules_[function].*which = std::move(action);
}

void MockDriver::end_script() {
  const std::lock_guard lock(mutex_);
  for (auto& [function, rule] : rules_) {
    EXPECT_TRUE(rule.failures.empty() && rule.gate != Gate::kArmed)
        << "a call that was to fail, or to be held, has not come";
    rule = {{}, Gate::kOpen, {}, std::move(rule.standard)};
  }
  changed_.notify_all();
}

std::vector<std::string> MockDriver::names() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> names;
  for (const DriverCall& call : calls_) names.push_back(call.name);
  return names;
}

std::vector<DriverCall> MockDriver::calls_of(FunctionKey function) const {
  const std::lock_guard lock(mutex_);
  std::vector<DriverCall> found;
  for (const DriverCall& call : calls_) {
    if (call.function == function) found.push_back(call);
  }
  return found;
}

void MockDriver::forget_calls() {
  const std::lock_guard lock(mutex_);
  calls_.clear();
}

void MockDriver::forget_last_call(FunctionKey function) {
  const std::lock_guard lock(mutex_);
  const auto last =
      std::ranges::find(calls_.rbegin(), calls_.rend(), function, &DriverCall::function);
  if (last != calls_.rend()) calls_.erase(std::next(last).base());
}

}  // namespace rgpu::test
