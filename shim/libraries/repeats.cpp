#include "shim/libraries/repeats.hpp"

#include "shim/libraries/invocation.hpp"

namespace rgpu::shim::libraries {
namespace {

LibraryObject* handle_of(Call& call, const Request& request) {
  const auto parameters = request.function.parameters();
  if (parameters.empty() || !parameters[0].is_handle()) return nullptr;
  return call.session().find<LibraryObject>(request.words[0]);
}

SentSetting* find_sent(LibraryObject& handle, std::uint32_t number) {
  const auto found = std::ranges::find_if(
      handle.sent, [&](const SentSetting& sent) { return sent.function->number == number; });
  return found != handle.sent.end() ? &*found : nullptr;
}

void forget_sent(LibraryObject& handle, std::uint32_t number) {
  std::erase_if(handle.sent,
                [&](const SentSetting& sent) { return sent.function->number == number; });
}

bool is_owed_for(const LibraryObject& handle, const lib::Function& function) {
  return handle.owed != nullptr && handle.owed->resets == function.number;
}

}  // namespace

bool skip_if_repeated(Call& call, const Request& request) {
  const lib::Function& function = request.function;
  LibraryObject* handle = function.is_idempotent ? handle_of(call, request) : nullptr;
  if (handle == nullptr || !call.session().captures.empty() || !call.stream(handle->stream)) {
    return false;
  }
  const SentSetting* sent = find_sent(*handle, function.number);
  if (sent == nullptr || !std::equal(sent->words.begin(), sent->words.end(), request.words)) {
    return false;
  }
  if (is_owed_for(*handle, function)) handle->owed = nullptr;
  if (find_sent(*handle, function.resets) != nullptr) handle->owed = &function;
  return true;
}

void note_sent(Call& call, const Request& request) {
  const lib::Function& function = request.function;
  LibraryObject* handle = function.is_idempotent ? handle_of(call, request) : nullptr;
  if (handle == nullptr) return;
  if (handle->owed == &function || is_owed_for(*handle, function)) handle->owed = nullptr;
  forget_sent(*handle, function.resets);
  SentSetting* sent = find_sent(*handle, function.number);
  if (sent == nullptr) sent = &handle->sent.emplace_back(SentSetting{&function, {}});
  sent->words.assign(request.words, request.words + function.count);
}

// A handle whose stream has been destroyed can do no work until it gets another.
void send_owed(Call& call, State& state, const Request& request) {
  LibraryObject* handle = request.function.is_idempotent ? nullptr : handle_of(call, request);
  if (handle == nullptr || handle->owed == nullptr) return;
  const lib::Function& owed = *handle->owed;
  if (owed.library != request.function.library || !call.stream(handle->stream)) return;
  const std::vector<std::uint64_t> words =
      std::exchange(find_sent(*handle, owed.number)->words, {});
  forget_sent(*handle, owed.number);
  handle->owed = nullptr;
  const Request again{request.file, owed, words.data()};
  Invocation invocation(call, state, again, call.thread().key);
  invocation.decide();
  if (invocation.run() != 0) throw Failed{lib::Failure::kFailed};
}

}  // namespace rgpu::shim::libraries
