// The modifiers that the instructions which touch memory have in common.
#pragma once

#include "server/simulator/device/ptx/block.hpp"
#include "server/simulator/device/ptx/builder.hpp"

namespace rgpu::cpu::ptx {

inline Space take_space(Builder& b) {
  if (b.take_any({"global", "const"}) >= 0) return Space::kGlobal;
  if (b.take_any({"shared", "shared::cta", "shared::cluster"}) >= 0) return Space::kShared;
  if (b.take("local")) return Space::kLocal;
  b.take_any({"param", "param::entry", "param::func"});
  return Space::kGeneric;
}

inline bool take_ordering(Builder& b) {
  b.take_any({"cta", "cluster", "gpu", "sys"});
  return b.take_any({"volatile", "relaxed", "acquire", "release", "acq_rel", "sc"}) >= 0;
}

// Returns how many operands the hints add.
inline std::size_t take_cache_hints(Builder& b) {
  const bool has_policy = b.take("L2::cache_hint");
  for (const char* hint : {"weak", "nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt"}) b.take(hint);
  b.drop_prefixed("L1::");
  b.drop_prefixed("L2::");
  return has_policy ? 1 : 0;
}

}  // namespace rgpu::cpu::ptx
