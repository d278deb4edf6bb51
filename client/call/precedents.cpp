#include "client/call/precedents.hpp"

#include <atomic>

namespace rgpu::client {
namespace {

// About what the map and the allocator take for an entry.
constexpr std::size_t kEntryBytes = 160;

}  // namespace

KeyId new_key_id() {
  static std::atomic<KeyId> last;
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

Precedent& Precedents::use(const CallKey& key) {
  const View view{key.scope, key.bytes};
  if (const auto found = recent_.find(view); found != recent_.end()) return found->second;
  Precedent used;
  if (const auto found = older_.find(view); found != older_.end()) {
    used = std::move(older_.extract(found).mapped());
  }
  if (recent_bytes_ >= kMaxBytes / 2) {
    older_ = std::exchange(recent_, {});
    recent_bytes_ = 0;
  }
  recent_bytes_ += kEntryBytes + key.bytes.size() + (used.answer ? used.answer->size() : 0);
  return recent_.emplace(view, std::move(used)).first->second;
}

void Precedents::keep(const CallKey& key, Bytes answer) {
  if (answer.size() > kMaxBytes / 16) return;
  Precedent& precedent = use(key);
  precedent.amount = std::max(precedent.amount, key.amount);
  if (precedent.answer) return;
  precedent.answer = as_text(answer);
  recent_bytes_ += answer.size();
}

}  // namespace rgpu::client
