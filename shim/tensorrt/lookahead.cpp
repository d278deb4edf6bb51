#include "shim/tensorrt/lookahead.hpp"

#include "shim/tensorrt/state.hpp"

namespace rgpu::shim::tensorrt {

void Lookahead::note_question(Bytes question) {
  constexpr std::size_t kMostQuestions = 1024;
  if (replies_.size() < kMostQuestions) replies_.emplace(as_text(question), "");
}

Bytes Lookahead::reply_to(Exchange& exchange, const Moment& now, Bytes question) {
  const auto found = replies_.find(as_text(question));
  if (found == replies_.end()) return {};
  ask(exchange, now);
  return asked_under_ == now.settings ? std::as_bytes(std::span(found->second)) : Bytes();
}

bool Lookahead::check_shapes(Exchange& exchange, const Moment& now) {
  if (now.shapes && !has_checked(now)) ask(exchange, now);
  return has_checked(now);
}

void Lookahead::ask(Exchange& exchange, const Moment& now) {
  if (asked_under_ == now.settings || !exchange.call().shortcuts().allow(Shortcut::kPrefetch))
    return;
  Message request(exchange.state());
  Message room(exchange.state());
  request.put(trt::Ask::kAhead);
  request.put(context_);
  request.put<std::uint8_t>(now.shapes.has_value() ? 1 : 0);
  // Another thread may add a question while this one waits.
  std::vector<std::string*> places;
  places.reserve(replies_.size());
  for (auto& [question, reply] : replies_) {
    request.put_sized(std::as_bytes(std::span(question)));
    places.push_back(&reply);
  }
  Reader in = exchange.ask(request.bytes(), {.after = After::kAll, .why = Why::kFirstTime}, room);
  for (std::string* reply : places) *reply = as_text(in.take_sized());
  valid_shapes_ = in.get<std::uint8_t>() != 0 ? now.shapes : std::nullopt;
  asked_under_ = now.settings;
}

}  // namespace rgpu::shim::tensorrt
