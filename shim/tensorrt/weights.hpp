// The worker's copies of the Weights that a network or refitter was given. The library keeps only
// their addresses, and tells Weights apart by them, so each has one copy for as long as it is used.
#pragma once

#include <map>

#include "shim/tensorrt/exchange.hpp"

namespace rgpu::shim::tensorrt {

// `owner` is always the object that has this.
class SentWeights {
 public:
  // Gives the blob that now holds these bytes.
  Name send(Exchange& exchange, Name owner, Bytes values);

  // The program may change its values until the library reads them.
  void send_changes(Exchange& exchange, Name owner);

  // The program's own values, or else a copy of the library's.
  const void* receive(Exchange& exchange, Name blob, std::size_t size);

  // The library now has this blob, or none, under that name instead of the one that it had.
  void rename(Exchange& exchange, Name owner, std::string name, Name blob);

 private:
  struct Sent {
    Bytes values;
    std::size_t digest = 0;
    std::size_t names = 0;
    Buffer copy{};
  };

  void update(Exchange& exchange, Name owner, Name blob, bool is_new);

  std::map<Name, Sent> blobs_;
  std::map<std::pair<const void*, std::size_t>, Name> places_;
  std::map<std::string, Name> named_;
};

}  // namespace rgpu::shim::tensorrt
