// The kinds of shortcut, and the variables that turn them off.
#pragma once

#include <bitset>
#include <cstdint>

namespace rgpu::client {

enum class Shortcut : std::uint8_t {
  kLaunch,
  kCopy,
  kLibrary,
  kTensorRt,
  kFree,
  kQuery,
  kShape,     // checking a new size in the client
  kPrefetch,  // asking for answers before the program does
  kIdle,      // a wait for what is known to be done
  kEvent,     // completions and elapsed times that the worker has pushed
  kUpload,    // a small blocking upload
  kPool,      // stream-ordered and virtual memory
  kCapture,
  kPages,  // leaving host memory alone that seems unchanged or unused
  kOther
};

using ShortcutSet = std::bitset<static_cast<std::size_t>(Shortcut::kOther) + 1>;

// Those of RGPU_NO_SHORTCUT, or all with RGPU_SYNC or CUDA_LAUNCH_BLOCKING. Throws
// std::invalid_argument.
ShortcutSet shortcuts_turned_off();

}  // namespace rgpu::client
