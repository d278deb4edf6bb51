#include "client/call/deferred_errors.hpp"

#include <atomic>

#include "client/call/entry.hpp"
#include "proto/api/driver/errors.hpp"
#include "proto/base/say.hpp"

namespace rgpu::client {
namespace {

// Never freed, as exit handlers call CUDA.
std::atomic<const std::string*> failure_of_every_context;

}  // namespace

void DeferredErrors::note_failure(HandleId context, const FailedCommand& failed) {
  if (!first_failed_.emplace(context, failed.serial).second) return;
  const auto origin = static_cast<std::uint16_t>(failed.origin);
  say(text(shim::export_name(origin), " failed on the server with ",
           shim::status_name(origin, failed.result),
           " after it had returned. Its results are missing, so waits in its context now give ",
           error_name(kDeferredError),
           ", until a reset. With RGPU_SYNC=1 each call returns its own error"));
}

void DeferredErrors::fail_every_context(std::string words) {
  auto kept = std::make_unique<const std::string>(std::move(words));
  const std::string* none = nullptr;
  if (failure_of_every_context.compare_exchange_strong(none, kept.get()))
    std::ignore = kept.release();
}

bool DeferredErrors::has_failed_before(HandleId context, std::uint64_t serial) const {
  const auto found = first_failed_.find(context);
  return found != first_failed_.end() && found->second < serial;
}

bool DeferredErrors::has_failed(HandleId context) const {
  const std::string* words = failure_of_every_context;
  if (words == nullptr || context == 0) return first_failed_.contains(context);
  say_once(*words);
  return true;
}

bool DeferredErrors::empty() const {
  return first_failed_.empty() && faulted_.empty() && failure_of_every_context == nullptr;
}

// A fault that came without a context may have been this one's.
void DeferredErrors::forget(HandleId context) {
  first_failed_.erase(context);
  faulted_.erase(context);
  faulted_.erase(0);
}

}  // namespace rgpu::client
