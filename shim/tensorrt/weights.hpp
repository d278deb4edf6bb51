// The worker's copies of the Weights that a network or refitter was given. The library keeps only
// their addresses, and tells Weights apart by them, so each has one copy for as long as it is used.
#pragma once

#include <map>

#include "shim/tensorrt/exchange.hpp"

namespace rgpu::shim::tensorrt {

// A place in which the library keeps one Weights.
struct WeightsSlot {
  enum Kind : std::uint8_t {
    kOfLayer,  // `number` counts the layer's Weights
    kByRole,   // in a refitter, by a layer's name; `number` is the role
    kByName,   // in a refitter
    kUnknown,  // rgpu will not learn when it is emptied
  };

  auto operator<=>(const WeightsSlot&) const = default;

  Kind kind{};
  HandleId layer = 0;
  std::size_t number = 0;
  std::string name{};
};

// `owner` is always the object that has this.
class SentWeights {
 public:
  // Gives the blob that now holds these bytes.
  HandleId send(Exchange& exchange, HandleId owner, Bytes values);

  // The program may change its values until the library reads them. It may free those that are in
  // no slot, so they are never read again.
  void send_changes(Exchange& exchange, HandleId owner);

  // The program's own values, or else a copy of the library's.
  const void* receive(Exchange& exchange, HandleId blob, std::size_t size);

  // The slot now has this blob, or none, instead of the one that it had.
  void place(Exchange& exchange, HandleId owner, const WeightsSlot& slot, HandleId blob);

  bool has_any(WeightsSlot::Kind kind) const;

  // Those of this kind; with an address, only those that have the values there.
  std::vector<WeightsSlot> slots(WeightsSlot::Kind kind,
                                 std::optional<const void*> values = {}) const;

 private:
  struct Sent {
    Bytes values;
    std::size_t digest = 0;
    std::size_t slots = 0;
    Buffer copy{};
  };

  void update(Exchange& exchange, HandleId owner, HandleId blob, bool is_new);

  std::map<HandleId, Sent> blobs_;
  std::map<std::pair<const void*, std::size_t>, HandleId> places_;
  std::map<WeightsSlot, HandleId> slots_;
};

}  // namespace rgpu::shim::tensorrt
