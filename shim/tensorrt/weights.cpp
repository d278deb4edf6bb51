#include "shim/tensorrt/weights.hpp"

#include "client/memory/readable.hpp"

namespace rgpu::shim::tensorrt {
namespace {

std::size_t digest_of(Call& call, Bytes values) RGPU_UNCHECKED {
  const Unlocked unlocked(call.lock());
  return std::hash<std::string_view>()(as_text(values));
}

}  // namespace

void SentWeights::update(Exchange& exchange, HandleId owner, HandleId blob, bool is_new) {
  Sent& sent = blobs_.at(blob);
  const std::size_t digest = digest_of(exchange.call(), sent.values);
  if (std::exchange(sent.digest, digest) != digest || is_new) {
    exchange.write_blob(blob, owner, sent.values);
  }
}

HandleId SentWeights::send(Exchange& exchange, HandleId owner, Bytes values) {
  if (!is_readable(values)) {
    throw trt::Refusal("its weights are not in the program's memory. Check their count");
  }
  HandleId& blob = places_[{values.data(), values.size()}];
  const bool is_new = blob == 0;
  if (is_new) {
    blob = exchange.make_blob(owner, values.size());
    blobs_.emplace(blob, Sent{values});
  }
  update(exchange, owner, blob, is_new);
  return blob;
}

// The check is for a program that has freed Weights too early, and that locally gets away with it.
void SentWeights::send_changes(Exchange& exchange, HandleId owner) {
  for (const auto& [blob, sent] : blobs_) {
    const bool is_kept = sent.slots != 0 || !sent.copy.empty();
    if (is_kept && is_readable(sent.values)) update(exchange, owner, blob, false);
  }
}

const void* SentWeights::receive(Exchange& exchange, HandleId blob, std::size_t size) {
  if (const auto found = blobs_.find(blob); found != blobs_.end()) {
    return found->second.values.data();
  }
  Buffer copy;
  const std::span values = copy.extend(size + 1).first(size);
  exchange.read_blob(blob, values);
  blobs_.emplace(blob, Sent{values, digest_of(exchange.call(), values), 0, std::move(copy)});
  places_[{values.data(), size}] = blob;
  return values.data();
}

// A network knows names for addresses that it no longer reads, so its blobs keep their places.
void SentWeights::place(Exchange& exchange, HandleId owner, const WeightsSlot& slot,
                        HandleId blob) {
  const auto replaced = slots_.extract(slot);
  if (blob != 0) ++blobs_.at(slots_[slot] = blob).slots;
  if (replaced.empty()) return;
  Sent& before = blobs_.at(replaced.mapped());
  if (--before.slots != 0 || !before.copy.empty() || slot.kind == WeightsSlot::kOfLayer) return;
  places_.erase({before.values.data(), before.values.size()});
  blobs_.erase(replaced.mapped());
  exchange.drop_blob(replaced.mapped(), owner);
}

bool SentWeights::has_any(WeightsSlot::Kind kind) const {
  const auto first = slots_.lower_bound({kind});
  return first != slots_.end() && first->first.kind == kind;
}

std::vector<WeightsSlot> SentWeights::slots(WeightsSlot::Kind kind,
                                            std::optional<const void*> values) const {
  std::vector<WeightsSlot> found;
  for (const auto& [slot, blob] : slots_) {
    if (slot.kind == kind && (!values || blobs_.at(blob).values.data() == *values))
      found.push_back(slot);
  }
  return found;
}

}  // namespace rgpu::shim::tensorrt
