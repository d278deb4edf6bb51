#include "client/call/deferred_errors.hpp"

#include "client/call/objects/streams.hpp"
#include "client/call/surfaces.hpp"
#include "proto/api/driver/errors.hpp"
#include "proto/base/say.hpp"
#include "proto/base/text.hpp"

namespace rgpu::client {

void DeferredErrors::note_failure(const FailedCommand& failed) {
  // If the context has ended meanwhile, nothing is left that could lack the results.
  const auto* context = handles_.find<Context>(failed.context);
  if (context == nullptr || !context->active) return;
  if (!first_failed_.emplace(home_of(handles_, context->id), failed.serial).second) return;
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

CUresult DeferredErrors::check_each(const UsedContexts& used) const {
  for (const HandleId context : used) {
    if (const std::string* words = failure_of_every_context; words != nullptr && context != 0) {
      say_once(*words);
      return kDeferredError;
    }
    if (first_failed_.contains(home_of(handles_, context))) return kDeferredError;
  }
  return CUDA_SUCCESS;
}

// The failure may have become known only while the call waited, and may be why it failed.
CUresult DeferredErrors::judge(CUresult result, bool needs_results, const UsedContexts& used) {
  if (needs_results || result != CUDA_SUCCESS) {
    if (const CUresult late = check(used)) return late;
  }
  if (!is_sticky(result)) return result;
  for (const HandleId context : used) {
    if (context != 0 || context == used[0]) faulted_.insert(home_of(handles_, context));
  }
  return result;
}

CUresult DeferredErrors::check_before(HandleId context, std::uint64_t serial) const {
  const auto found = first_failed_.find(home_of(handles_, context));
  return found != first_failed_.end() && found->second <= serial ? kDeferredError : CUDA_SUCCESS;
}

// A fault that came without a context may have been this one's.
void DeferredErrors::forget(HandleId context) {
  first_failed_.erase(context);
  faulted_.erase(context);
  faulted_.erase(0);
}

}  // namespace rgpu::client
