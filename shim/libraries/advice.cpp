#include "shim/libraries/advice.hpp"

namespace rgpu::shim::libraries {
namespace {

// cublasLtMatmulHeuristicResult_t
struct Advice {
  std::array<std::uint64_t, 8> algorithm;
  std::uint64_t workspace;
  std::int32_t status;
  std::array<std::int32_t, 5> rest;
};
static_assert(sizeof(Advice) == 96);

// Both functions take a handle, and then the operation and its four layouts before any other
// object.
constexpr int kObjectsOfProduct = 6;

// A key's amount is accepted with less too, and a workspace with more.
CallKey key_of_advice(const Invocation& invocation, Bytes algorithm, std::uint64_t workspace) {
  Buffer& key = invocation.state().settings;
  key.clear();
  key.put(KeyOf::kAdvice);
  key.put(invocation.call().context_id());
  const auto parameters = invocation.request().function.parameters();
  for (std::size_t at = 0, count = 0; at < parameters.size() && count < kObjectsOfProduct; ++at) {
    if (!parameters[at].is_handle()) continue;
    key.put(count++ == 0 ? invocation.request().words[at] : invocation.arguments().state_of(at));
  }
  key.append(algorithm);
  return {invocation.state().answers, key.bytes(), ~workspace};
}

}  // namespace

void note_advice(const Invocation& heuristic) {
  Shortcuts& shortcuts = heuristic.call().shortcuts();
  std::int64_t count = heuristic.arguments().evaluate(heuristic.request().function.found);
  for (Reader in(heuristic.arguments().advice()); count > 0 && !in.done(); --count) {
    const auto advice = in.get<Advice>();
    if (advice.status != 0) continue;
    const CallKey key = key_of_advice(heuristic, bytes_of(advice.algorithm), advice.workspace);
    shortcuts.learn(shortcuts.decide({.kind = Shortcut::kShape, .key = &key}), key);
  }
}

// The workspace's is the only size among the product's own parameters.
bool follows_advice(const Invocation& product) {
  const auto parameters = product.request().function.parameters();
  const auto size = std::ranges::find(parameters, lib::Role::kSize, &lib::Parameter::role);
  const std::uint64_t workspace = product.request().words[size - parameters.begin()];
  const CallKey key = key_of_advice(product, product.arguments().advice(), workspace);
  return !product.call().shortcuts().decide({.kind = Shortcut::kShape, .key = &key}).waits();
}

}  // namespace rgpu::shim::libraries
