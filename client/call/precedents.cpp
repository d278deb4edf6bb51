#include "client/call/precedents.hpp"

#include <atomic>
#include <bit>

namespace rgpu::client {
namespace {

// About what the map and the allocator take for an entry.
constexpr std::size_t kEntryBytes = 160;

}  // namespace

KeyId new_key_id() {
  static std::atomic<KeyId> last;
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

// Keys are short, and std::hash takes a tenth of a launch's time for one.
inline std::size_t Precedents::Hash::operator()(const View& key) const {
  constexpr std::uint64_t kOdd = 0x9e3779b97f4a7c15;
  const auto& [scope, bytes] = key;
  std::uint64_t hash = scope;
  const auto mix = [&hash](std::uint64_t word) { hash = std::rotl(hash, 23) + word * kOdd; };
  std::size_t at = 0;
  for (std::uint64_t word = 0; at + sizeof word <= bytes.size(); at += sizeof word) {
    std::memcpy(&word, &bytes[at], sizeof word);
    mix(word);
  }
  for (; at < bytes.size(); ++at) mix(static_cast<unsigned char>(bytes[at]));
  return (hash ^ hash >> 32) * kOdd >> 32;
}

Precedent& Precedents::use(const CallKey& key) {
  const View view{key.scope, key.bytes};
  Map::value_type*& last = last_by_hash_[Hash()(view) % last_by_hash_.size()];
  if (last == nullptr || !Equal()(last->first, view)) last = &make_recent(view);
  return last->second;
}

Precedents::Map::value_type& Precedents::make_recent(const View& view) {
  if (const auto found = recent_.find(view); found != recent_.end()) return *found;
  Precedent used;
  if (const auto found = older_.find(view); found != older_.end()) {
    used = std::move(older_.extract(found).mapped());
  }
  if (recent_bytes_ >= kMaxBytes / 2) {
    older_ = std::exchange(recent_, {});
    recent_bytes_ = 0;
    last_by_hash_ = {};
  }
  recent_bytes_ += kEntryBytes + view.second.size() + (used.answer ? used.answer->size() : 0);
  return *recent_.emplace(view, std::move(used)).first;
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
