#include "server/worker/api/tensorrt/calls.hpp"

#include "proto/base/settings.hpp"
#include "server/common/log.hpp"
#include "server/common/settings.hpp"
#include "server/worker/api/tensorrt/fiber.hpp"

namespace rgpu::worker {

using namespace trt;
using trt::Frame;

namespace {

constexpr std::size_t kMaxPostponed = 1024;
constexpr std::size_t kMaxDepth = 64;
constexpr std::size_t kMaxHeld = 256 << 10;
constexpr std::chrono::milliseconds kHoldTime{100};

TensorRtCalls* the_calls;

void check_host_code(const Plan& plan, Frame& frame) {
  if (!plan.has(kHostCode) || !frame.get<bool>(plan.parameters.at(0).place) || allows_host_code()) {
    return;
  }
  throw Refusal(
      "the server lets no engine run code on its CPU, which only version-compatible "
      "engines and serialised plugins need. To allow it, start rgpud with "
      "RGPU_TENSORRT_HOST_CODE=1",
      Severity::kWarning);
}

}  // namespace

// It is on the stack of whatever raised it, which stands still until it is answered.
struct TensorRtCalls::Callback {
  ServerEnd end;
  bool is_answered = false;
};

struct TensorRtCalls::Invocation {
  Buffer question;
  std::optional<ServerEnd> end;
  std::optional<Fiber> fiber;
  Callback* raised = nullptr;
  std::string refusal;  // it stands still for good

  Request* request = nullptr;  // that it runs in now
  std::chrono::steady_clock::time_point resumed;
  Buffer held;
};

struct TensorRtCalls::LaneCalls {
  struct Awaited {
    Callback* callback;
    std::unique_ptr<Invocation> invocation;  // null if another thread raised it
  };

