// The one place that decides whether a call waits for the server. A shortcut is either way not to:
// the call is answered in the client, or it is deferred, which is to send it and return success.
// An API only says what it knows of a call, and makes its key.
#pragma once

#include "client/call/deferred_errors.hpp"
#include "client/call/precedents.hpp"
#include "client/call/shortcut_kinds.hpp"
#include "client/connection/connection.hpp"

namespace rgpu::client {

enum class Verdict : std::uint8_t { kAnswer, kDefer, kWait };

struct Proposal {
  Shortcut kind = Shortcut::kOther;
  Verdict best = Verdict::kDefer;  // kAnswer if the server need not hear of the call at all
  std::optional<Why> must_wait{};  // the API's own reason, such as a handle that may be stale
  bool could_spoil_capture = false;
  const CallKey* key = nullptr;  // if there is one, the server must have accepted it before
};

struct Decision {
  Verdict verdict = Verdict::kWait;
  Why why = Why::kAnswer;  // for --profile, if it waits
  KeyId key_id = 0;        // the same for equal keys, as long as they are remembered
  Bytes answer{};          // what was kept under the key; valid until the lock is next released

  bool waits() const { return verdict == Verdict::kWait; }
};

class Shortcuts {
 public:
  // Throws std::invalid_argument.
  Shortcuts(const Connection& connection, const DeferredErrors& errors)
      : connection_(connection), errors_(errors) {}

  Decision decide(const Proposal& proposal) RGPU_LOCKED;

  // The call has waited, and the server has accepted it.
  void learn(const Decision& decision, const CallKey& key, Bytes answer = {}) RGPU_LOCKED {
    if (decision.waits() && decision.why == Why::kFirstTime) precedents_.keep(key, answer);
  }

  KeyId identify(const CallKey& key) RGPU_LOCKED { return precedents_.find(key).id; }

  // Whether decide() would agree, for a call that has no key and that the API is sure of.
  bool allow(Shortcut kind) const RGPU_LOCKED { return !obstacle(kind); }

 private:
  // Without a server, what the client knows is all that can be answered.
  std::optional<Why> obstacle(Shortcut kind) const RGPU_LOCKED {
    const bool is_off = off_[static_cast<std::size_t>(kind)];
    if ((!is_off && errors_.empty()) || connection_.failed()) return std::nullopt;
    return !is_off ? Why::kFault : off_.all() ? Why::kSyncMode : Why::kTurnedOff;
  }

  const Connection& connection_;
  const DeferredErrors& errors_;
  const ShortcutSet off_ = shortcuts_turned_off();
  Precedents precedents_ RGPU_GUARDED;
};

// Inline, as every call comes here, and most with constants.
inline Decision Shortcuts::decide(const Proposal& proposal) {
  const Precedent* precedent = proposal.key != nullptr ? &precedents_.find(*proposal.key) : nullptr;
  const KeyId key_id = precedent != nullptr ? precedent->id : 0;
  const auto wait = [&](Why why) { return Decision{Verdict::kWait, why, key_id}; };

  // These two would wait on a local GPU too.
  if (proposal.must_wait == Why::kAnswer || proposal.must_wait == Why::kDevice)
    return wait(*proposal.must_wait);
  if (const std::optional<Why> why = obstacle(proposal.kind)) return wait(*why);
  if (proposal.must_wait == Why::kFirstTime) return wait(Why::kFirstTime);
  if (proposal.could_spoil_capture) return wait(Why::kCapture);
  if (proposal.must_wait) return wait(*proposal.must_wait);
  if (precedent == nullptr) return {proposal.best};
  if (!precedent->answer || precedent->amount < proposal.key->amount) return wait(Why::kFirstTime);
  return {proposal.best, {}, key_id, std::as_bytes(std::span(*precedent->answer))};
}

}  // namespace rgpu::client
