// Brings an engine or a module image to the worker, from the server's cache if it is there.
#pragma once

#include "client/call/call.hpp"

namespace rgpu::client {

// Whether the content is of a kind that compression makes smaller.
enum class Packing { kUnlikely, kLikely };

// After success, the content is in the `image` of the worker's lane for this thread's next command.
// Needs no current context. `what` names it in messages: "a module", say.
CUresult stage_content(Call& call, Bytes content, std::string_view what,
                       Packing packing = Packing::kUnlikely);

// In place of that, and without a round trip, if the server is likely to have the content cached.
// Says whether it is. If it has not after all, the command that uses it gives FILE_NOT_FOUND.
bool expect_cached(Call& call, Bytes content);

// As stage_content(), for bytes that are of no use to the cache. They may have up to 2 GiB.
CUresult stage_uncached(Call& call, Bytes content, std::string_view what);

}  // namespace rgpu::client
