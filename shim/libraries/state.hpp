// What a session has learnt of the libraries' calls. Under the connection's lock.
#pragma once

#include <string>
#include <unordered_map>

#include "client/call/objects/libraries.hpp"
#include "proto/base/parts.hpp"

namespace rgpu::shim::libraries {

// The first byte of each key.
enum class KeyOf : std::uint8_t { kCall, kOutline, kSettings, kFound, kAdvice };

struct State : Part {
  void forget(HandleId /*context*/) override { answers.forget(); }

  Scope answers;

  // cuFFT's handles are ints.
  std::unordered_map<int, HandleId> numbered;
  int last_number = 0;

  // By library and major version: empty if the server has loaded it, and otherwise why not.
  std::map<std::pair<int, int>, std::string> refusals;

  Buffer settings;  // room for a key
};

}  // namespace rgpu::shim::libraries
