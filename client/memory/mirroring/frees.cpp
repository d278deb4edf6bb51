#include "client/memory/mirroring/frees.hpp"

#include "client/memory/coherence.hpp"
#include "generated/mirrors/shim_calls.hpp"
#include "generated/shim_calls.hpp"

namespace rgpu::client {
namespace {

struct LastFree : Part {
  HandleId context = 0;
  std::uint64_t serial = 0;
};

bool follows_a_free(const Call& call) {
  const auto& last = call.session().parts.get<LastFree>();
  return call.shortcuts().allow(Shortcut::kPages) && last.context == call.context_id() &&
         last.serial == call.session().client.serial();
}

// `send` sends a command. If the serial shows a second one, that may be another thread's work.
template <class Send>
CUresult send_as_free(Call& call, Send send) {
  const std::uint64_t serial = call.session().client.serial() + 1;
  const CUresult result = send();
  if (result == CUDA_SUCCESS) {
    auto& last = call.session().parts.get<LastFree>();
    last.context = call.context_id();
    last.serial = serial;
  }
  return result;
}

}  // namespace

CUresult release_mirror(Call& call, const Range& range) {
  range.mirror->is_ending = true;
  call.act_in(range.context);
  if (!follows_a_free(call)) {
    const CUresult result = send_as_free(call, [&] { return remote::rgpuWaitLikeFree(call); });
    range.mirror->is_ending = result == CUDA_SUCCESS;
    if (result != CUDA_SUCCESS) return result;
  }
  const auto end = [&] { return end_mirror(call, range); };
  return follows_a_free(call) ? send_as_free(call, end) : end();
}

CUresult free_managed(Call& call, const Range& range) {
  const auto free = [&] { return remote::cuMemFree_v2(call, range.base, {Why::kDevice}); };
  if (range.context != call.context_id()) return free();
  if (!follows_a_free(call)) return send_as_free(call, free);
  return send_as_free(call, [&] { return remote::rgpuFreeUnused(call, range.base); });
}

}  // namespace rgpu::client
