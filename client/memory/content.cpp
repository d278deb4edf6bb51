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

// Up to this size, sending the bytes costs less than asking whether they are needed.
constexpr std::size_t kSmallContent = 1 << 20;

// Above this size, asking whether the server would cache the content costs far less than its hash.
constexpr std::size_t kSlowToHash = 64 << 20;

// The tables' numbers for the calls that post() makes.
constexpr std::uint16_t kStageImage = 35;
constexpr std::uint16_t kSendContent = 651;
constexpr std::uint16_t kKeepContent = 652;
constexpr std::uint16_t kSendPackedContent = 653;

// What the server last said, so that nothing is hashed in vain.
struct ServersCache : Part {
  std::size_t largest = SIZE_MAX;
};

// A Command waits unless it has a context and nothing is being captured. These calls never reach
// the driver, so they need not; nor need any other thread's call wait for them.
CUresult post(Call& call, std::uint16_t number, std::optional<std::size_t> offset, Bytes bytes,
              Bytes bulk = {}) {
  Client& client = call.session().client;
  Lane& lane = call.thread().lane;
  if (lane.id == 0) client.open(lane);
  CommandHeader header{.call = number,
                       .origin = call.origin(),
                       .lane = lane.id,
                       .joins = 0,
                       .context = call.context_id()};
  lane.command.clear();
  lane.command.extend(sizeof header);
  if (offset) lane.command.put(*offset);
  lane.command.put_sized(bytes);
  header.size = lane.command.size();
  std::memcpy(lane.command.data(), &header, sizeof header);
  return client.submit(call.lock(), lane, {.bulk = bulk}) ? CUDA_SUCCESS : kLinkLost;
}

// Empty unless that saves a quarter, which LZ4 finds out quickly.
Bytes pack(Call& call, Bytes piece, Buffer& room) {
  const Unlocked unlocked(call.lock());
  room.clear();
  const auto packed = room.extend(piece.size() / 4 * 3);
  return packed.first(
      LZ4_compress_default(as_text(piece).data(), reinterpret_cast<char*>(packed.data()),
                           static_cast<int>(piece.size()), static_cast<int>(packed.size())));
}

// Every server has kStageImage, whose pieces travel inside the commands.
CUresult send(Call& call, std::uint16_t number, Bytes content, std::string_view what,
              bool packs = false) {
  const bool in_bulk = number == kSendContent;
  Progress progress(what, content.size());
  std::size_t offset = 0;
  Buffer room;
  do {
    const Bytes piece = content.subspan(
        offset, std::min(in_bulk ? kMaxBulk : kImagePiece, content.size() - offset));
    const Bytes packed = packs ? pack(call, piece, room) : Bytes();
    if (const CUresult result = !packed.empty() ? post(call, kSendPackedContent, offset, {}, packed)
                                : in_bulk       ? post(call, number, offset, {}, piece)
                                                : post(call, number, offset, piece)) {
      return result;
    }
    offset += piece.size();
    progress.reach(call.lock(), offset);
  } while (offset < content.size());
  return CUDA_SUCCESS;
}

std::string describe(Bytes content, std::string_view what) {
  return text(what, " of ", content.size() >> 20, " MiB");
}

}  // namespace

CUresult stage_uncached(Call& call, Bytes content, std::string_view what) {
  if (HostWork::in_function()) return CUDA_ERROR_NOT_PERMITTED;
  const Uncancellable uncancellable;
  return send(call, kStageImage, content, what);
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
    {
      const Unlocked unlocked(call.lock());
      digest = content_digest(content);
    }
    answer = offer(bytes_of(digest));
  }
  if (answer == CUDA_ERROR_NOT_SUPPORTED) {
    cache.largest = 0;
    if (content.size() <= kMaxImageBytes) return send(call, kStageImage, content, what);
    say(text("the server is too old to take ", describe(content, what), ". Upgrade its rgpud"));
  } else if (answer == CUDA_ERROR_OUT_OF_MEMORY) {
    say(text("the server has too little host memory for ", describe(content, what),
             ". Free some there, or use another server"));
  }
  if (answer != CUDA_SUCCESS) return answer;
  if (found != 0) return CUDA_SUCCESS;
  // The other links are faster than LZ4.
  const bool packs = packing == Packing::kLikely &&
                     call.session().client.connection().transport() == Transport::kTcp;
  if (const CUresult result = send(call, kSendContent, content, what, packs)) return result;
  return hashed ? post(call, kKeepContent, std::nullopt, bytes_of(digest)) : CUDA_SUCCESS;
}

}  // namespace rgpu::client
