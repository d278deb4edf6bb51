#include "client/call/holds.hpp"

#include <thread>

#include "client/connection/client.hpp"

namespace rgpu::client {

Ticket Holds::add(const StreamView& stream, Cause cause, const void* call) {
  prune();
  auto hold = std::ranges::find_if(holds_, [&](const Hold& one) {
    return one.timeline == *stream.timeline && (one.call == nullptr || one.call == call);
  });
  if (hold == holds_.end()) {
    hold =
        holds_.insert(hold, {client_.host_work().new_ticket(), stream.context, *stream.timeline});
  }
  hold->call = call;
  hold->cause = std::max(hold->cause, cause);
  const Ticket ticket = hold->ticket;
  if (cause > Cause::kWrite) stream.add_work(ticket);

  if ((is_parked_ || !has_thread_) && needs_polling()) {
    if (!has_thread_) {
      client_.connection().wake_on_failure(wake_);
      start_thread(client_.connection(), "rgpu-poll",
                   [this](Lock& lock) RGPU_LOCKED { poll_while_held(lock); });
    }
    has_thread_ = true;
    is_parked_ = false;
    wake_.notify_one();
  }
  return ticket;
}

void Holds::end_call(const void* call) {
  for (Hold& hold : holds_) {
    if (hold.call != call) continue;
    hold.call = nullptr;
    hold.serial = client_.serial();
  }
}

// Drops those that are over. Only a wait for their context can end those of streams that are gone,
// so one of them stands for the rest.
void Holds::prune() {
  std::erase_if(holds_, [](const Hold& hold) {
    return hold.call == nullptr &&
           hold.serial <= std::max(hold.timeline->finished, hold.context->finished);
  });
  auto is_orphan = [](const Hold& hold) { return hold.timeline.use_count() == 1; };
  const auto first = std::ranges::find_if(holds_, is_orphan);
  for (auto next = first; next != holds_.end();) {
    if (next == first || !is_orphan(*next) || next->context != first->context) {
      ++next;
      continue;
    }
    first->serial = std::max(first->serial, next->serial);
    first->cause = std::max(first->cause, next->cause);
    next = holds_.erase(next);
  }
}

Ticket Holds::oldest(Cause least) {
  prune();
  const auto found =
      std::ranges::find_if(holds_, [least](const Hold& hold) { return hold.cause >= least; });
  return found != holds_.end() ? found->ticket : kNone;
}

void Holds::forget(HandleId context) {
  std::erase_if(holds_, [context](const Hold& hold) { return hold.context->id == context; });
}

bool Holds::needs_polling() {
  return any(Cause::kWrite) && !client_.connection().failed() &&
         client_.mirrors().polled_bytes() != 0;
}

// Work that the program waits for within one pause costs no exchange. Comparing holds the lock, so
// the pause grows with the memory, and leaves it about a thirtieth of the time.
void Holds::poll_while_held(Lock& lock) {
  constexpr std::chrono::milliseconds kPauseForEachMib{3};
  for (;;) {
    is_parked_ = !needs_polling();
    wake_.wait(lock, [this]() RGPU_LOCKED { return !is_parked_ || client_.connection().failed(); });
    if (is_parked_) return;
    const Ticket before = oldest(Cause::kWrite);
    const auto pause =
        kPauseForEachMib * std::max<std::size_t>(client_.mirrors().polled_bytes() >> 20, 1);
    {
      const Unlocked unlocked(lock);
      std::this_thread::sleep_for(pause);
    }
    if (oldest(Cause::kWrite) <= before && needs_polling()) client_.mirrors().poll(lock);
  }
}

}  // namespace rgpu::client
