#include "shim/tensorrt/weights.hpp"

#include "shim/driver/readable.hpp"

namespace rgpu::shim::tensorrt {
namespace {

std::size_t digest_of(Call& call, Bytes values) {
  const client::Unlocked unlocked(call.lock());
  return std::hash<std::string_view>()(as_text(values));
}

}  // namespace

void SentWeights::update(Exchange& exchange, Name owner, Name blob, bool is_new) {
  Sent& sent = blobs_.at(blob);
  const std::size_t digest = digest_of(exchange.call(), sent.values);
  if (std::exchange(sent.digest, digest) != digest || is_new) {
    exchange.write_blob(blob, owner, sent.values);
  }
}

Name SentWeights::send(Exchange& exchange, Name owner, Bytes values) {
  if (!is_readable(values)) {
    throw trt::Refusal("its weights are not in the program's memory. Check their count");
  }
  Name& blob = places_[{values.data(), values.size()}];
  const bool is_new = blob == 0;
  if (is_new) {
    blob = exchange.make_blob(owner, values.size());
    blobs_.emplace(blob, Sent{values});
  }
  update(exchange, owner, blob, is_new);
  return blob;
}

// Values that a layer no longer has may be freed.
void SentWeights::send_changes(Exchange& exchange, Name owner) {
  for (const auto& [blob, sent] : blobs_) {
    if (is_readable(sent.values)) update(exchange, owner, blob, false);
  }
}

const void* SentWeights::receive(Exchange& exchange, Name blob, std::size_t size) {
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

void SentWeights::rename(Exchange& exchange, Name owner, std::string name, Name blob) {
  if (blob != 0) ++blobs_.at(blob).names;
  const auto before = blobs_.find(std::exchange(named_[std::move(name)], blob));
  if (before == blobs_.end() || --before->second.names != 0 || !before->second.copy.empty()) return;
  places_.erase({before->second.values.data(), before->second.values.size()});
  exchange.drop_blob(blobs_.extract(before).key(), owner);
}

}  // namespace rgpu::shim::tensorrt
