#include "client/memory/content.hpp"

#include <lz4.h>

#include "client/call/entry.hpp"
#include "client/stats/progress.hpp"
#include "generated/content/shim_calls.hpp"
#include "proto/api/driver/image.hpp"
#include "proto/base/say.hpp"
#include "proto/base/text.hpp"
#include "proto/wire/content.hpp"

namespace rgpu::client {
namespace {

// Above this size, asking whether the server would cache the content costs far less than its hash.
constexpr std::size_t kSlowToHash = 64 << 20;

// What the server last said, so that nothing is hashed in vain.
struct ServersCache : Part {
  std::size_t largest = SIZE_MAX;
  bool had_last = false;
};

// Empty unless that saves a quarter, which LZ4 finds out quickly.
Bytes pack(Call& call, Bytes piece, Buffer& room) RGPU_UNCHECKED {
  const Unlocked unlocked(call.lock());
  room.clear();
  const auto packed = room.extend(piece.size() / 4 * 3);
  return packed.first(
      LZ4_compress_default(as_text(piece).data(), reinterpret_cast<char*>(packed.data()),
                           static_cast<int>(piece.size()), static_cast<int>(packed.size())));
}

Digest digest_unlocked(Call& call, Bytes content) RGPU_UNCHECKED {
  const Uncancellable uncancellable;
  const Unlocked unlocked(call.lock());
  return content_digest(content);
}

// Gives `post` each piece and its offset.
template <class Post>
CUresult send_pieces(Call& call, Bytes content, std::string_view what, std::size_t longest,
                     Post post) {
  Progress progress(what, content.size());
  std::size_t offset = 0;
  do {
    const Bytes piece = content.subspan(offset, std::min(longest, content.size() - offset));
    if (const CUresult result = post(offset, piece)) return result;
    offset += piece.size();
    progress.reach(call.lock(), offset);
  } while (offset < content.size());
  return CUDA_SUCCESS;
}

CUresult send_content(Call& call, Bytes content, std::string_view what, bool packs) {
  Buffer room;
  return send_pieces(call, content, what, kMaxBulk, [&](std::size_t offset, Bytes piece) {
    const Bytes packed = packs ? pack(call, piece, room) : Bytes();
    return packed.empty()
               ? remote::rgpuSendContent(call, offset, {piece.data(), piece.size()})
               : remote::rgpuSendPackedContent(call, offset, {packed.data(), packed.size()});
  });
}

}  // namespace

CUresult stage_uncached(Call& call, Bytes content, std::string_view what) {
  const Uncancellable uncancellable;
  return send_pieces(call, content, what, kImagePiece, [&](std::size_t offset, Bytes piece) {
    return remote::rgpuStageImage(call, offset, {piece.data(), piece.size()});
  });
}

// A program that has run before loads one cached image after another.
bool expect_cached(Call& call, Bytes content) {
  const auto& cache = call.session().parts.get<ServersCache>();
  if (!cache.had_last || content.size() <= kSmallContent || content.size() > cache.largest ||
      !call.shortcuts().allow(Shortcut::kPrefetch))
    return false;
  const Digest digest = digest_unlocked(call, content);
  return remote::rgpuFindContent(call, content.size(), {digest.data(), digest.size()}) ==
         CUDA_SUCCESS;
}

CUresult stage_content(Call& call, Bytes content, std::string_view what, Packing packing) {
  if (content.size() <= kSmallContent) return stage_uncached(call, content, what);
  if (HostWork::in_function()) return CUDA_ERROR_NOT_PERMITTED;
  const Uncancellable uncancellable;

  auto& cache = call.session().parts.get<ServersCache>();
  int found = 0;
  auto offer = [&](Bytes digest) {
    return remote::rgpuOfferContent(call, content.size(), {digest.data(), digest.size()}, &found,
                                    &cache.largest);
  };
  CUresult answer = CUDA_SUCCESS;
  if (content.size() > std::min(kSlowToHash, cache.largest)) answer = offer({});
  Digest digest{};
  const bool hashed = answer == CUDA_SUCCESS && content.size() <= cache.largest;
  if (hashed) {
    digest = digest_unlocked(call, content);
    answer = offer(bytes_of(digest));
  }
  if (answer == CUDA_ERROR_OUT_OF_MEMORY) {
    say(text("the server has too little host memory for ", what, " of ", content.size() >> 20,
             " MiB. Free some there, or use another server"));
  }
  if (answer != CUDA_SUCCESS) return answer;
  cache.had_last = found != 0;
  if (found != 0) return CUDA_SUCCESS;
  // The other links are faster than LZ4.
  const bool packs = packing == Packing::kLikely &&
                     call.session().client.connection().transport() == Transport::kTcp;
  if (const CUresult result = send_content(call, content, what, packs)) return result;
  return hashed ? remote::rgpuKeepContent(call, {digest.data(), digest.size()}) : CUDA_SUCCESS;
}

}  // namespace rgpu::client