  std::vector<Awaited> awaited;  // the program is inside these callbacks, the last innermost
  Invocation* running = nullptr;
  Request* deferred = nullptr;
  int quiet = 0;
  std::uint64_t dropped = 0;
};

TensorRtCalls::LaneCalls& TensorRtCalls::lane() {
  thread_local LaneCalls own;
  return own;
}

TensorRtCalls::Quiet::Quiet() : dropped_before_(lane().dropped) { ++lane().quiet; }
TensorRtCalls::Quiet::~Quiet() { --lane().quiet; }
bool TensorRtCalls::Quiet::has_dropped_any() const { return lane().dropped != dropped_before_; }

TensorRtCalls::TensorRtCalls(Worker& worker, const Product& product, Release release, int cuda,
                             std::uint64_t ticket, bool may_hold)
    : worker_(worker), ticket_(ticket), may_hold_(may_hold), library_(product, release, cuda) {
  the_calls = this;
  set_handler(on_callback);
  set_field_source(*this);
  plugins_.load();
}

bool TensorRtCalls::call(Request& request, Bytes question, Buffer& reply) {
  const bool waits = request.header().waits != 0;
  std::unique_ptr<Invocation> invocation;
  if (waits) {
    if (lane().awaited.size() >= kMaxDepth) throw Refusal("callbacks are nested too deeply");
    invocation = std::make_unique<Invocation>();
    invocation->question.append(question);
    question = invocation->question.bytes();
  }
  Reader in(question);
  const std::deque<Plan>& plans = library_.interface().plans();
  const auto number = in.get<std::uint16_t>();
  if (number >= plans.size()) throw ProtocolError("a TensorRT method is not in the table");
  const Plan& plan = plans[number];
  if (!plan.refusal.empty()) throw Refusal(plan.refusal);

  const auto subject = objects_.find(in.get<HandleId>());
  const Method& method = plan.method;
  void* receiver = nullptr;
  if (method.owner != nullptr) {
    if (subject->type != nullptr) receiver = receiver_of(method, *subject->type, subject->address);
    if (receiver == nullptr) throw Refusal("the object has no such method");
    if (method.name == "~" && (!subject->type->is_deletable || receiver != subject->address)) {
      throw Refusal("the object is not the program's to delete");
    }
  }
  void* function =
      receiver != nullptr ? function_of(method, receiver) : library_.function(method.name);

  std::optional<ServerEnd> on_this_stack;
  ServerEnd& end = (waits ? invocation->end : on_this_stack)
                       .emplace(ServerEnd::Setting{library_, libraries_, objects_, subject}, plan);
  end.serve_in(request);
  end.get_arguments(in);
  check_host_code(plan, end.frame());
  if (plan.has(kEnds) && receiver != nullptr) objects_.detach(subject);
  if (waits) {
    invocation->fiber.emplace([this, &end, function, receiver] {
      if (!plugins_.claim(end.plan(), receiver, end.frame())) end.invoke(function, receiver);
    });
    proceed(request, std::move(invocation), reply);
    return true;
  }
  lane().deferred = &request;
  end.invoke(function, receiver);
  lane().deferred = nullptr;
  check_fields(plan);
  return end.succeeded();
}

void TensorRtCalls::proceed(Request& request, std::unique_ptr<Invocation> invocation,
                            Buffer& reply) {
  // The library sets the thread's context as it likes, and its kernels may have finished.
  request.lane().context_changes = UINT64_MAX;
  request.settles();
  for (;;) {
    lane().running = invocation.get();
    invocation->request = &request;
    invocation->resumed = std::chrono::steady_clock::now();
    const bool has_ended = invocation->fiber->resume();
    lane().running = nullptr;
    reply.append(invocation->held.bytes());
    invocation->held.clear();
    if (has_ended) break;
    if (!invocation->refusal.empty()) {
      // Other threads of the library's may still use its stack.
      static auto* const abandoned = new std::vector<std::unique_ptr<Invocation>>;
      const std::lock_guard lock(mutex_);
      throw Refusal(abandoned->emplace_back(std::move(invocation))->refusal);
    }
    Callback* callback = invocation->raised;
    if (announce(request, *callback, Outcome::kCallback, reply)) {
      return lane().awaited.push_back({callback, std::move(invocation)});
    }
  }
  check_fields(invocation->end->plan());
  const Quiet quiet;
  reply.put(Outcome::kDone);
  invocation->end->serve_in(request);
  invocation->end->put_results(reply);
}

// If its arguments cannot cross, the callback fails.
bool TensorRtCalls::announce(Request& request, Callback& callback, Outcome outcome, Buffer& reply) {
  ServerEnd& end = callback.end;
  Buffer out;
  try {
    const Quiet quiet;
    out.put(outcome);
    out.put(static_cast<std::uint16_t>(end.plan().method.number));
    const Class* type = end.subject()->type;
    out.put(static_cast<std::uint16_t>(type != nullptr ? type->number : 0));
    out.put(end.subject()->id);
    end.serve_in(request);
    end.put_arguments(out);
    reply.append(out.bytes());
    return true;
  } catch (const Refusal& refusal) {
    log::warn(end.plan().title, " failed: ", refusal.what());
    return false;
  }
}

void TensorRtCalls::answer(Request& request, Reader question, Buffer& reply) {
  if (lane().awaited.empty()) throw ProtocolError("a callback is answered that was not made");
  auto [callback, invocation] = std::move(lane().awaited.back());
  lane().awaited.pop_back();
  try {
    callback->end.serve_in(request);
    if (question.get<std::uint8_t>() != 0) callback->end.get_results(question);
  } catch (const Refusal& refusal) {
    log::warn(callback->end.plan().title, " failed: ", refusal.what());
  }
  if (invocation) return proceed(request, std::move(invocation), reply);
  release(*callback);
  reply.put(Outcome::kDone);
}

void TensorRtCalls::take(Request& request, Nudge nudge, Buffer& reply) {
  std::unique_lock lock(mutex_);
  if (nudge == Nudge::kPostponed && !postponed_.empty()) {
    reply.append(postponed_.front().bytes());
    return postponed_.pop_front();
  }
  if (nudge == Nudge::kForeign && !foreign_.empty()) {
    Callback* callback = foreign_.front();
    foreign_.pop_front();
    lock.unlock();
    if (announce(request, *callback, Outcome::kCallback, reply)) {
      return lane().awaited.push_back({callback, nullptr});
    }
    release(*callback);
  }
  reply.put(Outcome::kDone);
}

void TensorRtCalls::release(Callback& callback) {
  const std::lock_guard lock(mutex_);
  callback.is_answered = true;
  answered_.notify_all();
}

void TensorRtCalls::on_callback(std::size_t number, Frame& frame) {
  TensorRtCalls& self = *the_calls;
  const std::deque<Plan>& plans = self.library_.interface().plans();
  if (number >= plans.size()) return log::warn("TensorRT called past the end of an interface");
  self.worker_.link.guard([&] { self.call_back(plans[number], frame); });
}

void TensorRtCalls::call_back(const Plan& plan, Frame& frame) {
  if (plan.has(kEnds)) return;
  set_failure(plan, frame);
  if (!plan.refusal.empty()) return log::warn(plan.title, " is not served: ", plan.refusal);
  const auto subject = objects_.programs_at(frame.get<void*>(plan.method.self));
  LaneCalls& own = lane();
  if (own.quiet != 0) ++own.dropped;
  if (!subject || own.quiet != 0) return;

  Callback callback{ServerEnd({library_, libraries_, objects_, subject}, plan, frame)};
  if (Invocation* invocation = own.running) {
    if (hold(*invocation, callback)) return;
    invocation->raised = &callback;
    invocation->fiber->pause();
  } else if (own.deferred != nullptr && plan.has(kLater)) {
    postpone(callback);
  } else {
    hand_over(callback);
  }
}

// A build logs thousands of verbose messages, and TensorRT takes nothing back from a logger. So
// they wait for the call's next reply, unless many are waiting or the last reply is some time ago.
bool TensorRtCalls::hold(Invocation& invocation, Callback& callback) {
  const Plan& plan = callback.end.plan();
  if (!may_hold_ || plan.title != "ILogger::log" ||
      callback.end.frame().get<Severity>(plan.parameters.at(0).place) != Severity::kVerbose ||
      invocation.held.size() >= kMaxHeld ||
      std::chrono::steady_clock::now() - invocation.resumed > kHoldTime) {
    return false;
  }
  if (Buffer notice; announce(*invocation.request, callback, Outcome::kNotice, notice)) {
    invocation.held.put(Outcome::kHeld);
    invocation.held.put_sized(notice.bytes());
  }
  return true;
}

std::size_t TensorRtCalls::read_field(std::uint64_t address, std::size_t offset,
                                      std::span<std::byte> room) {
  const Interface& interface = library_.interface();
  const Plan& plan = interface.plan(*interface.table().find_function(kReadField));
  Frame frame{{address, offset, address_of(room.data()), room.size()}};
  Callback callback{ServerEnd({library_, libraries_, objects_, objects_.find(0)}, plan, frame)};
  if (Invocation* invocation = lane().running) {
    invocation->raised = &callback;
    invocation->fiber->pause();
  } else {
    worker_.link.guard([&] { hand_over(callback); });
  }
  return std::min<std::size_t>(frame.integer_results[0], room.size());
}

// A call that has a stack of its own goes no further. Any other code must go on, and what it makes
// may end up in any later result.
void TensorRtCalls::refuse_field(const std::string& reason) {
  if (Invocation* invocation = lane().running) {
    invocation->refusal = reason;
    return invocation->fiber->pause();
  }
  const std::lock_guard lock(mutex_);
  if (misread_.empty()) misread_ = reason;
  has_misread_ = true;
}

void TensorRtCalls::check_fields(const Plan& plan) {
  if (has_misread_ && !plan.has(kEnds)) throw Refusal(misread_);
}

// The program has gone on, and may hold a lock that its logger needs. So the lane does not wait.
void TensorRtCalls::postpone(Callback& callback) {
  Buffer notice;
  // NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): the caller has seen that it is set
  if (!announce(*lane().deferred, callback, Outcome::kNotice, notice)) return;
  {
    const std::lock_guard lock(mutex_);
    if (postponed_.size() >= kMaxPostponed) return;
    postponed_.push_back(std::move(notice));
    if (postponed_.size() > 1) return;
  }
  worker_.host_calls.call_client(ticket_, static_cast<int>(Nudge::kPostponed));
}

void TensorRtCalls::hand_over(Callback& callback) {
  std::unique_lock lock(mutex_);
  foreign_.push_back(&callback);
  lock.unlock();
  worker_.host_calls.call_client(ticket_, static_cast<int>(Nudge::kForeign));
  lock.lock();
  answered_.wait(lock, [&] { return callback.is_answered; });
}

}  // namespace rgpu::worker
