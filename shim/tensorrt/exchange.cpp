#include "shim/tensorrt/exchange.hpp"

#include "client/call/primary_context.hpp"
#include "client/memory/coherence.hpp"
#include "client/memory/content.hpp"
#include "generated/tensorrt/shim_calls.hpp"
#include "proto/api/driver/errors.hpp"
#include "proto/base/say.hpp"
#include "proto/base/text.hpp"
#include "proto/wire/variables.hpp"
#include "shim/tensorrt/end.hpp"

namespace rgpu::shim::tensorrt {

using namespace trt;

namespace {

constexpr std::size_t kWritePiece = 256 << 10;

void check(CUresult result) {
  if (result == CUDA_SUCCESS) return;
  if (result == kLinkLost) throw LinkLost();
  if (result == CUDA_ERROR_NOT_PERMITTED) throw Refusal("a host function may not call it");
  throw Refusal(text("the server answered ", error_name(result)));
}

template <class... Fields>
void compose(Buffer& out, const Fields&... fields) {
  out.clear();
  (out.put(fields), ...);
}

}  // namespace

Exchange::Exchange(Call& call) : call_(call), state_(call.session().parts.get<State>()) {}

void Exchange::prepare(Command& command, Bytes question, const Order& order) {
  if (order.object != 0) command.key(HandleTable::generation_of(order.object));
  if (order.stream) {
    command.adds_work_to(*order.stream);
  } else {
    command.captured();
  }
  command.bytes({question.data(), question.size()});
  command.out(&bound_device_);
}

bool Exchange::tell(Bytes question, const Order& order) {
  if (question.size() > kMaxMessage) return false;
  Command command(call_, remote::number::rgpuTensorRt, order.after);
  prepare(command, question, order);
  const Decision decision = command.decide(Shortcut::kTensorRt);
  if (!decision.waits()) check(command.send(decision));
  return !decision.waits();
}

void Exchange::round_trip(Bytes question, const Order& order, Buffer& room) {
  static constexpr Ask kLong = Ask::kLong;
  if (question.size() > kMaxMessage) {
    stage(question);
    question = bytes_of(kLong);
  }
  Command command(call_, remote::number::rgpuTensorRt, order.after);
  prepare(command, question, order);
  check(command.wait(order.why));
  rgpuBytes reply{};
  command.take_bytes(&reply);
  command.take_out(&bound_device_);
  room.clear();
  room.append(bytes_at(reply.data, reply.size));
  if (bound_device_ >= 0) adopt_primary_context(call_, bound_device_);

  if (Reader in(room.bytes()); in.get<Outcome>() == Outcome::kLong) {
    const auto [blob, size] = in.get<std::array<std::uint64_t, 2>>();
    room.clear();
    read_blob(blob, room.extend(size));
  }
}

Reader Exchange::ask(Bytes question, const Order& order, Buffer& room) {
  round_trip(question, order, room);
  for (Message answer(state_);;) {
    Reader in(room.bytes());
    auto outcome = in.get<Outcome>();
    for (; outcome == Outcome::kHeld; outcome = in.get<Outcome>()) {
      Reader notice(in.take_sized());
      notice.get<Outcome>();
      run_callback(notice, answer);
    }
    if (outcome == Outcome::kDone) return in;
    if (outcome == Outcome::kRefused) {
      const auto severity = in.get<Severity>();
      throw Refusal(std::string(as_text(in.take_sized())), severity);
    }
    if (outcome != Outcome::kCallback && outcome != Outcome::kNotice) {
      throw ProtocolError("a reply of TensorRT is of no known kind");
    }
    run_callback(in, answer);
    if (outcome == Outcome::kNotice) return Reader();
    round_trip(answer.bytes(), {}, room);
  }
}

Reader Exchange::ask_unheard(Bytes question, const Order& order, Buffer& room) {
  is_unheard_ = true;
  const std::unique_ptr<bool, void (*)(bool*)> restore(&is_unheard_,
                                                       [](bool* flag) { *flag = false; });
  return ask(question, order, room);
}

// The worker waits for an answer, so even a callback that cannot run gets one.
void Exchange::run_callback(Reader in, Buffer& answer) {
  ++callbacks_;
  const Interface& interface = described.load()->interface;
  const Plan& plan = interface.plans().at(in.get<std::uint16_t>());
  const Class& type = interface.table().classes().at(in.get<std::uint16_t>());
  void* object = reinterpret_cast<void*>(in.get<Word>());
  const bool reads_field = plan.title == kReadField;
  if (!reads_field && (!state_.programs.contains(object) || !type.is_a(plan.method.owner))) {
    throw ProtocolError("the server calls an object that the program did not give it");
  }
  try {
    if (!plan.refusal.empty()) throw Refusal(plan.refusal);
    Proxy keeper;
    ProgramEnd end(*this, keeper, plan);
    end.get_arguments(in);
    if (reads_field) {
      state_.fields.read(plan, end.frame());
    } else if (!is_unheard_ || !plan.has(kLater)) {
      const Unlocked unlocked(call_.lock());
      end.invoke(function_of(plan.method, object), object);
    }
    const std::vector<HandleId>& contexts = call_.thread().contexts;
    call_.act_in(contexts.empty() ? 0 : contexts.back());
    compose(answer, Ask::kAnswer, std::uint8_t{1});
    end.put_results(answer);
    send_changes(call_);
  } catch (const std::exception& error) {
    say_once(text(plan.title, " failed: ", error.what()));
    compose(answer, Ask::kAnswer, std::uint8_t{0});
  }
}

void Exchange::deliver_notices() {
  if (!state_.has_notices.load(std::memory_order_relaxed)) return;
  state_.has_notices = false;
  Message question(state_);
  Message room(state_);
  compose(question, Ask::kTake, Nudge::kPostponed);
  for (unsigned before = callbacks_ - 1; before != callbacks_;) {
    before = callbacks_;
    ask(question.bytes(), {}, room);
  }
}

void Exchange::serve_foreign() {
  Message question(state_);
  Message room(state_);
  compose(question, Ask::kTake, Nudge::kForeign);
  ask(question.bytes(), {}, room);
}

void Exchange::tell_or_ask(Bytes question, HandleId owner) {
  if (tell(question, {.object = owner})) return;
  Message room(state_);
  ask(question, {.object = owner}, room);
}

void Exchange::send_variables() {
  std::string variables = forwarded_variables();
  if (variables == state_.variables) return;
  Message question(state_);
  Message room(state_);
  question.put(Ask::kVariables);
  question.append(bytes_at(variables.data(), variables.size()));
  ask(question.bytes(), {}, room);
  state_.variables = std::move(variables);
}

HandleId Exchange::make_blob(HandleId owner, std::size_t size) {
  const HandleId blob = ++state_.last_blob;
  Message question(state_);
  compose(question, Ask::kMake, blob, owner, size);
  tell_or_ask(question.bytes(), owner);
  return blob;
}

void Exchange::write_blob(HandleId blob, HandleId owner, Bytes bytes) {
  Message question(state_);
  for (std::size_t offset = 0; offset < bytes.size(); offset += kWritePiece) {
    compose(question, Ask::kWrite, blob, offset);
    question.append(bytes.subspan(offset, std::min(kWritePiece, bytes.size() - offset)));
    tell_or_ask(question.bytes(), owner);
  }
}

void Exchange::drop_blob(HandleId blob, HandleId owner) {
  Message question(state_);
  compose(question, Ask::kDrop, blob);
  tell_or_ask(question.bytes(), owner);
}

void Exchange::read_blob(HandleId blob, std::span<std::byte> room) {
  Message question(state_);
  Message reply(state_);
  for (std::size_t offset = 0; offset < room.size();) {
    compose(question, Ask::kRead, blob, offset);
    const Bytes piece = ask(question.bytes(), {}, reply).rest();
    if (piece.empty() || piece.size() > room.size() - offset) {
      throw ProtocolError("a blob differs from its size");
    }
    std::memcpy(&room[offset], piece.data(), piece.size());
    offset += piece.size();
  }
}

void Exchange::stage(Bytes bytes) { check(stage_content(call_, bytes, "TensorRT's data")); }

HandleId Exchange::stage_blob(Bytes bytes) {
  stage(bytes);
  const HandleId blob = ++state_.last_blob;
  Message question(state_);
  compose(question, Ask::kAdopt, blob);
  tell_or_ask(question.bytes(), 0);
  return blob;
}

}  // namespace rgpu::shim::tensorrt
