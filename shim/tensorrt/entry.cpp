// The ways in: the C functions, the thunks of every object's methods, and the worker's nudges. Lets
// no exception out, and turns a refusal into a message and a failed call.

#include "client/call/entry.hpp"

#include "proto/api/release.hpp"
#include "proto/api/tensorrt/bridge.h"
#include "proto/api/tensorrt/marshal.hpp"
#include "proto/base/number.hpp"
#include "proto/base/say.hpp"
#include "proto/base/text.hpp"
#include "shim/tensorrt/method_call.hpp"
#include "shim/tensorrt/release.hpp"

namespace rgpu::shim {
namespace tensorrt {
namespace {

using namespace trt;
using trt::Frame;

constexpr std::uint16_t kLibraryOrigin = kFirstOrigin + kNoMethod;

void report(void* logger, Severity severity, const std::string& message) {
  const Class* type = described.load()->interface.table().find_class("ILogger");
  const Method* log = type != nullptr ? type->find("log") : nullptr;
  if (logger == nullptr || log == nullptr) return say_once(message);
  reinterpret_cast<void (*)(void*, Severity, const char*)>(function_of(*log, logger))(
      logger, severity, text("rgpu: ", message).c_str());
}

// A reference cannot be null. Every call of what it gets instead fails.
void fail(const Plan& plan, Frame& frame) {
  set_failure(plan, frame);
  if (!plan.result.is_reference || plan.result.type == nullptr) return;
  static std::mutex mutex;
  static auto& dead = *new std::map<const Class*, Facade>;
  const std::lock_guard lock(mutex);
  const Class& type = *plan.result.type;
  void* object = dead.try_emplace(&type, described.load()->vtables, type).first->second.address();
  frame.set_result(plan.method.result_place, &object);
}

// Runs the body inside a Call, or throws.
template <class Body>
void with_exchange(std::uint16_t origin, Body body) {
  const Uncancellable uncancellable;
  Thread* thread = calling_thread();
  if (thread == nullptr) throw Refusal("it belongs to the process that this one was forked from");
  Call call(*thread, origin, nullptr);
  Exchange exchange(call);
  body(exchange);
}

void serve(const Plan& plan, Frame& frame) noexcept try {
  void* logger = nullptr;
  try {
    with_exchange(kFirstOrigin + plan.method.number, [&](Exchange& exchange) {
      State& state = exchange.state();
      Proxy* subject = plan.method.owner != nullptr ? state.at(frame.get<void*>(plan.method.self))
                                                    : &state.library;
      if (subject == nullptr) throw Refusal("its object is destroyed, or is another process's");
      logger = subject->logger;
      call_method(exchange, *subject, plan, frame);
      if (plan.has(kEnds)) exchange.call().session().handles.erase(subject->id);
    });
    return;
  } catch (const Refusal& refusal) {
    report(logger, refusal.severity, text(plan.title, " failed: ", refusal.what()));
  } catch (const LinkLost&) {
  } catch (const std::exception& error) {
    report(logger, Severity::kError, text(plan.title, " failed: ", error.what()));
  }
  fail(plan, frame);
} catch (const std::bad_alloc&) {
  set_failure(plan, frame);
}

void on_thunk(std::size_t number, Frame& frame) {
  const std::deque<Plan>& plans = described.load()->interface.plans();
  if (number < plans.size()) return serve(plans[number], frame);
  say_once("a TensorRT object was cast to a class that rgpu does not serve it as; the call failed");
}

// This runs as a host function, which may make no calls, so another thread serves the callback.
void on_nudge(Session& session, std::optional<int> nudge) {
  if (nudge == static_cast<int>(Nudge::kPostponed)) session.parts.get<State>().has_notices = true;
  if (nudge != static_cast<int>(Nudge::kForeign)) return;
  start_thread(session.client.connection(), "rgpu-tensorrt", [](Lock& lock) RGPU_LOCKED {
    const Unlocked unlocked(lock);
    try {
      with_exchange(kLibraryOrigin, [](Exchange& exchange) { exchange.serve_foreign(); });
    } catch (const LinkLost&) {
    }
  });
}

void open(Exchange& exchange, const Product& product, Release release) {
  State& state = exchange.state();
  Session& session = exchange.call().session();
  if (state.nudges == 0) {
    state.nudges = session.client.host_work().keep_function(
        [&session](std::optional<int> nudge) { on_nudge(session, nudge); });
  }
  exchange.send_variables();
  Message question(state);
  Message room(state);
  question.put(Ask::kOpen);
  question.put(release);
  question.put(state.nudges);
  question.put(static_cast<std::uint8_t>(&product - kProducts.data()));
  question.put<std::uint8_t>(exchange.call().shortcuts().allow(Shortcut::kTensorRt));
  question.put(static_cast<std::uint8_t>(detect_cuda(product)));
  Reader in = exchange.ask(question.bytes(), {}, room);
  const std::string_view table = as_text(in.take_sized());
  auto sent = std::make_unique<Described>(product, table, as_text(in.take_sized()));
  while (!in.done()) say_once(as_text(in.take_sized()));
  if (described == nullptr) {
    set_handler(on_thunk);
    described = sent.release();
  } else if (&product != &described.load()->product ||
             sent->release() != described.load()->release()) {
    throw Refusal("a process and its parent cannot use different releases");
  }
  state.is_open = true;
}

void check_release(const Product& product, int major) {
  const Described& used = *described;
  if (&product != &used.product || !used.release().starts_with(text(major, "."))) {
    throw Refusal(text("it is of ", product.title, " ", major, ", and this process already uses ",
                       used.product.title, " ", used.release(), ". Use one of them in a process"));
  }
}

Word try_function(const char* name, const Product& product, int major, int compiled_for,
                  const Word* arguments) noexcept {
  try {
    if (::cuInit(0) != CUDA_SUCCESS) return 0;
    bool is_open = false;
    with_exchange(kLibraryOrigin, [&](Exchange& exchange) { is_open = exchange.state().is_open; });
    if (!is_open) {
      const Release release = detect_release(product, major, compiled_for);
      with_exchange(kLibraryOrigin, [&](Exchange& exchange) { open(exchange, product, release); });
    }
  } catch (const LinkLost&) {
    return 0;
  } catch (const std::exception& error) {
    say_once(error.what());
    return 0;
  }
  try {
    check_release(product, major);
    const Interface& interface = described.load()->interface;
    const Method* function = interface.table().find_function(name);
    if (function == nullptr) throw Refusal("it is not served");
    Frame frame{{arguments[0], arguments[1], arguments[2]}};
    serve(interface.plan(*function), frame);
    return frame.integer_results[0];
  } catch (const std::exception& error) {
    say_once(text(name, " failed: ", error.what()));
    return 0;
  }
}

// Plugins register themselves as their library loads, and take a registry for granted. Every method
// of this one fails; the user has been told why there is no other.
Word no_registry() {
  struct NoRegistry {};
  static const auto vtable = [] {
    std::array<const void*, 64> words{nullptr, &typeid(NoRegistry)};
    std::fill(words.begin() + 2, words.end(), reinterpret_cast<void*>(+[] { return Word{0}; }));
    return words;
  }();
  static const void* const object = &vtable[2];
  return reinterpret_cast<Word>(&object);
}

Word call_function(const char* name, const char* stem, int major, int compiled_for,
                   const Word* arguments) noexcept {
  const Word result = try_function(name, *product_with(stem), major, compiled_for, arguments);
  return result == 0 && name == std::string_view("getPluginRegistry") ? no_registry() : result;
}

}  // namespace
}  // namespace tensorrt

const rgpuTensorRtBridge kTensorRtBridge{tensorrt::call_function};

extern "C" bool rgpu_is_unserved(const char* soname) {
  constexpr std::string_view kSuffix = ".so.";
  const std::size_t at = std::string_view(soname).find(kSuffix);
  const trt::Product* product = trt::product_with(std::string_view(soname).substr(0, at));
  if (product == nullptr || at == std::string_view::npos) return false;
  std::string_view numbers = soname + at + kSuffix.size();
  const int major = take_number(numbers).value_or(0);
  if (major < product->first_major) return false;
  const std::array<trt::Word, 3> none{};
  return tensorrt::try_function("getInferLibVersion", *product, major, 0, none.data()) == 0;
}

const char* tensorrt_call_name(std::uint16_t origin) {
  const tensorrt::Described* all = tensorrt::described;
  const std::size_t number = origin - std::size_t{tensorrt::kFirstOrigin};
  if (all == nullptr || number >= all->interface.plans().size()) return "a call of a library";
  return all->interface.plans()[number].title.c_str();
}

}  // namespace rgpu::shim
