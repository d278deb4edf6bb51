// The data of plugin fields. A plugin may read more than a field declares, so the worker can come
// back for what follows it: see server/worker/api/tensorrt/fields.hpp.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "proto/api/tensorrt/interface.hpp"
#include "proto/wire/codec.hpp"

namespace rgpu::shim::tensorrt {

class SentFields {
 public:
  void put(Buffer& out, Bytes declared);

  // A lasting copy of a field that the server gave. Nothing follows it here.
  const void* keep(Bytes data);

  // Serves the callback kReadField.
  void read(const trt::Plan& plan, trt::Frame& frame) const;

 private:
  std::unordered_map<trt::Word, std::size_t> sizes_;  // by address
  std::unordered_set<std::string> kept_;
  std::unordered_set<const void*> copies_;  // the addresses of those
};

}  // namespace rgpu::shim::tensorrt
